"""Losses that compare two images pixel by pixel."""

import torch.nn.functional as F
from torch import Tensor, nn

from jsrdn.models.sr.base import SROutput
from jsrdn.registry import MODELS
from jsrdn.structures import RGB, Bands


class ImageLoss(nn.Module):
    """The base class of losses on images. Implement `distance`, from two N×C×H×W batches to a scalar.

    Args:
        on: The field of the `SROutput` that is compared with its target: "image", "coarse" or "edges".
        weight: Multiplies the distance.
    """

    bands: Bands = RGB  # the trainer sets the data's

    def __init__(self, on: str, weight: float = 1.0) -> None:
        super().__init__()
        if on not in SROutput._fields:
            raise ValueError(f"'on' must be one of {', '.join(SROutput._fields)}, not {on!r}")
        self.on, self.weight = on, float(weight)

    def distance(self, image: Tensor, target: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, output: SROutput, ideal: SROutput) -> Tensor:
        return self.weight * self.distance(getattr(output, self.on), getattr(ideal, self.on))


@MODELS.register_module()
class L1Loss(ImageLoss):
    def distance(self, image: Tensor, target: Tensor) -> Tensor:
        return F.l1_loss(image, target)


@MODELS.register_module()
class L2Loss(ImageLoss):
    def distance(self, image: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(image, target)


@MODELS.register_module()
class CharbonnierLoss(ImageLoss):
    """mean √(x² + ε²): L1 with its corner rounded."""

    def __init__(self, on: str, weight: float = 1.0, eps: float = 1e-3) -> None:
        super().__init__(on, weight)
        self.eps = float(eps)

    def distance(self, image: Tensor, target: Tensor) -> Tensor:
        return ((image - target).square() + self.eps**2).sqrt().mean()
