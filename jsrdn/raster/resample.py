"""The one way from HR to LR, and the bicubic way back."""

import numpy as np
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from jsrdn.structures import to_pixels, to_tensor

BICUBIC_REACH = 2  # LR pixels


def reduce(hr: np.ndarray, scale: int) -> np.ndarray:
    """Antialiased bicubic reduction of pixels whose sides are multiples of `scale`."""
    return resize(hr, (hr.shape[0] // scale, hr.shape[1] // scale))


def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """To any height and width, with the kernel of `reduce`."""
    return to_pixels(F.interpolate(to_tensor([pixels]), size, mode="bicubic", antialias=True)[0], pixels)


def reduce_mask(valid: np.ndarray, scale: int) -> np.ndarray:
    """The LR pixels that lie wholly on valid ones."""
    return _blocks(valid, scale).min(axis=(1, 3))


def enlarge(lr: Tensor, scale: int) -> Tensor:
    """Bicubic enlargement of a batch: the baseline that SR must beat."""
    return F.interpolate(lr, scale_factor=scale, mode="bicubic")


def enlarge_pixels(lr: np.ndarray, scale: int) -> np.ndarray:
    return to_pixels(enlarge(to_tensor([lr]), scale)[0], lr)


def repeat_pixels(lr: np.ndarray, scale: int) -> np.ndarray:
    """Nearest-neighbour enlargement, which loses and adds nothing."""
    return lr.repeat(scale, axis=0).repeat(scale, axis=1)


def average_pixels(hr: np.ndarray, scale: int) -> np.ndarray:
    """The inverse of `repeat_pixels`."""
    means = _blocks(hr, scale).mean(axis=(1, 3), dtype=np.float64)
    return (means.round() if hr.dtype == np.uint8 else means).astype(hr.dtype)


def _blocks(image: np.ndarray, scale: int) -> np.ndarray:
    height, width, *bands = image.shape
    return image.reshape(height // scale, scale, width // scale, scale, *bands)


def fill_holes(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Gives a missing pixel the nearest valid one's value, or a filter would smear the hole over its rim."""
    if valid.all() or not valid.any():
        return pixels
    rows, columns = ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True)
    return pixels[rows, columns]
