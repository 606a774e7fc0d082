"""PSNR and SSIM on 8-bit RGB, as sums that add up over the tiles of an image."""

import math

import cv2
import numpy as np
from skimage.metrics import structural_similarity

SSIM_WINDOW = 11
# The error of rounding to whole grey levels. As a floor it keeps a blank image's PSNR finite: 58.9 dB.
ROUNDING_MSE = 1 / 12


def quality_sums(
    image: np.ndarray, hr: np.ndarray, valid: np.ndarray, core: tuple[slice, slice]
) -> np.ndarray:
    """Squared error and its count, then SSIM and its count, over the valid pixels in `core`."""
    errors = (image[core].astype(np.int32) - hr[core])[valid[core]] ** 2
    similarity = np.zeros(0)
    if min(valid.shape) >= SSIM_WINDOW:
        _, full = structural_similarity(
            image.astype(np.float32),
            hr.astype(np.float32),
            data_range=255,
            channel_axis=-1,
            gaussian_weights=True,
            use_sample_covariance=False,
            full=True,
        )
        kernel = np.ones((SSIM_WINDOW, SSIM_WINDOW), np.uint8)
        # Only windows that lie wholly on valid pixels count.
        whole = cv2.erode(valid.astype(np.uint8), kernel, borderType=cv2.BORDER_CONSTANT, borderValue=[0]) > 0
        similarity = full[core][whole[core]]
    return np.array([errors.sum(dtype=float), errors.size, similarity.sum(dtype=float), similarity.size])


def quality_scores(sums: list[np.ndarray]) -> dict[str, float]:
    """The mean over images, given each image's sums. Images without valid pixels have no score."""
    psnr = [
        10 * math.log10(255**2 / max(error / count, ROUNDING_MSE)) for error, count, _, _ in sums if count
    ]
    ssim = [total / count for _, _, total, count in sums if count]
    return {name: float(np.mean(values)) for name, values in (("PSNR", psnr), ("SSIM", ssim)) if values}
