"""LGCNet: corrects the bicubic image from the outputs of layers that see less and more of it."""

import math

import torch
from torch import Tensor, nn

from jsrdn.models.layers import conv
from jsrdn.models.sr.base import Generator
from jsrdn.models.tensors import enlarge
from jsrdn.raster.resample import BICUBIC_REACH
from jsrdn.registry import MODELS

COMBINED = 3


@MODELS.register_module()
class LGCNet(Generator):
    def __init__(self, scale: int = 4, bands: int = 3, width: int = 32) -> None:
        super().__init__(scale, bands, BICUBIC_REACH + math.ceil(8 / scale), bicubic_skip=True)
        self.layers = nn.ModuleList(conv(inputs, width, gain=1) for inputs in [bands] + [width] * 4)
        self.combine = nn.Sequential(
            conv(COMBINED * width, 2 * width, size=5, gain=1),
            nn.ReLU(inplace=True),
            conv(2 * width, bands, gain=self.last_gain),
        )

    def detail(self, centred: Tensor) -> Tensor:
        outputs = [enlarge(centred, self.scale)]
        for layer in self.layers:
            outputs.append(layer(outputs[-1]).relu_())
        return self.combine(torch.cat(outputs[-COMBINED:], dim=1))
