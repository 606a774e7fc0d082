"""The distance between two images as an ImageNet VGG sees them."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from jsrdn.models.layers import IMAGENET_MEAN, IMAGENET_STD
from jsrdn.models.losses.pixel import ImageLoss
from jsrdn.models.pretrained import create_network, load_pretrained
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


@MODELS.register_module()
class PerceptualLoss(ImageLoss):
    """The L1 distance of the last convolution of `stage`, before its ReLU.

    `network` is a timm name. `pretrained` is True to download its weights, or the path of a file.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: str = "vgg19.tv_in1k",
        stage: int = 5,
        pretrained: bool | str = True,
        on: str = "coarse",
        weight: float = 1.0,
    ) -> None:
        super().__init__(on, weight)
        if not str(network).startswith("vgg") or stage not in range(1, 6) or not pretrained:
            raise ValueError("it needs a VGG 'network', a 'stage' from 1 to 5, and 'pretrained' weights")
        with torch.device("meta"):  # the classifier alone is half a gigabyte
            layers = list(create_network(network).get_submodule("features").children())
        pools = [index for index, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]
        self.features = nn.Sequential(*layers[: pools[stage - 1] - 1]).to_empty(device="cpu")
        load_pretrained(self.features, network, pretrained, "model.losses.perceptual", prefix="features.")
        self.features.requires_grad_(False).eval()
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD).view(3, 1, 1), persistent=False)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # or a VGG with batch norm would learn new statistics

    def distance(self, image: Tensor, target: Tensor) -> Tensor:
        return _MeanAbsoluteDifference.apply(self._features_of(image), self._features_of(target))

    def _features_of(self, image: Tensor) -> Tensor:
        return self.features((image - self.mean) / self.std)
