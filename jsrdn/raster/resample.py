"""Resizing pixel arrays, and filling their holes."""

import numpy as np
from PIL import Image

BICUBIC_REACH = 2  # pixels of the coarser image


def resize(
    pixels: np.ndarray,
    size: tuple[int, int],
    box: tuple[float, float, float, float] | None = None,
    kernel: Image.Resampling = Image.Resampling.BICUBIC,
) -> np.ndarray:
    """Antialiased resizing to a height and width, of all `pixels` or of the x1, y1, x2, y2 `box`."""
    # In floats, since Pillow would round 8 bits after each of its two passes.
    bands = (Image.fromarray(band.astype(np.float32)) for band in pixels.transpose(2, 0, 1))
    values = np.dstack([np.asarray(band.resize(size[::-1], kernel, box)) for band in bands])
    return values.round().clip(0, 255).astype(np.uint8) if pixels.dtype == np.uint8 else values


def reduce(hr: np.ndarray, scale: int) -> np.ndarray:
    """Makes LR from HR whose sides are multiples of `scale`."""
    return resize(hr, (hr.shape[0] // scale, hr.shape[1] // scale))


def reduce_mask(valid: np.ndarray, scale: int) -> np.ndarray:
    """The LR pixels that lie wholly on valid ones."""
    return _blocks(valid, scale).min(axis=(1, 3))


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
    # A key holds a pixel's city-block distance from a valid one and, in its lower digits, that one's index.
    keys = np.where(valid, np.arange(valid.size).reshape(valid.shape), valid.size * sum(valid.shape))
    for lines in (keys, keys[:, ::-1], keys.T, keys.T[:, ::-1]):
        steps = valid.size * np.arange(lines.shape[1])
        lines -= steps
        np.minimum.accumulate(lines, axis=1, out=lines)
        lines += steps
    return pixels.reshape(valid.size, *pixels.shape[2:]).take(keys % valid.size, axis=0)


def enlarge_linearly(pixels: np.ndarray, scale: int) -> np.ndarray:
    """Unlike bicubic enlargement, this does not ring beside a glint."""
    return resize(pixels, (len(pixels) * scale, pixels.shape[1] * scale), kernel=Image.Resampling.BILINEAR)
