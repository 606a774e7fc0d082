"""Muon (Jordan et al., 2024) for convolutions. torch's own takes only matrices, and works in bf16."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from jsrdn.deploy.hardware import cpu_has_bf16

# The published quintic, whose five rounds bring every singular value near 1.
COEFFICIENTS = (3.4445, -4.7750, 2.0315)
ROUNDS = 5
ADAM_RMS = 0.2  # the usual size of Adam's step, so that one learning rate serves both
MIN_SIDE = 16  # a thinner kernel, such as the one that reads the image, does better under Adam
EPSILON = 1e-8


def orthogonalised(matrix: Tensor) -> Tensor:
    """About U Vᵀ, for the matrix U S Vᵀ."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = COEFFICIENTS
    matrix = matrix / (matrix.norm() + EPSILON)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class ConvMuon(torch.optim.Optimizer):
    """A kernel steps along its orthogonalised momentum. Biases, norms and thin kernels follow AdamW.

    `bf16` orthogonalises in that precision on hardware that has it, where it is four times as fast.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.0,
        bf16: bool = False,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})
        self.bf16 = bf16

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    direction = self._direction(weight, weight.grad, *group["betas"])
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=group["lr"])

    def _direction(self, weight: Tensor, gradient: Tensor, beta1: float, beta2: float) -> Tensor:
        state = self.state[weight]
        is_wide = weight.ndim > 1 and min(weight.shape[:2]) >= MIN_SIDE
        if not state:
            state["momentum"] = torch.zeros_like(weight)
            if not is_wide:
                state["square"], state["step"] = torch.zeros_like(weight), torch.zeros(())
        momentum = state["momentum"].lerp_(gradient, 1 - beta1)
        if is_wide:
            ahead = gradient.lerp(momentum, beta1).flatten(1)  # Nesterov's
            halved = self.bf16 and (weight.is_cuda or cpu_has_bf16())
            update = orthogonalised(ahead.bfloat16() if halved else ahead).to(weight.dtype)
            return update.reshape(weight.shape) * (ADAM_RMS * max(ahead.shape) ** 0.5)
        step = float(state["step"].add_(1))
        square = state["square"].lerp_(gradient.square(), 1 - beta2) / (1 - beta2**step)
        return momentum / (1 - beta1**step) / (square.sqrt() + EPSILON)
