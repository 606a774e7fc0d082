"""A generator of plain convolutions at LR size, which a processor runs near its peak rate."""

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

    def __init__(self, scale: int = 4, bands: int = 3, width: int = 48, depth: int = 6) -> None:
        super().__init__(scale, bands, margin=depth + 2)
        layers: list[nn.Module] = [conv(bands, width, gain=1), nn.ReLU(inplace=True)]
        for _ in range(depth):
            layer = conv(width, width, gain=0.1)
            layer.weight.data += nn.init.dirac_(torch.empty_like(layer.weight))
            layers += [layer, nn.ReLU(inplace=True)]
        self.layers = nn.Sequential(*layers, conv(width, bands * scale**2, gain=0))
        self.register_buffer("bicubic", _bicubic_kernel(bands, scale), persistent=False)

    def forward(self, lr: Tensor) -> SROutput:
        detail = self.layers(lr - 0.5)
        with torch.autocast(lr.device.type, enabled=False):
            smooth = F.conv2d(F.pad(lr, (BICUBIC_REACH,) * 4, mode="replicate"), self.bicubic)
        image = F.pixel_shuffle(smooth + detail, self.scale)
        return SROutput(image, image)
