"""An ImageNet VGG as a fixed extractor of features."""

from collections.abc import Iterator
from typing import Self

import torch
from torch import Tensor, nn

from jsrdn.models.layers import IMAGENET_MEAN, IMAGENET_STD
from jsrdn.models.pretrained import create_network, load_pretrained


class VGGFeatures(nn.Module):
    """Takes RGB in 0–1, and ends at the last convolution of `stage`, before its ReLU.

    `network` is a timm name. `pretrained` is True to download its weights, or the path of a file.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, network: str, stage: int, pretrained: bool | str, where: str) -> None:
        super().__init__()
        if not str(network).startswith("vgg") or stage not in range(1, 6) or not pretrained:
            raise ValueError("it needs a VGG 'network', a 'stage' from 1 to 5, and 'pretrained' weights")
        with torch.device("meta"):  # the classifier alone is half a gigabyte
            layers = list(create_network(network).get_submodule("features").children())
        pools = [index for index, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]
        self.layers = nn.Sequential(*layers[: pools[stage - 1] - 1]).to_empty(device="cpu")
        load_pretrained(self.layers, network, pretrained, where, prefix="features.")
        self.requires_grad_(False).eval()
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD).view(3, 1, 1), persistent=False)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # or a VGG with batch norm would learn new statistics

    def forward(self, image: Tensor) -> Tensor:
        return self.layers((image - self.mean) / self.std)

    def stages(self, image: Tensor) -> Iterator[Tensor]:
        """The output of each stage after its ReLU, one at a time."""
        features = (image - self.mean) / self.std
        for layer in self.layers:
            if isinstance(layer, nn.MaxPool2d):
                yield features
            features = layer(features)
        yield features.relu()
