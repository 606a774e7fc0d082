"""LPIPS on VGG-16, with the published weights of its layers, which torchmetrics ships.

torchmetrics' own class cannot leave pixels out or take a weights file, and holds every layer of an image at
once: gigabytes for one tile.
"""

from collections.abc import Sequence
from importlib import resources

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from jsrdn.errors import UserError
from jsrdn.evaluation.image_quality import counted_pixels
from jsrdn.models.tensors import to_tensor
from jsrdn.models.vgg import VGGFeatures
from jsrdn.structures import Sample, Window

NETWORK = "vgg16.tv_in1k"
STAGES = 5
MIN_SIDE = 2 ** (STAGES - 1)


class LPIPS:
    """`pretrained` is True to download VGG-16, or the path of its weights."""

    def __init__(self, pretrained: bool | str, device: str) -> None:
        try:
            features = VGGFeatures(NETWORK, STAGES, pretrained, "metrics")
        except UserError as error:
            cause = str(error).splitlines()[0]
            raise UserError(f"{cause} Set metrics.lpips to a file with the weights of {NETWORK}.") from error
        self.features, self.device = features.to(device, memory_format=torch.channels_last), device  # type: ignore[call-overload]
        with (resources.files("torchmetrics") / "functional/image/lpips_models/vgg.pth").open("rb") as file:
            layers = torch.load(file, map_location=device, weights_only=True)
        self.weights = [layers[f"lin{stage}.model.1.weight"] for stage in range(STAGES)]

    @torch.no_grad()
    def sums(
        self, images: Sequence[np.ndarray], sample: Sample, core: Window, rgb: Sequence[int]
    ) -> np.ndarray:
        """For each image, its distance from HR times the pixels that count, and their number."""
        counted = counted_pixels(sample.valid, core)
        if min(counted.shape) < MIN_SIDE or not counted.any():
            return np.zeros((len(images), 2))
        # With HR in the place of missing pixels, they cannot reach their valid neighbours either.
        pixels = [
            np.where(sample.valid[..., None], image, sample.hr)[..., rgb] for image in (sample.hr, *images)
        ]
        passes = [self.features.stages(to_tensor([each.copy()], self.device).clamp(0, 1)) for each in pixels]
        mask = torch.from_numpy(counted).to(self.device)[None, None].float()
        distances = np.zeros(len(images))
        for weight, target in zip(self.weights, map(_unit_length, passes[0]), strict=True):
            share = F.adaptive_avg_pool2d(mask, (target.shape[2], target.shape[3]))
            for index, own in enumerate(passes[1:]):
                distance = F.conv2d(_unit_length(next(own)).sub_(target).square_(), weight)
                distances[index] += ((distance * share).sum() / share.sum()).item()
        return np.column_stack([distances, np.ones(len(images))]) * counted.sum()


def _unit_length(features: Tensor) -> Tensor:
    return F.normalize(features, dim=1, eps=1e-10)
