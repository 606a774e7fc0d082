"""Scores of an image against HR, as sums that add up over its tiles. Missing pixels count in none."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import cv2
import numpy as np
import torch
from skimage.metrics import structural_similarity
from torchmetrics.functional.image import spectral_angle_mapper

from jsrdn.raster.resample import reduce, reduce_mask
from jsrdn.structures import Bands, Sample, Window

SSIM_WINDOW = 11
# Floors that keep a blank image's PSNR finite: the error of rounding to 8 bits (58.9 dB), and else to 16.
MIN_MSE = {"uint8": 1 / 12 / 255**2, "float32": 1 / 12 / 65535**2}


class Score(NamedTuple):
    digits: int
    lower_is_better: bool = False


IMAGE_SCORES = {
    "PSNR": Score(2),
    "SSIM": Score(4),
    "LPIPS": Score(4, lower_is_better=True),
    "SAM": Score(3, lower_is_better=True),
    "ERGAS": Score(3, lower_is_better=True),
    "consistency": Score(2),
}

Sums = dict[str, np.ndarray]  # by score; the last entry of each is a count


def quality_sums(image: np.ndarray, sample: Sample, core: Window, bands: Bands) -> Sums:
    """Over the valid pixels in `core`, a window of the sample."""
    scale = len(sample.hr) // len(sample.lr)
    counted = counted_pixels(sample.valid, core)
    ours, theirs = bands.stored(image[counted]), bands.stored(sample.hr[counted])
    lr_counted = reduce_mask(counted, scale)
    return {
        "PSNR": _squared_error(image[counted], sample.hr[counted]),
        "SSIM": _similarity(image, sample, counted),
        "SAM": _spectral_angle(ours, theirs),
        "ERGAS": np.array([*np.square(ours - theirs).sum(axis=0) / scale**2, *theirs.sum(axis=0), len(ours)]),
        "consistency": _squared_error(reduce(image, scale)[lr_counted], sample.lr[lr_counted]),
    }


def counted_pixels(valid: np.ndarray, core: Window) -> np.ndarray:
    inside = np.zeros_like(valid)
    inside[core.y : core.bottom, core.x : core.right] = True
    return valid & inside


def _peak(pixels: np.ndarray) -> int:
    return 255 if pixels.dtype == np.uint8 else 1


def _squared_error(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    error = np.square(ours.astype(np.float64) - theirs).sum() / _peak(ours) ** 2
    return np.array([error, MIN_MSE[ours.dtype.name] * ours.size, ours.size])


def _similarity(image: np.ndarray, sample: Sample, counted: np.ndarray) -> np.ndarray:
    if min(counted.shape) < SSIM_WINDOW:
        return np.zeros(2)
    _, full = structural_similarity(
        image.astype(np.float32),
        sample.hr.astype(np.float32),
        data_range=_peak(image),
        channel_axis=-1,
        gaussian_weights=True,
        use_sample_covariance=False,
        full=True,
    )
    # Only windows that lie wholly on valid pixels count.
    kernel = np.ones((SSIM_WINDOW, SSIM_WINDOW), np.uint8)
    whole = cv2.erode(sample.valid.astype(np.uint8), kernel, borderType=cv2.BORDER_CONSTANT, borderValue=[0])
    values = full[counted & (whole > 0)]
    return np.array([values.sum(dtype=float), values.size])


def _spectral_angle(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """In degrees. One band has no spectrum, and a black pixel no direction."""
    if ours.shape[1] == 1:
        return np.zeros(2)
    first, second = (torch.from_numpy(values)[..., None, None] for values in (ours, theirs))
    angles = spectral_angle_mapper(first, second, reduction="none").rad2deg()
    return np.array([angles.nansum(), angles.isfinite().sum()], float)


def image_scores(tiles: list[Sums]) -> dict[str, float]:
    """One image's scores. It lacks those that have no pixel to count."""
    scores = {}
    for name in IMAGE_SCORES:
        *totals, count = np.sum([tile.get(name, np.zeros(1)) for tile in tiles], axis=0).tolist()
        if not count:
            continue
        if name in ("PSNR", "consistency"):
            scores[name] = -10 * math.log10(max(totals) / count)
        elif name == "ERGAS":
            errors, means = np.reshape(totals, (2, -1)) / count
            if means.all():
                scores[name] = 100 * math.sqrt(np.mean(errors / means**2))
        else:
            scores[name] = totals[0] / count
    return scores


def mean_scores(images: Iterable[Mapping[str, float]]) -> dict[str, float]:
    values: dict[str, list[float]] = {name: [] for name in IMAGE_SCORES}
    for image in images:
        for name, value in image.items():
            values[name].append(value)
    return {name: float(np.mean(own)) for name, own in values.items() if own}
