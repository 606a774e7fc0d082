"""Small layers that several networks share."""

from torch import Tensor, nn

SLOPE = 0.2
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def conv(inputs: int, outputs: int, stride: int = 1, gain: float | None = None, size: int = 3) -> nn.Conv2d:
    """A padded convolution. With `gain` its weights are He's times that, and 0 makes it output nothing."""
    if min(inputs, outputs) < 1:
        raise ValueError(f"widths must be positive, not {min(inputs, outputs)}")
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2)
    if gain is not None:
        nn.init.kaiming_normal_(layer.weight, SLOPE).data.mul_(gain)
        assert layer.bias is not None
        nn.init.zeros_(layer.bias)
    return layer


def normed_conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    """A convolution with batch norm. One whose size is its stride takes patches, and is not padded."""
    padding = 0 if size == stride else size // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding, bias=False), nn.BatchNorm2d(outputs)
    )


def leaky() -> nn.LeakyReLU:
    return nn.LeakyReLU(SLOPE, inplace=True)


def upscaling_steps(scale: int) -> tuple[int, ...]:
    return (2, 2) if scale == 4 else (scale,)


class Residual(nn.Sequential):
    """The input plus `weight` times what the layers make of it."""

    def __init__(self, *layers: nn.Module, weight: float = 1.0) -> None:
        super().__init__(*layers)
        self.residual_weight = weight

    def forward(self, features: Tensor) -> Tensor:
        return features.add(super().forward(features), alpha=self.residual_weight)


class SubPixel(nn.Module):
    """A convolution whose output channels become the pixels of a `scale` times larger float32 image."""

    def __init__(self, inputs: int, bands: int, scale: int, gain: float | None = None) -> None:
        super().__init__()
        self.conv = conv(inputs, bands * scale**2, gain=gain)
        self.shuffle = nn.PixelShuffle(scale)

    def forward(self, features: Tensor) -> Tensor:
        return self.shuffle(self.conv(features)).float()
