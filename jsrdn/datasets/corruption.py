"""Noise and clouds on training pairs, to measure how a loss withstands them."""

from dataclasses import replace

import cv2
import numpy as np
import torch

from jsrdn.config import Corruption
from jsrdn.structures import Sample, to_pixels, to_tensor

CLOUD_CELLS = 4  # a side of the crop
CLOUD_COVER = (0.1, 0.5)


def corrupted(sample: Sample, settings: Corruption, rng: np.random.Generator) -> Sample:
    """LR and HR get their own noise and their own clouds, as two sensors on two days would."""
    return replace(sample, lr=_corrupt(sample.lr, settings, rng), hr=_corrupt(sample.hr, settings, rng))


def _corrupt(pixels: np.ndarray, settings: Corruption, rng: np.random.Generator) -> np.ndarray:
    image = to_tensor([pixels])[0]
    if rng.random() < settings.clouds:
        cells = rng.standard_normal((CLOUD_CELLS, CLOUD_CELLS), np.float32)
        depth = cv2.resize(cells, pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        opacity = np.clip(2 * (depth - np.quantile(depth, 1 - rng.uniform(*CLOUD_COVER))), 0, 1)
        image = image + (1 - image) * torch.from_numpy(opacity).float()
    noise = torch.from_numpy(rng.standard_normal(image.shape, np.float32))
    return to_pixels(image + settings.noise * noise, pixels)
