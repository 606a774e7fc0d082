"""The piece of ground that a study's pictures show, chosen without a look at any result."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from jsrdn.datasets.records import Record
from jsrdn.structures import Objects, Window, box_centres, longer_sides

SIDE = 288  # HR pixels
PROBES = 4  # places a side that are looked at in an image without boxes
ZOOMED = 4
PATCH = 48


@dataclass(frozen=True)
class Spot:
    index: int
    record: Record
    window: Window

    @property
    def objects(self) -> Objects:
        """Those with their centre in the window, in its pixels."""
        objects = self.record.objects
        own = objects[self.window.holds_centres(objects.boxes) & ~objects.crowd]
        return own.shifted(-self.window.x, -self.window.y)

    def local(self, boxes: np.ndarray, images: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The same for the wanted ones among the boxes of all images."""
        here = wanted & (images == self.index) & self.window.holds_centres(boxes)
        return boxes[here] - np.array(self.window[:2] * 2)


def _detail(pixels: np.ndarray, valid: np.ndarray) -> float:
    steps = np.abs(np.diff(pixels.astype(np.float32), axis=0)).mean(axis=2)
    return float(steps[valid[1:] & valid[:-1]].sum())


def busiest_spot(records: list[Record], grid: int) -> Spot:
    """The window with most objects, or without boxes the one with most detail, on multiples of `grid`."""
    candidates = []
    for index, record in enumerate(records):
        if len(boxes := record.objects.boxes[~record.objects.crowd]):
            centres = box_centres(boxes)
            near = KDTree(centres).query_ball_point(centres, SIDE / 2, p=np.inf, return_length=True)
            candidates.append((near.max(), index, centres[near.argmax()]))
    if not candidates:
        for index, record in enumerate(records):
            for probe in record.bounds.probes(PROBES, SIDE):
                centre = np.add(probe[:2], np.divide(probe[2:], 2))
                candidates.append((_detail(*record.read(probe, 1)[:2]), index, centre))
    _, index, centre = max(candidates, key=lambda candidate: candidate[0])
    bounds = records[index].bounds
    start = np.array(bounds[:2])
    room = np.maximum(np.array(bounds[2:]) - SIDE, 0)
    corner = np.clip(centre - SIDE / 2, start, start + room) // grid * grid
    size = np.ceil(np.minimum(bounds[2:], SIDE) / grid) * grid
    corner += grid * (centre >= corner + size)  # rounding down may have left the object out
    return Spot(index, records[index], Window(*map(int, (*corner, *size))))


def zoom_areas(spot: Spot, hr: np.ndarray, valid: np.ndarray) -> list[tuple[slice, slice]]:
    """Around objects from the small to the large. Of each size, the one with most contrast in HR.

    Without objects, the patches with most detail.
    """
    if not len(spot.objects):
        whole = Window(0, 0, spot.window.width, spot.window.height)
        patches = [patch.slices_in(whole) for patch in whole.probes(SIDE // PATCH, PATCH)]
        return sorted(patches, key=lambda area: -_detail(hr[area], valid[area]))[:ZOOMED]
    boxes, frame = spot.objects.boxes, np.array(spot.window[2:])
    sides = longer_sides(boxes)

    def around(number: int, times: float) -> tuple[slice, slice]:
        side = int(min(times * sides[number] + 1, *frame))
        x, y = np.clip((boxes[number, :2] + boxes[number, 2:] - side) / 2, 0, frame - side).astype(int)
        return slice(y, y + side), slice(x, x + side)

    groups = np.array_split(np.argsort(sides, kind="stable"), min(ZOOMED, len(boxes)))
    return [around(max(group, key=lambda number: hr[around(number, 0.5)].std()), 1.8) for group in groups]
