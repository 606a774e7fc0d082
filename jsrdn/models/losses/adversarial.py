"""GAN losses. They take the discriminator's logits, and `weight` scales the generator's side alone."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from jsrdn.registry import MODELS


def _ranking_loss(higher: Tensor, lower: Tensor) -> Tensor:
    """−mean log D(higher, lower) − mean log(1 − D(lower, higher)), with D(a, b) = σ(a − mean b)."""
    return F.softplus(lower.mean() - higher).mean() + F.softplus(lower - higher.mean()).mean()


@MODELS.register_module()
class GANLoss(nn.Module):
    """The standard one: the generator minimises −log D(fake)."""

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = float(weight)

    def for_generator(self, real: Tensor, fake: Tensor) -> Tensor:
        return self.weight * F.softplus(-fake).mean()

    def for_discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return F.softplus(-real).mean() + F.softplus(fake).mean()


@MODELS.register_module()
class RelativisticLoss(GANLoss):
    """The relativistic average loss: real images should look more real than the average fake."""

    def for_generator(self, real: Tensor, fake: Tensor) -> Tensor:
        return self.weight * _ranking_loss(fake, real)

    def for_discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return _ranking_loss(real, fake)


@MODELS.register_module()
class WassersteinLoss(GANLoss):
    """WGAN-GP: the critic widens the gap between its scores, while its slope is held near 1."""

    def __init__(self, weight: float = 1.0, penalty_weight: float = 10.0) -> None:
        super().__init__(weight)
        self.penalty_weight = float(penalty_weight)

    def for_generator(self, real: Tensor, fake: Tensor) -> Tensor:
        return -self.weight * fake.mean()

    def for_discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return fake.mean() - real.mean()

    def penalty(self, critic: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
        """Takes images, and is added to the critic's loss: mean (‖∇critic‖ − 1)² at points between them."""
        between = fake.lerp(real, torch.rand(len(real), 1, 1, 1, device=real.device)).requires_grad_()
        with torch.autocast(real.device.type, enabled=False):  # an unscaled fp16 gradient would underflow
            (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
        return self.penalty_weight * (torch.linalg.vector_norm(slope, dim=(1, 2, 3)) - 1).square().mean()
