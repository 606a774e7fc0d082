"""The losses of the SR network."""

from jsrdn.models.losses.adversarial import RelativisticLoss
from jsrdn.models.losses.perceptual import PerceptualLoss
from jsrdn.models.losses.pixel import CharbonnierLoss, ImageLoss, L1Loss

__all__ = ["CharbonnierLoss", "ImageLoss", "L1Loss", "PerceptualLoss", "RelativisticLoss"]
