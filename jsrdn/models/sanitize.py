"""A model file's description is a stranger's text, and MMEngine would import and call any name in it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmdet.registry import MODELS as MMDET_MODELS
from mmdet.registry import TASK_UTILS
from mmengine.registry import MODELS as MMENGINE_MODELS
from torch import Tensor
from torch.nn.modules import module as torch_hooks

from jsrdn.errors import UserError
from jsrdn.models.detection.building import NMS_TYPES
from jsrdn.registry import MODELS

# They say where first weights come from, or which package to import. A trained model needs neither.
_DROPPED_PREFIXES = ("pretrained", "checkpoint", "init_cfg", "cache_dir", "_scope_")
# Their constructors download, open a path, or call eval() on an argument.
_UNSAFE_MODULES = {"tracking", "language_models", "atss_vlfusion_head", "lad", "kd_one_stage"}
_OPS = (*NMS_TYPES, "RoIAlign", "RoIPool")  # found in mmcv.ops, not in a registry
# timm builds a whole network before it drops the stages and the classifier that a backbone lacks.
_SPARE_VALUES, _SPARE_LAYERS = 400_000_000, 5_000
_LARGEST, _LARGEST_PAD = 2**16, 1024
_NO_SIZES = ("train_cfg", "test_cfg", "_ranges", "_range", "temperature")  # these may hold an "infinity"


def sanitize_config(part: Any, path: Path) -> Any:
    """The part's config, if building it can only make registered layers."""
    if isinstance(part, list):
        return [sanitize_config(value, path) for value in part]
    if not isinstance(part, Mapping):
        return part
    if "type" in part and not _is_registered(part["type"]):
        raise UserError(
            f"{path} needs the part {part['type']!r:.80}, which JSRDN does not build from a file.\n"
            "If it is your own, import its module in Python and then call jsrdn.load."
        )
    if ":" in str(part.get("network", "")):  # timm's prefix for a hub or a folder
        raise UserError(
            f"{path} would fetch the network {part['network']!r:.80}. Train with one of timm's own names."
        )
    return {
        key: sanitize_config(value, path)
        for key, value in part.items()
        if not key.startswith(_DROPPED_PREFIXES)
    }


@contextmanager
def limit_model_size(tensors: Mapping[str, Tensor]) -> Iterator[None]:
    """Stops a network that grows far beyond the weights that are to fill it, before its own are drawn."""
    values = _SPARE_VALUES + sum(tensor.numel() for tensor in tensors.values())
    layers = _SPARE_LAYERS + 4 * len(tensors)

    def count(_: object, __: str, added: object) -> None:
        nonlocal values, layers
        if isinstance(added, Tensor):
            values -= added.numel()
        else:
            layers -= 1
        if min(values, layers) < 0:
            raise ValueError("it is far larger than its weights")

    with (
        torch_hooks.register_module_parameter_registration_hook(count),
        torch_hooks.register_module_module_registration_hook(count),
    ):
        yield


def refuse_huge_sizes(part: Any, key: str = "") -> None:
    """Buffers, lists and padding are made to a config's measure too, and have no weights to bound them."""
    if isinstance(part, Mapping | list):
        for inner, value in part.items() if isinstance(part, Mapping) else ((key, each) for each in part):
            if not inner.endswith(_NO_SIZES):
                refuse_huge_sizes(value, inner)
    elif isinstance(part, int | float) and abs(part) > (_LARGEST_PAD if key.startswith("pad") else _LARGEST):
        raise ValueError(f"its '{key:.40}' is {part}")


def _is_registered(name: object) -> bool:
    if name in _OPS:
        return True
    scope, _, bare = str(name).rpartition(".")
    registries = {
        "": (MODELS, MMDET_MODELS, TASK_UTILS, MMENGINE_MODELS),
        "jsrdn": (MODELS,),
        "mmdet": (MMDET_MODELS, TASK_UTILS),
    }.get(scope, ())
    classes = [registry.module_dict[bare] for registry in registries if bare in registry.module_dict]
    return bool(classes) and not any(_UNSAFE_MODULES & set(cls.__module__.split(".")) for cls in classes)
