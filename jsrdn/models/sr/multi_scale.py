"""The multi-constraint SRGAN's generator: residual blocks that look at several scales at once."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from jsrdn.models.layers import Residual, SubPixel, conv, leaky, upscaling_steps
from jsrdn.models.sr.base import Generator
from jsrdn.registry import MODELS

FIRST_GAIN = 0.1  # a block that starts near the identity learns faster
END_MARGIN = 10  # LR pixels that the layers around the blocks reach, at most


def _unbiased_conv(inputs: int, outputs: int, size: int = 3, dilation: int = 1) -> nn.Conv2d:
    """Batch norm follows, and would cancel a bias."""
    return nn.Conv2d(inputs, outputs, size, padding=dilation * (size // 2), dilation=dilation, bias=False)


class ParallelDilations(nn.Module):
    """A 3×3 convolution at each dilation, fused by a 1×1 convolution."""

    def __init__(self, width: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(_unbiased_conv(width, width, dilation=each) for each in dilations)
        self.fuse = _unbiased_conv(len(dilations) * width, width, size=1)

    def forward(self, features: Tensor) -> Tensor:
        return self.fuse(torch.cat([branch(features) for branch in self.branches], dim=1))


class MultiScaleBlock(Residual):
    """Conv, batch norm, ReLU, conv, batch norm. With one dilation there is nothing to fuse."""

    def __init__(self, width: int, dilations: Sequence[int]) -> None:
        several = len(dilations) > 1
        last = nn.BatchNorm2d(width)
        nn.init.constant_(last.weight, FIRST_GAIN)
        super().__init__(
            ParallelDilations(width, dilations) if several else _unbiased_conv(width, width, 3, *dilations),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            _unbiased_conv(width, width),
            last,
        )


@MODELS.register_module()
class MultiScaleResNet(Generator):
    """`dilations=(1,)` gives SRGAN's plain blocks. `upsampler="subpixel"` does all the work at LR size."""

    def __init__(
        self,
        scale: int = 4,
        bands: int = 3,
        width: int = 64,
        blocks: int = 16,
        dilations: Sequence[int] = (1, 2, 4),
        upsampler: str = "srgan",
        bicubic_skip: bool = False,
    ) -> None:
        if not dilations or not all(isinstance(each, int) and each > 0 for each in dilations):
            raise ValueError(f"dilations must be whole numbers from 1 up, not {dilations!r}")
        if upsampler not in ("srgan", "subpixel"):
            raise ValueError(f"upsampler must be 'srgan' or 'subpixel', not {upsampler!r}")
        super().__init__(scale, bands, blocks * (max(dilations) + 1) + END_MARGIN, bicubic_skip)
        self.head = nn.Sequential(conv(bands, width, size=9 if upsampler == "srgan" else 3), nn.PReLU())
        self.trunk = Residual(*(MultiScaleBlock(width, dilations) for _ in range(blocks)), conv(width, width))
        layers: list[nn.Module] = []
        if upsampler == "srgan":
            for factor in upscaling_steps(scale):
                layers += [conv(width, width * factor**2), nn.PixelShuffle(factor), nn.PReLU()]
            layers.append(conv(width, bands, size=9, gain=self.last_gain))
        else:
            layers += [
                conv(width, 2 * width),
                leaky(),
                SubPixel(2 * width, bands, scale, self.last_gain),
            ]
        self.tail = nn.Sequential(*layers)

    def detail(self, centred: Tensor) -> Tensor:
        return self.tail(self.trunk(self.head(centred)))
