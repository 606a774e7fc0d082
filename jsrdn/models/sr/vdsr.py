"""VDSR: a deep plain network that corrects the bicubic image."""

import math

from torch import Tensor, nn

from jsrdn.models.layers import conv
from jsrdn.models.sr.base import Generator
from jsrdn.models.tensors import enlarge
from jsrdn.raster.resample import BICUBIC_REACH
from jsrdn.registry import MODELS


@MODELS.register_module()
class VDSR(Generator):
    def __init__(self, scale: int = 4, bands: int = 3, width: int = 64, depth: int = 20) -> None:
        super().__init__(scale, bands, BICUBIC_REACH + math.ceil(depth / scale), bicubic_skip=True)
        layers: list[nn.Module] = []
        for inputs in [bands] + [width] * (depth - 2):
            layers += [conv(inputs, width, gain=1), nn.ReLU(inplace=True)]
        self.layers = nn.Sequential(*layers, conv(width, bands, gain=self.last_gain))

    def detail(self, centred: Tensor) -> Tensor:
        return self.layers(enlarge(centred, self.scale))
