"""A model file's description is a stranger's text, and MMEngine would import and call any name in it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmdet.registry import MODELS as MMDET_MODELS
from mmdet.registry import TASK_UTILS
from mmengine.registry import MODELS as MMENGINE_MODELS

from jsrdn.errors import UserError
from jsrdn.models.detection.building import NMS_TYPES
from jsrdn.registry import MODELS

# They say where first weights come from, or which package to import. A trained model needs neither.
_DROPPED_PREFIXES = ("pretrained", "checkpoint", "init_cfg", "cache_dir", "_scope_")
# Their constructors download, open a path, or call eval() on an argument.
_UNSAFE_MODULES = {"tracking", "language_models", "atss_vlfusion_head", "lad", "kd_one_stage"}
_OPS = (*NMS_TYPES, "RoIAlign", "RoIPool")  # found in mmcv.ops, not in a registry


def vetted(part: Any, path: Path) -> Any:
    """The part's config, if building it can only make registered layers."""
    if isinstance(part, list):
        return [vetted(value, path) for value in part]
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
    return {key: vetted(value, path) for key, value in part.items() if not key.startswith(_DROPPED_PREFIXES)}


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
