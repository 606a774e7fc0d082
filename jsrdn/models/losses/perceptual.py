"""The distance between two images as an ImageNet VGG sees them."""

from typing import Any

import torch
from torch import Tensor

from jsrdn.models.losses.pixel import ImageLoss
from jsrdn.models.vgg import VGGFeatures
from jsrdn.registry import MODELS


class _MeanAbsoluteDifference(torch.autograd.Function):
    """L1, summed in float32, with no float32 copy of the features. Early VGG maps are so large that
    `F.l1_loss` and its temporaries took half of a compact training step."""

    @staticmethod
    def forward(context: Any, features: Tensor, target: Tensor) -> Tensor:
        difference = features - target
        total = torch.stack([image.abs().sum(dtype=torch.float32) for image in difference]).sum()
        context.save_for_backward(difference.sign_())
        return total / difference.numel()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (sign,) = context.saved_tensors
        return sign * (gradient / sign.numel()).to(sign.dtype), None


class _MeanSquaredDifference(torch.autograd.Function):
    """The same for squared error."""

    @staticmethod
    def forward(context: Any, features: Tensor, target: Tensor) -> Tensor:
        difference = features - target
        total = torch.stack([image.float().square().sum() for image in difference]).sum()
        context.save_for_backward(difference)
        return total / difference.numel()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (difference,) = context.saved_tensors
        return difference * (2 * gradient / difference.numel()).to(difference.dtype), None


@MODELS.register_module()
class PerceptualLoss(ImageLoss):
    """ESRGAN's: the L1 distance of the last convolution of `stage`, before its ReLU."""

    def __init__(
        self,
        network: str = "vgg19.tv_in1k",
        stage: int = 5,
        pretrained: bool | str = True,
        on: str = "coarse",
        weight: float = 1.0,
    ) -> None:
        super().__init__(on, weight)
        self.features = VGGFeatures(network, stage, pretrained, "model.losses.perceptual")

    def distance(self, image: Tensor, target: Tensor) -> Tensor:
        return _MeanAbsoluteDifference.apply(self._features_of(image), self._features_of(target))

    def _features_of(self, image: Tensor) -> Tensor:
        return self.features(
            torch.stack([image[:, band] for band in self.bands.rgb], dim=-1).permute(0, 3, 1, 2)
        )


@MODELS.register_module()
class SquaredPerceptualLoss(PerceptualLoss):
    """SRGAN's: the mean squared error of the features after their ReLU, each times `feature_scale`."""

    def __init__(self, feature_scale: float = 1 / 12.75, **options: Any) -> None:
        super().__init__(**options)
        self.feature_scale = float(feature_scale)

    def distance(self, image: Tensor, target: Tensor) -> Tensor:
        features = (self._features_of(each).relu_() for each in (image, target))
        return self.feature_scale**2 * _MeanSquaredDifference.apply(*features)
