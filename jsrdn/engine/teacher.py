"""A frozen copy of the detector looks at HR, and the detector learns to answer alike on the model's image."""

import copy
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from jsrdn.errors import UserError
from jsrdn.models.detection import DetectorBridge

SURE = 0.2  # under this score, a cell's box is no lesson

Maps = Sequence[Sequence[Tensor]]  # GFL's logits of scores and of box sides, level by level


def disagreement(student: Maps, teacher: Maps) -> Tensor:
    """The quality focal loss toward the teacher's scores, and the KL divergence from its box sides, for each
    object cell that it sees."""
    total, cells = torch.zeros(()), torch.ones(())
    for logits, bins, their_logits, their_bins in zip(*student, *teacher, strict=True):
        scores = their_logits.sigmoid()
        entropy = F.binary_cross_entropy_with_logits(logits, scores, reduction="none")
        ours, theirs = (each.unflatten(1, (4, -1)).log_softmax(2) for each in (bins, their_bins))
        divergence = F.kl_div(ours, theirs, reduction="none", log_target=True).sum(2).mean(1)
        weights = F.threshold(scores.amax(1), SURE, 0)
        total = total + (entropy * (logits.sigmoid() - scores).square()).sum() + (divergence * weights).sum()
        cells = cells + weights.sum()
    return total / cells


class Teacher(nn.Module):
    """It takes the student's weights at its first lesson, which is the first joint step."""

    has_weights: Tensor

    def __init__(self, student: DetectorBridge, weight: float) -> None:
        super().__init__()
        if not student.is_gfl:
            raise UserError("Only a GFL detector can have a teacher. Set model.teacher_weight=0.")
        self.detector, self.weight = copy.deepcopy(student), weight
        self.register_buffer("has_weights", torch.tensor(False))

    def lesson(
        self, student: DetectorBridge, own_losses: Callable[[], dict[str, Tensor]], hr: Tensor
    ) -> dict[str, Tensor]:
        """`own_losses` runs the student. One more term comes from that same pass."""
        if not self.has_weights:
            self.detector.load_state_dict(student.state_dict())
            self.has_weights.fill_(True)
        answers: list[Maps] = []
        with student.net.bbox_head.register_forward_hook(lambda _, __, maps: answers.append(maps)):
            losses = own_losses()
        return losses | {"teacher": self.weight * disagreement(answers[0], self.detector.maps(hr))}
