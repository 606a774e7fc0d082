"""The registry of model parts, and building from a config with errors that name the key."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from mmengine.registry import MODELS as MMENGINE_MODELS
from mmengine.registry import Registry

from jsrdn.errors import UserError, first_line, suggest

MODELS = Registry("model", parent=MMENGINE_MODELS, scope="jsrdn", locations=["jsrdn.models"])


def accepted_keys(cls: type) -> set[str]:
    """The keywords of a constructor, and of the base classes that it hands `**kwargs` to."""
    keys: set[str] = set()
    for base in cls.__mro__[:-1]:
        if "__init__" in vars(base):
            parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            keys |= {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
            if all(p.kind is not p.VAR_KEYWORD for p in parameters):
                break
    return keys


def refuse_unknown_keys(keys: Iterable[str], known: set[str], where: str) -> None:
    if unknown := sorted(set(keys) - known):
        raise UserError(f"Unknown config key '{where}.{unknown[0]}'. {suggest(unknown[0], known)}")


def construct(classes: Mapping[str, Any], config: Mapping[str, Any], where: str, **given: Any) -> Any:
    """Builds the class that `config["type"]` names. `where` is the config's key, for messages."""
    if not isinstance(config, Mapping) or "type" not in config:
        raise UserError(f"Config key '{where}' must be a dict with a 'type'.")
    options = dict(config)
    name = str(options.pop("type")).removeprefix("jsrdn.")
    if name not in classes:
        raise UserError(f"Config key '{where}' has the unknown type '{name}'. {suggest(name, classes)}")
    refuse_unknown_keys(options, accepted_keys(classes[name]) - given.keys(), where)
    try:
        return classes[name](**options, **given)
    except (TypeError, ValueError) as error:
        raise UserError(f"Cannot build '{where}': {first_line(error)}. Correct it in the config.") from error


def with_bands(config: Any, count: int) -> Any:
    """The config with `bands` in every part that takes it and doesn't state it."""
    if not isinstance(config, Mapping):
        return config
    own = {key: with_bands(value, count) for key, value in config.items()}
    part = MODELS.module_dict.get(str(own.get("type")).removeprefix("jsrdn."))
    return {"bands": count} | own if part and "bands" in accepted_keys(part) else own


def build(config: Mapping[str, Any], where: str) -> Any:
    """Builds a registered model part."""
    return construct(MODELS.module_dict, config, where)
