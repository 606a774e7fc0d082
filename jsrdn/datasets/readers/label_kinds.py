"""Which labels say how their object is turned, and which mark only a centre. Few formats tell."""

from dataclasses import replace

import numpy as np

from jsrdn.datasets.records import Record, SplitData
from jsrdn.rectangles import angles_between, rectangles_of
from jsrdn.structures import Objects

LEVEL = np.radians(3.5)  # a box that was drawn north-up leans this much on a UTM grid
NEARLY_ALL = 0.98
SQUAT = 1.5  # length over width: a level rectangle that is no longer may hold a diagonal object
SQUARE = 0.02  # the sides differ by less than this share


def with_label_kinds(data: SplitData) -> SplitData:
    """Many tools save an upright box as four corners, and a point as a square."""
    every = Objects.joined(record.objects for record in data.records)
    all_level = _level(every).sum() >= NEARLY_ALL * every.oriented.sum()

    def without_false_corners(record: Record) -> Record:
        objects = record.objects
        lengths, widths = rectangles_of(objects.corners)[:, 2:4].T
        upright = _level(objects) & (all_level | (lengths < SQUAT * widths))
        corners = np.where(upright[:, None, None], np.nan, objects.corners)
        return replace(record, objects=replace(objects, corners=corners))

    data = data.mapped(without_false_corners)
    upright = sum(int((~(r.objects.oriented | r.objects.crowd)).sum()) for r in data.records)
    if 2 * sum(int(_squares(record).sum()) for record in data.records) <= upright:
        return data
    return data.mapped(
        lambda record: replace(record, objects=replace(record.objects, point=_squares(record)))
    )


def _level(objects: Objects) -> np.ndarray:
    return angles_between(2 * rectangles_of(objects.corners)[:, 4], np.zeros(1)) < 2 * LEVEL


def _squares(record: Record) -> np.ndarray:
    """On the ground, which in degrees is not in pixels."""
    objects = record.objects
    if not objects:
        return objects.point
    across, down = ((objects.boxes[:, 2:] - objects.boxes[:, :2]) * (record.image.pixel_sides or 1)).T
    return objects.point | (np.isclose(across, down, SQUARE) & ~(objects.oriented | objects.crowd))
