"""Small layers that several networks share."""

from torch import Tensor, nn

SLOPE = 0.2
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def conv(inputs: int, outputs: int, stride: int = 1, gain: float | None = None) -> nn.Conv2d:
    """A 3×3 convolution. With `gain` its weights are He's times that, and 0 makes it output nothing."""
    if min(inputs, outputs) < 1:
        raise ValueError(f"widths must be positive, not {min(inputs, outputs)}")
    layer = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
    if gain is not None:
        nn.init.kaiming_normal_(layer.weight, SLOPE).data.mul_(gain)
        assert layer.bias is not None
        nn.init.zeros_(layer.bias)
    return layer


def leaky() -> nn.LeakyReLU:
    return nn.LeakyReLU(SLOPE, inplace=True)


class SubPixel(nn.Module):
    """A convolution whose output channels become the pixels of a `scale` times larger float32 image."""

    def __init__(self, inputs: int, bands: int, scale: int, gain: float | None = None) -> None:
        super().__init__()
        self.conv = conv(inputs, bands * scale**2, gain=gain)
        self.shuffle = nn.PixelShuffle(scale)

    def forward(self, features: Tensor) -> Tensor:
        return self.shuffle(self.conv(features)).float()
