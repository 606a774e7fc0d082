"""Discriminators, one a file. Each maps a batch of images to one float32 logit an image."""

from jsrdn.models.discriminators.strided import StridedDiscriminator
from jsrdn.models.discriminators.vgg import VGGDiscriminator

__all__ = ["StridedDiscriminator", "VGGDiscriminator"]
