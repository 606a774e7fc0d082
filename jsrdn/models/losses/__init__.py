"""The losses of the SR network."""

from jsrdn.models.losses.adversarial import GANLoss, RelativisticLoss, WassersteinLoss
from jsrdn.models.losses.perceptual import PerceptualLoss, SquaredPerceptualLoss
from jsrdn.models.losses.pixel import CharbonnierLoss, ImageLoss, L1Loss, L2Loss
from jsrdn.models.losses.spectral import SpectralAngleLoss

__all__ = [
    "CharbonnierLoss",
    "GANLoss",
    "ImageLoss",
    "L1Loss",
    "L2Loss",
    "PerceptualLoss",
    "RelativisticLoss",
    "SpectralAngleLoss",
    "SquaredPerceptualLoss",
    "WassersteinLoss",
]
