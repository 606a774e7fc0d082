"""A torch model as ONNX graphs, each for one image of any height and width."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import onnx
import onnxscript.optimizer
import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

from jsrdn.errors import UserError, first_line
from jsrdn.inference.merging import SAME_OBJECT_OF_TWO_CLASSES
from jsrdn.inference.model_format import METADATA_KEY, Description
from jsrdn.inference.tiling import DETECTOR_RANGE
from jsrdn.models.detection.centre_head import CentreHead
from jsrdn.models.sr_detector import SRDetector

SAME_CENTRE = 0.2  # the IoU of two squares that are as wide as their objects


def enlarge_graph(model: SRDetector) -> onnx.ModelProto:
    """The backend's `enlarge`, for 1×H×W×C."""

    def enlarge(image: Tensor) -> Tensor:
        return model.sr(image.permute(0, 3, 1, 2)).image.permute(0, 2, 3, 1)

    return _trace(model, enlarge, {"image": torch.rand(1, 45, 70, len(model.bands))}, ["sr"]).model_proto


def detect_graph(model: SRDetector) -> onnx.ModelProto:
    """The backend's `detect`, for 1×H×W×3."""

    def detect(image: Tensor, min_score: Tensor) -> tuple[Tensor, ...]:
        return _detect(model, image.permute(0, 3, 1, 2), min_score)

    inputs = {"image": torch.rand(1, 180, 280, 3), "min_score": torch.tensor(0.5)}
    return _trace(model, detect, inputs, _box_outputs(model)).model_proto


def standalone_graph(model: SRDetector, description: Description) -> onnx.ModelProto:
    """Both networks in one graph, for other programs. docs/predict.md has its contract."""

    def predict(lr: Tensor) -> tuple[Tensor, ...]:
        image = model.sr(lr).image
        if model.detector is None:
            return (image,)
        found = _detect(model, image.clamp(*DETECTOR_RANGE), description.score_threshold)
        boxes, scores, labels, *corners = _without_repeats(model, found)
        return image, boxes / model.sr.scale, scores, labels, *(each / model.sr.scale for each in corners)

    outputs = ["image", *_box_outputs(model)]
    program = _trace(model, predict, {"lr": torch.rand(1, len(model.bands), 45, 70)}, outputs, height_axis=2)
    program.optimize()
    program.model.metadata_props[METADATA_KEY] = description.model_dump_json(
        exclude={"geometry", "trained_on"}
    )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto


def _box_outputs(model: SRDetector) -> list[str]:
    if model.detector is None:
        return []
    return ["boxes", "scores", "labels", *["corners"] * model.detector.is_oriented]


def _without_repeats(model: SRDetector, found: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """What the pipeline removes outside a graph, as nearly as ONNX's upright NMS can."""
    assert model.detector is not None
    boxes, scores = found[:2]
    if model.detector.is_oriented:
        corners = found[3]
        widths = (corners[:, 1:3] - corners[:, :2]).square().sum(2).amin(1, keepdim=True).sqrt()
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        boxes, iou = torch.cat([centres - widths / 2, centres + widths / 2], 1), SAME_CENTRE
    elif len(model.classes) > 1:
        iou = max(SAME_OBJECT_OF_TWO_CLASSES, model.detector.net.bbox_head.test_cfg.nms.iou_threshold)
    else:
        return found
    keep = torchvision.ops.nms(boxes, scores, iou)
    return tuple(each[keep] for each in found)


def _detect(model: SRDetector, image: Tensor, min_score: Tensor | float) -> tuple[Tensor, ...]:
    bridge, seen, step = model.detector, model.detector_input(image), model.sr.detector_step
    assert bridge is not None
    height, width = seen.shape[-2:]
    padded = [(side + bridge.stride - 1) // bridge.stride * bridge.stride for side in (height, width)]
    inputs = F.pad(bridge.normalised(seen), (0, padded[1] - width, 0, padded[0] - height))
    maps = bridge.net.bbox_head(bridge.net.extract_feat(inputs))
    if bridge.is_oriented:
        boxes, scores, labels, corners = bridge.net.bbox_head.decode(maps[0][0], maps[1][0], min_score)
        return boxes * step, scores, labels, corners * step
    boxes, scores, labels = _decode_gfl(bridge.net.bbox_head, maps, min_score, height, width)
    return boxes * step, scores, labels


def _decode_gfl(
    head: Any, maps: Any, min_score: Tensor | float, height: int, width: int
) -> tuple[Tensor, ...]:
    """MMDetection's own decoding passes boxes through Python objects, which no exporter can follow."""
    levels, priors = [], head.prior_generator
    for logits, bins, (stride, _), anchor in zip(*maps, priors.strides, priors.base_anchors, strict=True):
        table = (head.pooled(logits) if isinstance(head, CentreHead) else logits)[0].sigmoid()
        kept = (table >= min_score) & (table > head.test_cfg.score_thr)
        labels, rows, columns = kept.nonzero().unbind(1)
        centres = torch.stack([columns, rows], 1) * stride + head.anchor_center(anchor)
        shares = bins[0].permute(1, 2, 0)[rows, columns].unflatten(1, (4, head.reg_max + 1)).softmax(2)
        reach = (shares * head.integral.project).sum(2) * stride
        corners = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1)
        levels.append((corners, table[labels, rows, columns], labels))
    boxes, scores, labels = map(torch.cat, zip(*levels, strict=True))
    boxes = boxes.clamp(min=0).minimum(torch.stack([torch.full((), side) for side in (width, height) * 2]))
    # Moved apart, the classes don't suppress each other.
    apart = boxes if head.test_cfg.nms.get("class_agnostic") else boxes + labels[:, None] * (width + height)
    keep = torchvision.ops.nms(apart, scores, head.test_cfg.nms.iou_threshold)
    return boxes[keep], scores[keep], labels[keep]


class _Function(nn.Module):
    """Holds the networks under the names that their weights have in a model file."""

    def __init__(self, model: SRDetector, function: Callable[..., Any]) -> None:
        super().__init__()
        self.sr, self.detector, self.function = model.sr, model.detector, function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


def _trace(
    model: SRDetector,
    function: Callable[..., Any],
    inputs: dict[str, Tensor],
    outputs: list[str],
    height_axis: int = 1,
) -> torch.onnx.ONNXProgram:
    """The first input is the image. No layers are fused, so the weights are still the model's own."""
    if model.detector and not (model.detector.is_gfl or model.detector.is_oriented):
        raise UserError("of detectors, only GFL and OrientedHead can be written as ONNX")
    free = dict.fromkeys((height_axis, height_axis + 1), torch.export.Dim.DYNAMIC)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Function(model, function).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=outputs,
                dynamic_shapes=((free, *[None] * (len(inputs) - 1)),),
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(first_line(error.__cause__ or error)) from error
    assert program is not None
    height, width = map(str, (program.model.graph.inputs[0].shape or ())[height_axis : height_axis + 2])
    program.rename_axes({height: "height", width: "width"})
    # Or ONNX Runtime would not fold batch norm into the convolutions as it loads the graph.
    onnxscript.optimizer.fold_constants(program.model, onnx_shape_inference=True)
    onnxscript.optimizer.remove_unused_nodes(program.model)
    return program
