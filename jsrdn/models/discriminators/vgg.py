"""A discriminator in the layout of VGG-19."""

from collections.abc import Sequence

from torch import Tensor, nn

from jsrdn.models.layers import conv, leaky
from jsrdn.registry import MODELS

CONVS_IN_STAGE = (2, 2, 4, 4, 4)


@MODELS.register_module()
class VGGDiscriminator(nn.Module):
    """Ends in global pooling, so that any crop size works."""

    def __init__(self, bands: int = 3, widths: Sequence[int] = (64, 128, 256, 512, 512)) -> None:
        super().__init__()
        if len(widths) != len(CONVS_IN_STAGE):
            raise ValueError(f"widths must have {len(CONVS_IN_STAGE)} entries, one a stage")
        layers: list[nn.Module] = []
        inputs = bands
        for width, count in zip(widths, CONVS_IN_STAGE, strict=True):
            if layers:
                layers.append(nn.MaxPool2d(2, ceil_mode=True))
            for _ in range(count):
                # Sixteen layers without normalisation pass no signal under torch's default weights.
                layers += [conv(inputs, width, gain=1), leaky()]
                inputs = width
        self.features = nn.Sequential(*layers)
        # A relativistic loss subtracts two logits, so a bias would never get a gradient.
        self.logit = nn.Linear(inputs, 1, bias=False)

    def forward(self, image: Tensor) -> Tensor:
        return self.logit(self.features(image - 0.5).mean(dim=(2, 3))).float()
