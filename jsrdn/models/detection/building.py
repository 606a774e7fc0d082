"""From a detector's config to the detector, refusing what MMDetection would ignore in silence."""

import difflib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import mmdet.models  # noqa: F401  (registers the detectors)
from mmdet.registry import MODELS as MMDET_MODELS
from mmdet.registry import TASK_UTILS
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope
from torch import nn

from jsrdn.errors import UserError, first_line, suggest
from jsrdn.registry import accepted_keys

WHERE = "model.detector"

# `train_cfg` and `test_cfg` are plain dicts, and each head reads its own keys from them. These are the
# keys of MMDetection's configs; one that is not here but looks like one of them is taken for a slip.
_FREE_KEYS = {
    *("rpn", "rpn_proposal", "rcnn", "assigner", "sampler", "initial_assigner", "initial_epoch"),
    *("allowed_border", "pos_weight", "debug", "nms", "nms_pre", "nms_post", "max_per_img", "score_thr"),
    *("min_bbox_size", "conf_thr", "topk", "local_maximum_kernel", "iou_threshold", "iou_thr", "min_score"),
    *("score_threshold", "class_agnostic", "split_thr", "max_num", "mask_thr", "mask_thr_binary"),
}


def _dicts_in(node: Any, where: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(node, dict):
        yield where, node
        for key, value in node.items():
            yield from _dicts_in(value, f"{where}.{key}")
    elif isinstance(node, list | tuple):
        for index, value in enumerate(node):
            yield from _dicts_in(value, f"{where}.{index}")


def _check_keys(node: dict[str, Any], where: str) -> None:
    name = node.get("type")
    cls = (MMDET_MODELS.get(name) or TASK_UTILS.get(name)) if isinstance(name, str) else None
    # Layer configs carry keys for their builder, such as `requires_grad`; torch checks the rest.
    if isinstance(cls, type) and cls.__module__.startswith(("mmdet.", "jsrdn.")):
        known = accepted_keys(cls)
        unknown = [key for key in node if key not in {*known, "type", "_scope_"}]
    elif ".train_cfg" in where or ".test_cfg" in where:
        known = _FREE_KEYS
        unknown = [k for k in node if k not in known and difflib.get_close_matches(k, known, cutoff=0.8)]
    else:
        return
    if unknown:
        raise UserError(f"Unknown config key '{where}.{unknown[0]}'. {suggest(unknown[0], known)}")


def build_detector(config: Mapping[str, Any], classes: int) -> nn.Module:
    """The detector with random weights, with every `num_classes` in its config set to `classes`."""
    content = ConfigDict(config).to_dict()
    for where, node in _dicts_in(content, WHERE):
        _check_keys(node, where)
        if "num_classes" in node:
            node["num_classes"] = classes
    content.pop("data_preprocessor", None)  # the bridge does its work
    try:
        with DefaultScope.overwrite_default_scope("mmdet"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "DeprecationWarning: `num_anchors`")  # GFL's own use of it
            return MMDET_MODELS.build(ConfigDict(content))
    except (AssertionError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"Cannot build '{WHERE}': {first_line(error)}. Correct it in the config.") from error
