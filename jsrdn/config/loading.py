"""Reading a config file and applying options to it."""

import copy
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.config import Config
from pydantic import ValidationError

from jsrdn.config.schema import Part, Settings
from jsrdn.errors import UserError, first_line, suggest
from jsrdn.inference.model_format import SHIPPED_FILE, Description, read_description

# A wheel holds the configs inside the package; a checkout holds them beside it.
_PACKAGE = Path(__file__).parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def find_config(path: Path, folder: Path = Path()) -> Path:
    """A file in `folder`, or the packaged config of that name."""
    if found := next(
        (p for p in (folder / path, CONFIGS / path, CONFIGS.parent / path) if p.is_file()), None
    ):
        return found
    packaged = [str(p.relative_to(CONFIGS)) for p in CONFIGS.rglob("*.py") if "_base_" not in p.parts]
    raise UserError(f"There is no config {path}. {suggest(path.name, packaged)}")


def read_config(path: Path, replace: Mapping[Path, Path] | None = None) -> Part:
    """The keys of a config and its bases. `replace` maps a file to the one that is read in its place."""
    found = find_config(path)
    search_path = sys.path.copy()
    sys.path += [str(found.parent.absolute()), str(Path.cwd())]  # for `custom_imports`
    try:
        with _replaced_files(replace or {}):
            everything = Config.fromfile(found, lazy_import=False).to_dict()
    except Exception as error:  # a config is a program, and can fail in any way
        raise UserError(f"Cannot read {path}: {first_line(error)}. Correct the config.") from error
    finally:
        sys.path[:] = search_path
    return {key: value for key, value in everything.items() if not key.startswith("_")}


def load_settings(
    path: Path, options: Mapping[str, Any] | None = None, model: Callable[[], Description] | None = None
) -> Settings:
    """Reads a config, a file or the name of a packaged one, and applies `a.b.c=value` options."""
    return settings_of(read_config(path), path, options or {}, model=model)


def _keys_of(model: Description, shipped: Description) -> Part:
    """The shipped model's detector and resolution stand in for any that `model` lacks."""
    resample = {"gsd": model.gsd or shipped.gsd, "scale": model.scale}
    match model.training and model.training.run:
        case {"data": {"resample": own}}:  # a run that goes on resizes its images as it began
            resample = own
    return {
        "model": {"sr": model.sr, "detector": model.detector or shipped.detector},
        "data": {"resample": resample},
    }


def settings_of(
    content: Part, path: Path, *options: Mapping[str, Any], model: Callable[[], Description] | None = None
) -> Settings:
    """Applies each set of options in turn to the keys that were read from `path`.

    With `model.from_file`, they start from the networks that `model` describes, or else the shipped ones.
    """
    if "rows" in content:
        raise UserError(f"{path} is a study. Run it with: jsrdn study {path}")
    content = copy.deepcopy(content)
    if isinstance(content.get("model"), dict) and content["model"].pop("from_file", False):
        shipped = read_description(SHIPPED_FILE)
        start = Config(_keys_of(model() if model else shipped, shipped))
        start.merge_from_dict(content)
        content = start.to_dict()
    for key, value in (item for each in options for item in each.items()):
        _assign(content, key, copy.deepcopy(value))
    try:
        json.dumps(content)  # a model file stores its parts as JSON
        return Settings.model_validate(content)
    except (TypeError, ValidationError) as error:
        raise UserError(f"In the config {path} or its options, {first_line(error)}") from error


def _assign(content: Part, key: str, value: Any) -> None:
    """Sets a dotted key. Whatever reads a dict checks its keys, so a new one is let through here."""
    node: Any = content
    names = key.split(".")
    for depth, name in enumerate(names, 1):
        index: str | int = name
        if isinstance(node, list) and name.isdigit() and int(name) < len(node):
            index = int(name)
        elif not isinstance(node, dict):
            parent = ".".join(names[: depth - 1])
            raise UserError(f"Cannot set '{key}': '{parent}' has no '{name}'. Set '{parent}' as a whole.")
        if value is None and names[:-1] == ["data", "sources"] and depth == 3 and name not in node:
            raise UserError(f"There is no source '{name}' to remove. {suggest(name, node)}")
        if depth == len(names):
            node[index] = value
        else:
            child = node.setdefault(name, {}) if isinstance(node, dict) else node[index]
            node[index] = node = list(child) if isinstance(child, tuple) else child


@contextmanager
def _replaced_files(replace: Mapping[Path, Path]) -> Iterator[None]:
    """MMEngine has no public way to read one file in the place of another as a `_base_`."""
    read = Config._file2dict
    targets = {old.resolve(): str(new.resolve()) for old, new in replace.items()}

    def read_replaced(filename: str, *args: Any, **kwargs: Any) -> Any:
        replacement = targets.get(Path(filename).resolve())
        # A replacement may inherit from the file that it replaces.
        Config._file2dict = read if replacement else read_replaced
        try:
            return read(replacement or filename, *args, **kwargs)
        finally:
            Config._file2dict = read_replaced

    Config._file2dict = read_replaced
    try:
        yield
    finally:
        Config._file2dict = staticmethod(read)
