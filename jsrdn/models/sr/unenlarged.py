"""No SR at all: the detector gets the LR image as it is."""

import torch.nn.functional as F
from torch import Tensor

from jsrdn.models.sr.base import SRNetwork, SROutput
from jsrdn.registry import MODELS


@MODELS.register_module()
class Unenlarged(SRNetwork):
    """The output repeats each pixel, so that it lies over HR. The detector sees each pixel once."""

    def __init__(self, scale: int = 4, bands: int = 3) -> None:
        super().__init__(scale, bands, margin=0)
        self.detector_step = scale

    def forward(self, lr: Tensor) -> SROutput:
        image = F.interpolate(lr, scale_factor=self.scale, mode="nearest")
        return SROutput(image, image)
