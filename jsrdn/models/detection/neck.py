"""A neck for objects of one small size: all of a backbone's levels merged into its finest."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from jsrdn.registry import MODELS


def _normed(inputs: int, outputs: int, size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


@MODELS.register_module()
class FinestLevel(nn.Module):
    """With one level, a head can have batch norm. Over several, it would mix their statistics."""

    def __init__(self, in_channels: Sequence[int], out_channels: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(_normed(width, out_channels, 1) for width in in_channels)
        self.mix = _normed(out_channels, out_channels, 3)

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor]:
        *finer, merged = (lateral(level) for lateral, level in zip(self.laterals, levels, strict=True))
        for level in reversed(finer):
            merged = level + F.interpolate(merged, level.shape[-2:])
        return (self.mix(merged).relu(),)
