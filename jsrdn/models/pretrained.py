"""Other people's weights, mostly timm's. Weights that can't be had are an error, never a random network."""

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


def read_weights(path: str, remedy: str) -> dict[str, Any]:
    """A .safetensors file, or a pickle of tensors. One that holds code is refused."""
    try:
        return dict(timm.models.load_state_dict(str(Path(path).resolve(strict=True)), weights_only=True))
    except Exception as error:  # safetensors and torch each have errors of their own
        # Not the rest of torch's message, which tells how to run the code after all.
        raise UserError(
            f"Cannot get the file {path}: {first_line(error).partition('. ')[0]}.\n{remedy}"
        ) from error


def _download_weights(name: str, remedy: str) -> dict[str, Any]:
    try:
        published = timm.models.get_pretrained_cfg(name)
        if not (published and published.hf_hub_id):
            raise LookupError("timm publishes none")
        return timm.models.load_state_dict_from_hf(published.hf_hub_id, weights_only=True)
    except Exception as error:  # and so has the hub's client
        raise UserError(f"Cannot get the weights of '{name}': {first_line(error)}.\n{remedy}") from error


def load_pretrained(module: nn.Module, name: str, source: bool | str, where: str, prefix: str = "") -> None:
    """Fills all of `module` from timm's weights for `name`, or from the file `source`."""
    remedy = f"Set {where}.pretrained to a weights file, or {where}.network to one that you can download."
    if isinstance(source, str):
        origin, found = f"the file {source}", read_weights(source, remedy)
    else:
        origin, found = f"the weights of '{name}'", _download_weights(name, remedy)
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
