"""ImageNet networks from timm. Weights that can't be had are an error, never a random network."""

from pathlib import Path
from typing import Any

import timm
import timm.models
from torch import nn

from jsrdn.errors import UserError, first_line, suggest


def create_network(name: str, **options: Any) -> nn.Module:
    """The architecture alone, with random weights."""
    try:
        return timm.create_model(name, **options)
    except RuntimeError as error:
        known = timm.list_pretrained() + timm.list_models()
        raise UserError(f"timm cannot make '{name}': {first_line(error)}. {suggest(name, known)}") from error


def load_pretrained(module: nn.Module, name: str, source: bool | str, where: str, prefix: str = "") -> None:
    """Fills all of `module` from timm's weights for `name`, or from the file `source`."""
    from_file = isinstance(source, str)
    origin = f"the file {source}" if from_file else f"the weights of '{name}'"
    try:
        if from_file:
            found = timm.models.load_state_dict(
                str(Path(str(source)).resolve(strict=True)), weights_only=True
            )
        else:
            published = timm.models.get_pretrained_cfg(name)
            if not (published and published.hf_hub_id):
                raise LookupError("timm publishes none")
            found = timm.models.load_state_dict_from_hf(published.hf_hub_id, weights_only=True)
    except Exception as error:  # the hub client, safetensors and torch each have errors of their own
        raise UserError(
            f"Cannot get {origin}: {first_line(error)}.\n"
            f"Set {where}.pretrained to a weights file, or {where}.network to one that you can download."
        ) from error

    # timm's feature extractors turn some dots of a key into underscores.
    available = {key.replace(".", "_"): value for key, value in found.items()}
    state = module.state_dict()
    for key, current in state.items():
        value = available.get((prefix + key).replace(".", "_"))
        if value is None and key.endswith("num_batches_tracked"):
            continue
        if value is None or value.shape != current.shape:
            raise UserError(
                f"Cannot use {origin} for '{name}': '{prefix}{key}' is missing or has another shape. "
                f"Set {where}.pretrained to weights of that network."
            )
        state[key] = value
    module.load_state_dict(state)
