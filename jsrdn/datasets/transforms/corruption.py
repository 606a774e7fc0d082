"""Noise and clouds on training pairs, to measure how a loss withstands them."""

from dataclasses import replace

import cv2
import numpy as np

from jsrdn.config.schema import Corruption
from jsrdn.structures import Sample, as_float, as_uint8

CLOUD_CELLS = 4  # a side of the crop
CLOUD_COVER = (0.1, 0.5)


def corrupted(sample: Sample, settings: Corruption, rng: np.random.Generator) -> Sample:
    """LR and HR get their own noise and their own clouds, as two sensors on two days would."""
    return replace(sample, lr=_corrupt(sample.lr, settings, rng), hr=_corrupt(sample.hr, settings, rng))


def _corrupt(pixels: np.ndarray, settings: Corruption, rng: np.random.Generator) -> np.ndarray:
    image = as_float(pixels)
    if rng.random() < settings.clouds:
        cells = rng.standard_normal((CLOUD_CELLS, CLOUD_CELLS), np.float32)
        depth = cv2.resize(cells, pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        opacity = np.clip(2 * (depth - np.quantile(depth, 1 - rng.uniform(*CLOUD_COVER))), 0, 1)
        image = image + (1 - image) * opacity[..., None].astype(np.float32)
    noise = rng.standard_normal(image.transpose(2, 0, 1).shape, np.float32).transpose(1, 2, 0)
    image = image + settings.noise * noise
    return as_uint8(image) if pixels.dtype == np.uint8 else image
