"""The deployed model as one ONNX graph, for one image of any height and width."""

import logging
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

from jsrdn.errors import UserError, first_line
from jsrdn.files import written_whole
from jsrdn.inference.merging import SAME_OBJECT_OF_TWO_CLASSES
from jsrdn.inference.sweep import DETECTOR_RANGE
from jsrdn.models.model_file import METADATA_KEY, ModelFile
from jsrdn.models.sr_detector import SRDetector


class _Graph(nn.Module):
    """MMDetection's own decoding passes boxes through Python objects, which no exporter can follow."""

    def __init__(self, model: SRDetector, threshold: float) -> None:
        super().__init__()
        self.model, self.threshold = model, threshold

    def forward(self, lr: Tensor) -> tuple[Tensor, ...]:
        image = self.model.sr(lr).image
        return (image, *self._detect(image)) if self.model.detector else (image,)

    def _detect(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        bridge, step = self.model.detector, self.model.sr.detector_step
        assert bridge is not None
        head, seen = bridge.net.bbox_head, self.model.detector_input(image).clamp(*DETECTOR_RANGE)
        height, width = seen.shape[-2:]
        padded = [(side + bridge.stride - 1) // bridge.stride * bridge.stride for side in (height, width)]
        inputs = F.pad(bridge.normalised(seen), (0, padded[1] - width, 0, padded[0] - height))
        all_boxes, all_scores = [], []
        for logits, bins, (stride, _), anchor in zip(
            *head(bridge.net.extract_feat(inputs)),
            head.prior_generator.strides,
            head.prior_generator.base_anchors,
            strict=True,
        ):
            rows, columns = torch.meshgrid(*(torch.arange(side) for side in logits.shape[-2:]), indexing="ij")
            centres = torch.stack([columns, rows], -1).reshape(-1, 2) * stride + head.anchor_center(anchor)
            reach = head.integral(bins[0].permute(1, 2, 0)) * stride
            corners = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1).clamp(min=0)
            all_boxes.append(corners.minimum(torch.stack([torch.full((), s) for s in (width, height) * 2])))
            all_scores.append(logits[0].flatten(1).T.sigmoid())
        table = torch.cat(all_scores)
        places, labels = ((table >= self.threshold) & (table > head.test_cfg.score_thr)).nonzero().unbind(1)
        boxes, scores = torch.cat(all_boxes)[places], table[places, labels]
        apart = boxes + labels[:, None] * (width + height)  # so that classes don't suppress each other
        keep = torchvision.ops.nms(apart, scores, head.test_cfg.nms.iou_threshold)
        if len(self.model.classes) > 1:
            same = max(SAME_OBJECT_OF_TWO_CLASSES, head.test_cfg.nms.iou_threshold)
            keep = keep[torchvision.ops.nms(boxes[keep], scores[keep], same)]
        return boxes[keep] * (step / self.model.sr.scale), scores[keep], labels[keep]


def write_onnx(file: ModelFile, out: Path) -> None:
    model = file.build()
    if model.detector and not model.detector.is_gfl:
        raise UserError(
            f"Of detectors, only GFL can be written as ONNX, and {file.path} has another. "
            "Add --sr-only, or export to .safetensors."
        )
    free = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Graph(model, file.description.score_threshold).eval(),
                (torch.rand(1, len(model.bands), 45, 70),),
                input_names=["lr"],
                output_names=["image", "boxes", "scores", "labels"][: 4 if model.detector else 1],
                dynamic_shapes=(free,),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = first_line(error.__cause__ or error)
        raise UserError(
            f"{file.path} cannot be written as ONNX: {reason}. Export to .safetensors."
        ) from error
    assert program is not None
    _, _, height, width = map(str, program.model.graph.inputs[0].shape or ())
    program.rename_axes({height: "height", width: "width"})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props[METADATA_KEY] = file.description.model_dump_json()
    with written_whole(out) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())
