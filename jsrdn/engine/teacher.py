"""Distillation: a frozen copy of the detector sees HR, and the detector learns to match it on SR."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from jsrdn.errors import UserError
from jsrdn.models.detection import DetectorBridge

MIN_SCORE = 0.2  # under this score, a cell's box is not distilled

Maps = Sequence[Sequence[Tensor]]  # GFL's logits of scores and of box sides, level by level


def distillation_loss(student: Maps, teacher: Maps) -> Tensor:
    """The quality focal loss toward the teacher's scores, and the KL divergence from its box sides, for each
    object cell that it sees."""
    total, cells = torch.zeros(()), torch.ones(())
    for logits, bins, their_logits, their_bins in zip(*student, *teacher, strict=True):
        scores = their_logits.sigmoid()
        entropy = F.binary_cross_entropy_with_logits(logits, scores, reduction="none")
        ours, theirs = (each.unflatten(1, (4, -1)).log_softmax(2) for each in (bins, their_bins))
        divergence = F.kl_div(ours, theirs, reduction="none", log_target=True).sum(2).mean(1)
        weights = F.threshold(scores.amax(1), MIN_SCORE, 0)
        total = total + (entropy * (logits.sigmoid() - scores).square()).sum() + (divergence * weights).sum()
        cells = cells + weights.sum()
    return total / cells


class Teacher(nn.Module):
    """It takes the student's weights at the first joint step."""

    has_weights: Tensor

    def __init__(self, student: DetectorBridge, weight: float) -> None:
        super().__init__()
        if not student.is_gfl:
            raise UserError("Only a GFL detector can have a teacher. Set model.teacher_weight=0.")
        self.detector, self.weight = copy.deepcopy(student), weight
        self.register_buffer("has_weights", torch.tensor(False))

    @contextmanager
    def distilling(self, student: DetectorBridge, hr: Tensor) -> Iterator[dict[str, Tensor]]:
        """Run the student once in the block. The dict then gets the distillation loss of that pass."""
        if not self.has_weights:
            self.detector.load_state_dict(student.state_dict())
            self.has_weights.fill_(True)
        outputs, losses = list[Maps](), dict[str, Tensor]()
        with student.net.bbox_head.register_forward_hook(lambda _, __, maps: outputs.append(maps)):
            yield losses
        losses["teacher"] = self.weight * distillation_loss(outputs[0], self.detector.maps(hr))
