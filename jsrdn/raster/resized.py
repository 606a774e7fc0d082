"""An image at another resolution, read by window. A pixel's value does not depend on the window."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from jsrdn.raster.image import Image
from jsrdn.raster.resample import BICUBIC_REACH
from jsrdn.structures import Window

SOURCE_SIDE = 1024  # read at a time, however strong the reduction


@dataclass(frozen=True)
class ResizedImage(Image):
    """Covers the ground of `source`, through the antialiased bicubic kernel that also makes LR."""

    source: Image

    def prepare(self) -> Path:
        return self.source.prepare()

    def decode(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        pixels = np.empty((window.height, window.width, self.bands), self.layout.dtype)
        valid = np.empty(pixels.shape[:2], bool)
        for part in window.cut(math.ceil(SOURCE_SIDE * min(1, *zoom_between(self.source, self)))):
            pixels[part.slices_in(window)], valid[part.slices_in(window)] = self._resample(part)
        return pixels, valid

    def _resample(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        left, across, columns = _weights(window.x, window.width, self.source.width, self.width)
        top, down, rows = _weights(window.y, window.height, self.source.height, self.height)
        values, known = self.source.read_filled(Window(left, top, across.shape[1], down.shape[1]))
        for weights in (down, across):
            mixed = weights @ values.reshape(len(values), -1)
            values = mixed.reshape(-1, *values.shape[1:]).swapaxes(0, 1)
        valid = known[np.ix_(rows, columns)]
        return (values.round().clip(0, 255) if self.layout.eight_bit else values) * valid[..., None], valid


def resized(image: Image, zoom: tuple[float, float]) -> Image:
    """With about `zoom` times as many pixels across and down."""
    width, height = max(1, round(image.width * zoom[0])), max(1, round(image.height * zoom[1]))
    if (width, height) == (image.width, image.height):
        return image
    across, down = width / image.width, height / image.height
    return ResizedImage(
        image.path,
        width,
        height,
        image.layout,
        image.georeference and image.georeference.finer(across, down),
        image.gsd and image.gsd / math.sqrt(across * down),
        orientation=1,
        sequential=False,
        modified=image.modified,
        source=image,
    )


def zoom_between(first: Image, second: Image) -> tuple[float, float]:
    return second.width / first.width, second.height / first.height


def _weights(start: int, count: int, old: int, new: int) -> tuple[int, csr_array, np.ndarray]:
    """Along one axis: the first source pixel used, the new × source weights, and the nearest sources."""
    stretch = max(1, old / new)
    centres = (np.arange(start, start + count) + 0.5) * old / new
    reach = math.ceil(BICUBIC_REACH * stretch)
    taps = centres.astype(int)[:, None] + np.arange(-reach, reach + 1)
    weights = _keys(np.abs(taps + 0.5 - centres[:, None]) / stretch) * ((taps >= 0) & (taps < old))
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    taps = taps.clip(0, old - 1)
    first = int(taps.min())
    places = np.arange(count).repeat(taps.shape[1]), taps.ravel() - first
    return first, csr_array((weights.ravel(), places)), centres.astype(int) - first


def _keys(distance: np.ndarray) -> np.ndarray:
    """Cubic convolution with a = −0.5."""
    near = 1 + distance**2 * (1.5 * distance - 2.5)
    far = -0.5 * (distance - 1) * (distance - 2) ** 2
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))
