"""A generator of plain convolutions at LR size, which a processor runs near its peak rate."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from jsrdn.models.layers import conv
from jsrdn.models.sr.base import SRNetwork, SROutput
from jsrdn.models.tensors import enlarge
from jsrdn.raster.resample import BICUBIC_REACH
from jsrdn.registry import MODELS


def _bicubic_kernel(bands: int, scale: int) -> Tensor:
    """Bicubic enlargement as a convolution before a pixel shuffle, which is four times as fast."""
    side = 2 * BICUBIC_REACH + 1
    impulses = torch.eye(bands * side**2).view(-1, bands, side, side)
    answers = F.pixel_unshuffle(enlarge(impulses, scale), scale)[..., BICUBIC_REACH, BICUBIC_REACH]
    return answers.T.reshape(-1, bands, side, side)


@MODELS.register_module()
class PlainNet(SRNetwork):
    """Adds detail to the bicubic image. Each of the `depth` layers starts near the identity, which is a skip
    connection folded into its kernel."""

    bicubic: Tensor
    order: Tensor

    def __init__(self, scale: int = 4, bands: int = 3, width: int = 48, depth: int = 6) -> None:
        super().__init__(scale, bands, margin=depth + 2)
        layers: list[nn.Module] = [conv(bands, width, gain=1), nn.ReLU(inplace=True)]
        for _ in range(depth):
            layer = conv(width, width, gain=0.1)
            layer.weight.data += nn.init.dirac_(torch.empty_like(layer.weight))
            layers += [layer, nn.ReLU(inplace=True)]
        self.layers = nn.Sequential(*layers, conv(width, bands * scale**2, gain=0))
        # The weights' outputs are in the order of a pixel shuffle. With the bands last, it moves whole rows.
        order = torch.arange(bands * scale**2).view(bands, -1).T.flatten()
        self.register_buffer("order", order, persistent=False)
        self.register_buffer("bicubic", _bicubic_kernel(bands, scale)[order], persistent=False)

    def forward(self, lr: Tensor) -> SROutput:
        last: Any = self.layers[-1]
        detail = F.conv2d(
            self.layers[:-1](lr - 0.5), last.weight[self.order], last.bias[self.order], padding=1
        )
        with torch.autocast(lr.device.type, enabled=False):
            smooth = F.conv2d(F.pad(lr, (BICUBIC_REACH,) * 4, mode="replicate"), self.bicubic)
        count, bands, height, width = lr.shape
        rows = (smooth + detail).permute(0, 2, 3, 1).unflatten(3, (self.scale, -1)).transpose(2, 3)
        image = rows.reshape(count, height * self.scale, width * self.scale, bands).permute(0, 3, 1, 2)
        return SROutput(image, image)
