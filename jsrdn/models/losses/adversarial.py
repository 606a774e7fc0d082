"""The relativistic average GAN loss."""

import torch.nn.functional as F
from torch import Tensor, nn

from jsrdn.registry import MODELS


def _ranking_loss(higher: Tensor, lower: Tensor) -> Tensor:
    """−mean log D(higher, lower) − mean log(1 − D(lower, higher)), with D(a, b) = σ(a − mean b)."""
    return F.softplus(lower.mean() - higher).mean() + F.softplus(lower - higher.mean()).mean()


@MODELS.register_module()
class RelativisticLoss(nn.Module):
    """Takes the discriminator's logits. `weight` scales the generator's side alone."""

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = float(weight)

    def for_generator(self, real: Tensor, fake: Tensor) -> Tensor:
        return self.weight * _ranking_loss(fake, real)

    def for_discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return _ranking_loss(real, fake)
