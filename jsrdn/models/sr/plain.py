"""A generator of plain convolutions at LR size, which a processor runs near its peak rate."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from jsrdn.models.layers import SubPixel, conv
from jsrdn.models.sr.base import Generator
from jsrdn.registry import MODELS


class _Widened(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.randn(2 * width, width) / width**0.5)
        self.middle = nn.Parameter(torch.randn(2 * width, 2 * width, 3, 3) * 0.1 / (18 * width) ** 0.5)
        self.last = nn.Parameter(torch.randn(width, 2 * width) / (2 * width) ** 0.5)

    def forward(self, kernel: Tensor) -> Tensor:
        return kernel + torch.einsum("oa,abyx,bi->oiyx", self.last, self.middle, self.first)


@MODELS.register_module()
class PlainNet(Generator):
    """Each of the `depth` layers has a skip connection that is folded into its kernel, and so is free."""

    def __init__(
        self, scale: int = 4, bands: int = 3, width: int = 48, depth: int = 6, branches: bool = False
    ) -> None:
        super().__init__(scale, bands, margin=depth + 2, bicubic_skip=True)
        layers: list[nn.Module] = [conv(bands, width, gain=1), nn.ReLU(inplace=True)]
        for _ in range(depth):
            layer = conv(width, width, gain=0.1)
            layer.weight.data += nn.init.dirac_(torch.empty_like(layer.weight))
            if branches:
                parametrize.register_parametrization(layer, "weight", _Widened(width))
            layers += [layer, nn.ReLU(inplace=True)]
        self.layers = nn.Sequential(*layers, SubPixel(width, bands, scale, self.last_gain))

    def detail(self, centred: Tensor) -> Tensor:
        return self.layers(centred)
