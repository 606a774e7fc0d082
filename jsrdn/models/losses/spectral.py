"""A loss on the shape of each pixel's spectrum, whatever its brightness."""

from torch import Tensor

from jsrdn.models.losses.pixel import ImageLoss
from jsrdn.registry import MODELS

DARK = 0.02  # of the value range: the direction of a darker spectrum is mostly noise
EPS = 1e-3


@MODELS.register_module()
class SpectralAngleLoss(ImageLoss):
    """The mean distance between the two spectra at unit length: for small angles, the angle in radians."""

    def distance(self, image: Tensor, target: Tensor) -> Tensor:
        chord = self._direction(image) - self._direction(target)
        return (chord.square().sum(dim=1) + EPS**2).sqrt().mean()

    def _direction(self, image: Tensor) -> Tensor:
        low, high = image.new_tensor(self.bands.value_range).T[..., None, None]
        stored = (low + image * (high - low)) / (high - low).mean()
        return stored / (stored.square().sum(dim=1, keepdim=True) + DARK**2).sqrt()
