"""From a detector's config to the detector, refusing what MMDetection would ignore in silence."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from mmdet.registry import MODELS as MMDET_MODELS
from mmdet.registry import TASK_UTILS
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope

from jsrdn.errors import UserError, first_line, suggest
from jsrdn.registry import accepted_keys, refuse_unknown_keys

WHERE = "model.detector"

# `train_cfg` and `test_cfg` have no schema. These are the keys that MMDetection 3.3's detectors give them.
_USAGE_KEYS = {
    *("rpn", "rpn_proposal", "rcnn", "init", "refine", "assigner", "sampler", "ga_assigner", "ga_sampler"),
    *("initial_assigner", "initial_epoch", "reg_assigner", "allowed_border", "pos_weight", "debug"),
    *("alpha", "beta", "bias", "k", "carl", "isr", "center_ratio", "ignore_ratio", "neg_pos_ratio"),
    *("smoothl1_beta", "dynamic_rcnn", "beta_topk", "iou_topk", "initial_beta", "initial_iou"),
    *("update_iter_interval", "stage_loss_weights", "mask_size", "mask_thr_binary", "pos_radius"),
    *("nms", "nms_pre", "nms_post", "nms_thr", "nms_across_levels", "max_num", "max_per_img", "score_thr"),
    *("conf_thr", "min_bbox_size", "score_voting", "topk", "corner_topk", "local_maximum_kernel"),
    *("distance_threshold", "max_num_grid", "iou_thr", "top_k"),
}
_NMS_KEYS = {
    *("iou_threshold", "score_threshold", "offset", "max_num", "class_agnostic", "split_thr"),
    *("sigma", "min_score", "method"),
}
_KEYS_FOR_THE_BUILDER = {"type", "_scope_", "bg_cls_weight"}  # DETR's head takes the last from its loss
_LIBRARIES = ("jsrdn", "mmcv", "mmdet", "mmengine", "timm", "torch")
NMS_TYPES = ("nms", "soft_nms")


def _dicts_in(node: Any, where: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(node, dict):
        yield where, node
        for key, value in node.items():
            yield from _dicts_in(value, f"{where}.{key}")
    elif isinstance(node, list | tuple):
        for index, value in enumerate(node):
            yield from _dicts_in(value, f"{where}.{index}")


def _class_of(node: dict[str, Any]) -> type | None:
    name = node.get("type")
    cls = (MMDET_MODELS.get(name) or TASK_UTILS.get(name)) if isinstance(name, str) else None
    # Layer configs carry keys for their builder, such as `requires_grad`; torch checks the rest.
    return cls if isinstance(cls, type) and cls.__module__.startswith(("mmdet.", "jsrdn.")) else None


def _refuse_unknown(node: dict[str, Any], where: str, known: set[str]) -> None:
    refuse_unknown_keys(node.keys() - _KEYS_FOR_THE_BUILDER, known, where)


def build_detector(config: Mapping[str, Any], classes: int) -> Any:
    """The detector with random weights, with every `num_classes` in its config set to `classes`."""
    content = ConfigDict(config).to_dict()
    schemaless = []
    for where, node in _dicts_in(content, WHERE):
        if cls := _class_of(node):
            _refuse_unknown(node, where, accepted_keys(cls))
        elif where.endswith(".nms"):
            _refuse_unknown(node, where, _NMS_KEYS)
            if (name := node.get("type", "nms")) not in NMS_TYPES:  # mmcv passes it to eval()
                raise UserError(
                    f"Config key '{where}' has the unknown type '{name}'. {suggest(name, NMS_TYPES)}"
                )
        elif ".train_cfg" in where or ".test_cfg" in where:
            schemaless.append((where, node))
        if "num_classes" in node:
            node["num_classes"] = classes
    content.pop("data_preprocessor", None)  # the bridge does its work
    try:
        with DefaultScope.overwrite_default_scope("mmdet"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "DeprecationWarning: `num_anchors`")  # GFL's own use of it
            detector = MMDET_MODELS.build(ConfigDict(content))
    except (AssertionError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"Cannot build '{WHERE}': {first_line(error)}. Correct it in the config.") from error
    # A user's own part may read any key.
    if all(type(part).__module__.partition(".")[0] in _LIBRARIES for part in detector.modules()):
        for where, node in schemaless:
            _refuse_unknown(node, where, _USAGE_KEYS)
    return detector
