"""A neck for objects of one small size: all of a backbone's levels merged into its finest."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from jsrdn.models.layers import normed_conv
from jsrdn.registry import MODELS


@MODELS.register_module()
class FinestLevel(nn.Module):
    """With one level, a head can have batch norm. Over several, it would mix their statistics."""

    def __init__(self, in_channels: Sequence[int], out_channels: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(normed_conv(width, out_channels, 1) for width in in_channels)
        self.mix = normed_conv(out_channels, out_channels)

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor]:
        *finer, merged = (lateral(level) for lateral, level in zip(self.laterals, levels, strict=True))
        for level in reversed(finer):
            merged = level + F.interpolate(merged, level.shape[-2:])
        return (self.mix(merged).relu(),)
