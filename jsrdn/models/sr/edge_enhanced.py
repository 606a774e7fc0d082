"""The edge-enhancement network (EEN), around any generator."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from jsrdn.models.layers import SubPixel, conv, leaky
from jsrdn.models.sr.base import SRNetwork, SROutput, build_sr
from jsrdn.models.sr.rrdbnet import RRDB
from jsrdn.registry import MODELS

STRIDE = 4
EEN_MARGIN = 16  # HR pixels


def laplacian(image: Tensor) -> Tensor:
    """Each band convolved with [[-1,-1,-1],[-1,8,-1],[-1,-1,-1]], with the border repeated.

    Sums of shifted images stay in float32 under mixed precision; a convolution would not.
    """
    padded = F.pad(image, (1, 1, 1, 1), mode="replicate")
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return 9 * image - (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:])


@MODELS.register_module()
class EdgeEnhanced(SRNetwork):
    """Replaces the edges of the generator's image with cleaned ones: I_SR = I_Gen + I_Edge − I_Lap.

    The paper's literal form is `kernel_divisor=1, edge_skip=False`; docs/method.md says why it is
    not the default.
    """

    makes_edges = True

    def __init__(
        self,
        generator: Mapping[str, Any],
        widths: Sequence[int] = (128, 256, 64),
        blocks: int = 5,
        growth: int = 32,
        kernel_divisor: float = 16,
        edge_skip: bool = True,
    ) -> None:
        inner = build_sr(generator, "model.sr.generator")
        margin = None if inner.margin is None else inner.margin + EEN_MARGIN // inner.scale
        super().__init__(inner.scale, inner.bands, margin)
        self.generator = inner
        self.kernel_divisor, self.edge_skip = kernel_divisor, edge_skip
        first, second, width = widths
        self.down = nn.Sequential(
            *(conv(self.bands, first, stride=2, gain=1), leaky()),
            *(conv(first, second, stride=2, gain=1), leaky()),
            *(conv(second, width, gain=1), leaky()),
        )
        self.trunk = nn.Sequential(*(RRDB(width, growth) for _ in range(blocks)))
        self.mask = nn.Sequential(
            conv(width, width), leaky(), conv(width, width), leaky(), conv(width, width), nn.Sigmoid()
        )
        self.up = SubPixel(width, self.bands, STRIDE, gain=0.0 if edge_skip else None)

    def edges_of(self, image: Tensor) -> Tensor:
        return laplacian(image) / self.kernel_divisor

    def forward(self, lr: Tensor) -> SROutput:
        coarse = self.generator(lr).image
        rough = self.edges_of(coarse)
        features = self.down(rough)
        edges = self.up(self.trunk(features) * self.mask(features))
        edges = edges[..., : coarse.shape[-2], : coarse.shape[-1]]
        if self.edge_skip:
            return SROutput(coarse + edges, coarse, rough + edges)
        return SROutput(coarse + edges - rough, coarse, edges)

    def ideal(self, hr: Tensor) -> SROutput:
        return SROutput(hr, hr, self.edges_of(hr))
