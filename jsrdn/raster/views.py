"""Images that are computed from another as they are read. A pixel's value does not depend on the window."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from rasterio import Affine

from jsrdn.raster.image import Image
from jsrdn.raster.orientation import ORIENTATIONS
from jsrdn.raster.resample import BICUBIC_REACH, resize
from jsrdn.rectangles import boxes_around
from jsrdn.structures import Detections, Window, any_band

SOURCE_SIDE = 1024  # read at a time, however strong the reduction


@dataclass(frozen=True)
class ImageView(Image):
    """A subclass implements `decode`."""

    source: Image

    @classmethod
    def of(cls, source: Image, **changes: Any) -> Self:
        """A view with the properties of `source`, except for `changes`."""
        same: Any = {name: getattr(source, name) for name in Image.__dataclass_fields__}
        return cls(**same | {"orientation": 1, "sequential": False, "source": source} | changes)

    def prepare(self) -> Path:
        return self.source.prepare()


@dataclass(frozen=True)
class CroppedImage(ImageView):
    area: Window

    def decode(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        rows = np.arange(window.y, window.bottom).clip(max=self.area.height - 1)
        columns = np.arange(window.x, window.right).clip(max=self.area.width - 1)
        x, y, right, bottom = map(int, (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))
        pixels, valid = self.source.read(Window(self.area.x + x, self.area.y + y, right - x, bottom - y))
        padding = (0, window.height - len(valid)), (0, window.width - valid.shape[1])
        return np.pad(pixels, (*padding, (0, 0)), "edge"), np.pad(valid, padding, "edge")


def cropped(image: Image, area: Window, width: int, height: int) -> Image:
    """`area` of the image, with its last column and row repeated up to that width and height."""
    if area == image.bounds == (0, 0, width, height):
        return image
    place = image.georeference
    moved = place and replace(place, transform=place.transform @ Affine.translation(area.x, area.y))
    return CroppedImage.of(image, width=width, height=height, georeference=moved, area=area)


@dataclass(frozen=True)
class TurnedImage(ImageView):
    turn: Affine  # from its pixels to the source's

    def to_source(self, found: Detections) -> Detections:
        corners = np.stack(self.turn @ tuple(found.outlines.transpose(2, 0, 1)), axis=2)
        return found._replace(boxes=boxes_around(corners), corners=None if found.corners is None else corners)

    def _read_stored(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        return self.source.read(window)


def reoriented(image: Image, orientation: int) -> TurnedImage:
    """Flipped and turned as by that EXIF orientation."""
    transpose, mirror_x, mirror_y = ORIENTATIONS[orientation]
    width, height = (image.height, image.width) if transpose else (image.width, image.height)
    turn = Affine(1 - 2 * mirror_x, 0, width * mirror_x, 0, 1 - 2 * mirror_y, height * mirror_y)
    turn = Affine.permutation() @ turn if transpose else turn
    place = image.georeference and replace(image.georeference, transform=image.georeference.transform @ turn)
    return TurnedImage.of(
        image, width=width, height=height, georeference=place, orientation=orientation, turn=turn
    )


class WithoutBlack(ImageView):
    """Its pure black pixels are missing."""

    def decode(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        pixels, valid = self.source.read(window)
        return pixels, valid & any_band(pixels)


class ResizedImage(ImageView):
    def decode(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        pixels = np.empty((window.height, window.width, self.bands), self.layout.dtype)
        valid = np.empty(pixels.shape[:2], bool)
        for part in window.cut(math.ceil(SOURCE_SIDE * min(1, *zoom_between(self.source, self)))):
            pixels[part.slices_in(window)], valid[part.slices_in(window)] = self._resample(part)
        return pixels, valid

    def _resample(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        old, new = np.array(self.source.bounds[2:] * 2), np.array(self.bounds[2:] * 2)
        box = window.corners * old / new
        left, top, right, bottom = map(int, box)
        reach = math.ceil(BICUBIC_REACH * max(1, *old / new)) + 1
        needed = Window(left, top, right - left, bottom - top).grown(reach).intersection(self.source.bounds)
        values, known = self.source.read_filled(needed)
        x1, y1, x2, y2 = box - needed[:2] * 2
        # A pixel is valid if the source's is at its centre.
        rows = (2 * np.arange(window.y, window.bottom) + 1) * old[1] // (2 * new[1]) - needed.y
        columns = (2 * np.arange(window.x, window.right) + 1) * old[0] // (2 * new[0]) - needed.x
        valid = known[rows][:, columns]
        pixels = resize(values, valid.shape, (x1, y1, x2, y2))
        return pixels if valid.all() else pixels * valid[..., None], valid


def resized(image: Image, zoom: tuple[float, float]) -> Image:
    """The same ground with about `zoom` times as many pixels across and down."""
    width, height = max(1, round(image.width * zoom[0])), max(1, round(image.height * zoom[1]))
    if (width, height) == (image.width, image.height):
        return image
    across, down = width / image.width, height / image.height
    place = image.georeference and image.georeference.finer(across, down)
    gsd = image.gsd and image.gsd / math.sqrt(across * down)
    return ResizedImage.of(image, width=width, height=height, georeference=place, gsd=gsd)


def zoom_between(first: Image, second: Image) -> tuple[float, float]:
    return second.width / first.width, second.height / first.height
