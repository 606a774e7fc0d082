"""Training ideas under screening, switched on by `model.candidates`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import TASK_UTILS
from torch import Tensor

from jsrdn.models.model_file import ModelFile
from jsrdn.structures import Sample, SROutput

PATCH = 16


def patch_mix(image: Tensor, hr: Tensor, share: float) -> Tensor:
    count, _, height, width = image.shape
    chosen = (torch.rand(count, 1, height // PATCH, width // PATCH) < share).float()
    return hr.where(F.interpolate(chosen, (height, width)) > 0, image)


def box_weighted(output: SROutput, ideal: SROutput, batch: Sequence[Sample], weight: float) -> SROutput:
    weights = torch.ones_like(output.image[:, :1])
    for own, sample in zip(weights, batch, strict=True):
        for x1, y1, x2, y2 in sample.objects.boxes.__add__([-2, -2, 2, 2]).clip(0).round().astype(int):
            own[:, y1:y2, x1:x2] = weight
    image = ideal.image + weights / weights.mean() * (output.image - ideal.image)
    return SROutput(image, image)


def feature_loss(bridge: Any, image: Tensor, hr: Tensor) -> Tensor:
    """The detector's first features of SR against HR. Only the SR network learns from it."""
    backbone = bridge.net.backbone
    training = backbone.training
    backbone.eval()
    state = {name: value.detach().clone() for name, value in backbone.state_dict().items()}
    with torch.no_grad():
        target = backbone(bridge.normalised(hr))[0]
    ours = torch.func.functional_call(backbone, state, bridge.normalised(image))[0]
    backbone.train(training)
    return F.l1_loss(ours, target) / target.abs().mean()


class Teacher:
    """An HR-trained GFL, whose scores and box distributions on HR the student should repeat."""

    def __init__(self, path: str, student: Any) -> None:
        model: Any = ModelFile.read(Path(path)).build().detector
        self.bridge = model.to(memory_format=torch.channels_last)
        student.net.bbox_head.register_forward_hook(lambda _, __, out: setattr(self, "student", out))

    def loss(self, hr: Tensor) -> Tensor:
        with torch.no_grad():
            theirs = self.bridge.net.bbox_head(self.bridge.net.extract_feat(self.bridge.normalised(hr)))
        total, mass = torch.zeros(()), torch.ones(())
        for score, box, own_score, own_box in zip(*theirs, *self.student, strict=True):  # type: ignore
            target = score.sigmoid()
            focus = (own_score.sigmoid() - target).square()
            total = (
                total
                + (F.binary_cross_entropy_with_logits(own_score, target, reduction="none") * focus).sum()
            )
            sides, own_sides = (each.unflatten(1, (4, -1)).log_softmax(2) for each in (box, own_box))
            divergence = (sides.exp() * (sides - own_sides)).sum(2).mean(1, keepdim=True)
            weight = target * (target > 0.2)
            total, mass = total + (divergence * weight).sum(), mass + weight.sum()
        return total / mass


@TASK_UTILS.register_module()
class WassersteinSimilarity:
    """NWD (Wang et al., 2021) in the place of IoU for assignment."""

    def __call__(self, first: Tensor, second: Tensor, mode: str = "iou") -> Tensor:
        a, b = (torch.cat([x[:, :2] + x[:, 2:4], x[:, 2:4] - x[:, :2]], 1) / 2 for x in (first, second))
        return (-torch.cdist(a, b) / 20).exp()
