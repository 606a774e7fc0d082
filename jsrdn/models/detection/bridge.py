"""The step from an SR image to a detector: range, colour order, padding, precision and boxes."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import GFLHead, RPNHead, SparseRCNN
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor, nn

from jsrdn.errors import UserError, first_line
from jsrdn.models.detection.building import WHERE, build_detector
from jsrdn.models.detection.centre_head import CentreHead
from jsrdn.models.detection.oriented_head import OrientedHead
from jsrdn.models.layers import IMAGENET_MEAN, IMAGENET_STD
from jsrdn.rectangles import rectangles_of, shortened
from jsrdn.structures import Detections, Objects

# Heads that keep a fixed number of candidates get one for this many pixels: more than cars can pack.
PIXELS_A_CANDIDATE = 16 * 16
# The context that a tile needs: half a lorry at the least, and more for a detector with coarse cells.
MIN_MARGIN, MAX_MARGIN, MARGIN_CELLS = 64, 96, 6

_IMAGENET_INPUT: dict[str, Any] = {
    "mean": [255 * value for value in IMAGENET_MEAN],
    "std": [255 * value for value in IMAGENET_STD],
    "bgr_to_rgb": True,
}


def _leave_mixed_precision(module: nn.Module, inputs: Any, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """After the features, heads compute coordinates, RoIs and losses, for which 8 bits are too few."""
    torch.set_autocast_enabled(features[0].device.type, False)
    return tuple(level.float() for level in features)


class DetectorBridge(nn.Module):
    """Runs any MMDetection detector on RGB images in 0–1, keeping the gradient to the image.

    A nested detector never runs its `data_preprocessor`, so its mean, std, colour order and padding
    are applied here. Without one, the input is normalised as for ImageNet.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, config: Mapping[str, Any], classes: int) -> None:
        super().__init__()
        self.net = build_detector(config, classes)
        wanted = config.get("data_preprocessor") or _IMAGENET_INPUT
        if wanted.get("batch_augments"):
            raise UserError(f"Remove {WHERE}.data_preprocessor.batch_augments; augment in data.augment.")
        # MMDetection loads BGR, so a detector that asks for no swap expects BGR.
        self.takes_bgr = not (wanted.get("bgr_to_rgb") or wanted.get("rgb_to_bgr"))
        self.stride = max(32, wanted.get("pad_size_divisor", 1))
        for name, default in (("mean", [0.0]), ("std", [1.0])):
            values = torch.tensor(wanted.get(name) or default).expand(3) / 255
            self.register_buffer(name, values, persistent=False)
        dense: Any = getattr(self.net, "bbox_head", None)
        self.is_gfl = type(dense) in (GFLHead, CentreHead)
        self.is_oriented = isinstance(dense, OrientedHead)
        # Only theirs may be raised to save time: other heads rescore their boxes, or let weak ones vote.
        raisable = (self.is_gfl or self.is_oriented) and dense.test_cfg
        self._own_floor = dense.test_cfg.get("score_thr") if raisable else None
        priors = getattr(dense, "prior_generator", None)
        cell = max(map(max, priors.strides)) if priors else MAX_MARGIN
        self.margin = min(MAX_MARGIN, max(MIN_MARGIN, MARGIN_CELLS * cell))
        # GFL gives each side of a box as at most reg_max cells from the cell that finds it.
        self.longest_box = (
            2 * dense.reg_max * cell if self.is_gfl else getattr(dense, "longest_box", math.inf)
        )
        last = self.net.neck if self.net.with_neck else self.net.backbone
        last.register_forward_hook(_leave_mixed_precision)
        self._caps: list[tuple[Any, str, int]] = [
            (head, key, head.test_cfg[key])
            for head in self.net.modules()
            if head is not self.net and getattr(head, "test_cfg", None)
            for key in ("nms_pre", "max_per_img", "topk")
            if key in head.test_cfg
        ]

    def init_weights(self) -> None:
        """Draws the heads' weights and loads the pretrained ones."""
        try:
            self.net.init_weights()
        except (OSError, KeyError) as error:
            raise UserError(
                f"Cannot initialise '{WHERE}': {first_line(error)}. Check its init_cfg."
            ) from error

    def losses(self, images: Tensor, objects: Sequence[Objects]) -> dict[str, Tensor]:
        inputs, samples = self._prepare(images)
        for sample, labelled in zip(samples, objects, strict=True):
            sample.gt_instances = _instances(labelled[~labelled.crowd], images.device)
            if self.is_oriented:
                sample.gt_instances.set_data(_shapes(labelled[~labelled.crowd], images.device))
            sample.ignored_instances = _instances(labelled[labelled.crowd], images.device)
        results = self._run(inputs, samples, "loss")
        # MMDetection's rule: a key with "loss" in it is a loss, given whole or level by level.
        return {
            name.replace("loss_", ""): torch.stack(
                [part.mean() for part in (value if isinstance(value, list | tuple) else [value])]
            ).sum()
            for name, value in results.items()
            if "loss" in name
        }

    def detect(self, images: Tensor, min_score: float = 0.0) -> list[Detections]:
        """Every box over the detector's own `score_thr` that scores `min_score` or more, however many."""
        inputs, samples = self._prepare(images)
        self._lift_caps(inputs.shape[-2] * inputs.shape[-1])
        if self._own_floor is not None:
            # NMS takes time by the square of its boxes, and a weak one never suppresses a better one.
            self.net.bbox_head.test_cfg["score_thr"] = max(self._own_floor, min_score - 1e-6)
        results = [result.pred_instances.numpy() for result in self._run(inputs, samples, "predict")]
        found = [Detections.of(r.bboxes, r.scores, r.labels, r.get("corners")) for r in results]
        return [each.select(each.scores >= min_score) for each in found]

    def maps(self, images: Tensor) -> Any:
        """What the head gives before any box is decoded."""
        return self._run(*self._prepare(images), "tensor")

    def normalised(self, images: Tensor) -> Tensor:
        images = images.flip(1) if self.takes_bgr else images
        if images.stride(1) != 1:
            return (images - self.mean[:, None, None]) / self.std[:, None, None]
        # With the bands last, row by row: repeating three values is ten times as slow, above all in ONNX.
        rows, width = images.permute(0, 2, 3, 1), images.shape[3]
        centred = rows.flatten(2) - self.mean.repeat(width)
        return (centred / self.std.repeat(width)).reshape(rows.shape).permute(0, 3, 1, 2)

    def _run(self, inputs: Tensor, samples: list[DetDataSample], mode: str) -> Any:
        device = inputs.device.type
        # Entering the caller's state again restores it after `_leave_mixed_precision`.
        with torch.autocast(device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)):
            return self.net(inputs, samples, mode=mode)

    def _prepare(self, images: Tensor) -> tuple[Tensor, list[DetDataSample]]:
        height, width = images.shape[-2:]
        inputs = self.normalised(images)
        if height % self.stride or width % self.stride:
            inputs = F.pad(inputs, (0, -width % self.stride, 0, -height % self.stride))
        padded = tuple(inputs.shape[-2:])
        frame = {
            "img_shape": (height, width),
            "ori_shape": (height, width),
            "pad_shape": padded,
            "batch_input_shape": padded,
            "scale_factor": (1.0, 1.0),
            "border": (0, height, 0, width),  # CenterNet subtracts it from its boxes
        }
        return inputs, [DetDataSample(metainfo=frame) for _ in images]

    def _lift_caps(self, pixels: int) -> None:
        if hasattr(self.net, "num_queries") or isinstance(self.net, SparseRCNN):
            return  # these cannot return more boxes than they have learnt queries
        for head, key, configured in self._caps:
            if key == "topk":
                head.test_cfg[key] = pixels // PIXELS_A_CANDIDATE
            elif isinstance(head, RPNHead):
                # Proposals have no score threshold, so without any limit every anchor would be one.
                head.test_cfg[key] = max(
                    configured, pixels // PIXELS_A_CANDIDATE * (4 if key == "nms_pre" else 1)
                )
            else:
                head.test_cfg[key] = sys.maxsize


def _instances(objects: Objects, device: torch.device) -> InstanceData:
    return InstanceData(
        bboxes=torch.as_tensor(objects.boxes, dtype=torch.float32, device=device),
        labels=torch.as_tensor(objects.labels, device=device),
    )


def _shapes(objects: Objects, device: torch.device) -> dict[str, Tensor]:
    """Of an object that the crop cuts, only the part that shows can be learnt."""
    rectangles = shortened(rectangles_of(objects.corners), objects.boxes)
    return {
        "rectangles": torch.as_tensor(rectangles, dtype=torch.float32, device=device),
        "point": torch.as_tensor(objects.point, device=device),
    }
