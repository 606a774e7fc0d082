"""SRGAN's discriminator: pairs of convolutions of growing width, the second of each strided."""

from collections.abc import Sequence

from torch import Tensor, nn

from jsrdn.models.layers import conv, leaky
from jsrdn.registry import MODELS


@MODELS.register_module()
class StridedDiscriminator(nn.Module):
    """Pools globally before its dense layers, so that any crop size works."""

    def __init__(
        self, bands: int = 3, widths: Sequence[int] = (64, 128, 256, 512), batch_norm: bool = True
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        inputs = bands
        for width in widths:
            for stride in (1, 2):
                layer = conv(inputs, width, stride, gain=1)
                if batch_norm and layers:
                    layer.bias = None  # batch norm would cancel it
                    layers += [layer, nn.BatchNorm2d(width), leaky()]
                else:
                    layers += [layer, leaky()]
                inputs = width
        self.features = nn.Sequential(*layers)
        # Wasserstein and relativistic losses subtract two logits, so a bias would never get a gradient.
        self.logit = nn.Sequential(
            nn.Linear(inputs, 2 * inputs), leaky(), nn.Linear(2 * inputs, 1, bias=False)
        )

    def forward(self, image: Tensor) -> Tensor:
        return self.logit(self.features(image - 0.5).mean(dim=(2, 3))).float()
