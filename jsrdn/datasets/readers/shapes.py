"""Labelled shapes as files give them, and the objects that they make in an image."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import shapely

from jsrdn.errors import UserError
from jsrdn.raster.image import Image
from jsrdn.structures import Objects, box_areas

DEFAULT_CLASS = "vehicle"
NO_CORNERS = np.full((4, 2), np.nan)


class Shape(NamedTuple):
    points: np.ndarray  # K×2 pixels: two opposite corners of an upright box, or a polygon's vertices
    name: str | None
    place: str  # for messages
    crowd: bool = False
    point: bool = False  # only its centre was marked
    upright: bool = False  # its corners say nothing of how the object is turned

    @property
    def box(self) -> np.ndarray:
        return np.hstack([self.points.min(axis=0), self.points.max(axis=0)])

    @property
    def corners(self) -> np.ndarray:
        closed = len(self.points) == 5 and np.array_equal(self.points[0], self.points[4])
        if self.upright or not (closed or len(self.points) == 4):
            return NO_CORNERS
        # Some tools list them row by row, which would cross two sides.
        orders = (self.points[order] for order in ([0, 1, 2, 3], [0, 1, 3, 2], [0, 2, 1, 3]))
        return next(
            (points for points in orders if shapely.is_simple(shapely.linearrings(points))), NO_CORNERS
        )


class LabelFile(NamedTuple):
    """The labels of one image, with what they say of it."""

    shapes: list[Shape]
    image_name: str | None = None
    size: tuple[float, ...] = ()  # width and height
    gsd: float | None = None
    subset: str = ""


def class_name(text: object) -> str:
    """macOS spells an accented letter as two characters, and others as one."""
    return normalize("NFC", str(text))


def numbers(texts: Iterable[Any], place: str) -> np.ndarray:
    try:
        values = np.array([float(text) for text in texts])
    except (TypeError, ValueError, OverflowError):
        values = np.array([np.nan])
    if not np.isfinite(values).all():
        raise UserError(
            f"{place} lacks a coordinate, or has one that is no number. Write it with a decimal point."
        )
    return values


def turned(box: Sequence[float] | np.ndarray, degrees: float) -> np.ndarray:
    """The points of an x1, y1, x2, y2 box that is turned clockwise about its centre."""
    x1, y1, x2, y2 = box
    if not degrees:
        return np.array([[x1, y1], [x2, y2]], float)
    corners, centre = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]]), np.array([x1 + x2, y1 + y2]) / 2
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return centre + (corners - centre) @ np.array([[cos, sin], [-sin, cos]])


def classes_of(shapes: Sequence[Shape], order: Sequence[str] = ()) -> list[str]:
    """A feature that was added in QGIS often has an empty label, which one class leaves in no doubt."""
    used = {shape.name for shape in shapes if shape.name}
    classes = [name for name in dict.fromkeys([*order, *sorted(used)]) if name in used] or [DEFAULT_CLASS]
    if len(classes) > 1 and (bare := next((shape for shape in shapes if not shape.name), None)):
        raise UserError(f"{bare.place} has no class, and could be any of {', '.join(classes)}. Fill it in.")
    return classes


def objects_of(shapes: Sequence[Shape], classes: list[str], image: Image) -> Objects:
    """Clipped to the image."""
    labels = [classes.index(shape.name or classes[0]) for shape in shapes]
    crowd, corners = [shape.crowd for shape in shapes], [shape.corners for shape in shapes]
    points = [shape.point for shape in shapes]
    objects = Objects.of([shape.box for shape in shapes], labels, crowd, corners=corners, point=points)
    for index in np.flatnonzero(box_areas(image.bounds.clip(objects.boxes)) <= 0).tolist():
        raise UserError(
            f"{shapes[index].place}: the box is empty or outside the image. Correct or remove it."
        )
    return objects.clipped(image.bounds)


def open_labelled(path: Path, size: Sequence[float | None], labels: Path) -> Image:
    """`size` is the width and height that the labels state, which shows if they heed an EXIF turn."""
    image = Image.open(path)
    if not (size and all(size)):
        return image
    for view in (image, image.as_stored()):
        if (view.width, view.height) == tuple(size):
            return view
    raise UserError(
        f"{path} is {image.width}×{image.height}, but {labels} says {size[0]:g}×{size[1]:g}, so its "
        "boxes would be misplaced. Use the image that was labelled."
    )
