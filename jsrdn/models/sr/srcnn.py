"""SRCNN: three convolutions on the bicubic image."""

import math

from torch import Tensor, nn

from jsrdn.models.layers import conv
from jsrdn.models.sr.base import Generator
from jsrdn.models.tensors import enlarge
from jsrdn.raster.resample import BICUBIC_REACH
from jsrdn.registry import MODELS


@MODELS.register_module()
class SRCNN(Generator):
    def __init__(self, scale: int = 4, bands: int = 3, bicubic_skip: bool = False) -> None:
        super().__init__(scale, bands, BICUBIC_REACH + math.ceil(8 / scale), bicubic_skip)
        self.layers = nn.Sequential(
            *(conv(bands, 64, size=9, gain=1), nn.ReLU(inplace=True)),
            *(conv(64, 32, size=5, gain=1), nn.ReLU(inplace=True)),
            conv(32, bands, size=5, gain=self.last_gain),
        )

    def detail(self, centred: Tensor) -> Tensor:
        return self.layers(enlarge(centred, self.scale))
