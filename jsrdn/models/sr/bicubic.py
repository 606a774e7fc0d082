"""The control: interpolation in the place of a network."""

from torch import Tensor

from jsrdn.models.sr.base import SRNetwork, SROutput
from jsrdn.models.tensors import enlarge
from jsrdn.raster.resample import BICUBIC_REACH
from jsrdn.registry import MODELS


@MODELS.register_module()
class Bicubic(SRNetwork):
    def __init__(self, scale: int = 4, bands: int = 3) -> None:
        super().__init__(scale, bands, BICUBIC_REACH)

    def forward(self, lr: Tensor) -> SROutput:
        image = enlarge(lr, self.scale)
        return SROutput(image, image)
