"""Types that the layers share. Boxes are x1, y1, x2, y2 in pixels.

Pixels are H×W×C arrays: uint8 where the data is 8-bit, and otherwise float32, scaled to about 0–1.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from jsrdn.rectangles import box_corners


def round_up(value: int, grid: int) -> int:
    return -(-value // grid) * grid


class Window(NamedTuple):
    """A rectangle of whole pixels."""

    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def corners(self) -> tuple[int, int, int, int]:
        return self.x, self.y, self.right, self.bottom

    def intersection(self, other: "Window") -> "Window":
        x, y = max(self.x, other.x), max(self.y, other.y)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Window(x, y, max(0, right - x), max(0, bottom - y))

    def slices_in(self, outer: "Window") -> tuple[slice, slice]:
        """The rows and columns that this window takes in an array of `outer`."""
        return slice(self.y - outer.y, self.bottom - outer.y), slice(self.x - outer.x, self.right - outer.x)

    def shifted(self, x: int, y: int) -> "Window":
        return self._replace(x=self.x + x, y=self.y + y)

    def grown(self, margin: int) -> "Window":
        return Window(self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin)

    def cut(self, size: int) -> list["Window"]:
        """Squares of `size` that partition this window row by row, smaller at its far edges."""
        return [
            Window(x, y, size, size).intersection(self)
            for y in range(self.y, self.bottom, size)
            for x in range(self.x, self.right, size)
        ]

    def enlarged(self, scale: int) -> "Window":
        return Window(*(value * scale for value in self))

    def reduced(self, scale: int) -> "Window":
        """The coarser pixels that cover this window."""
        x, y = self.x // scale, self.y // scale
        return Window(x, y, -(-self.right // scale) - x, -(-self.bottom // scale) - y)

    def probes(self, count: int, size: int) -> list["Window"]:
        """Up to `count`² equal windows of up to `size` a side, spread evenly. They tile a small window."""
        spans = []
        for start, length in ((self.y, self.height), (self.x, self.width)):
            cells = max(1, min(count, -(-length // size)))
            side = min(size, length // cells)
            spans.append([(start + ((2 * i + 1) * length // cells - side) // 2, side) for i in range(cells)])
        return [Window(x, y, width, height) for y, height in spans[0] for x, width in spans[1]]

    def holds_centres(self, boxes: np.ndarray) -> np.ndarray:
        x, y = box_centres(boxes).T
        return (self.x <= x) & (x < self.right) & (self.y <= y) & (y < self.bottom)

    def clip(self, boxes: np.ndarray) -> np.ndarray:
        return boxes.clip((self.x, self.y) * 2, (self.right, self.bottom) * 2)


def box_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)


def box_centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def xywh(box: np.ndarray) -> list[float]:
    x1, y1, x2, y2 = box.tolist()
    return [x1, y1, x2 - x1, y2 - y1]


def as_float(pixels: np.ndarray) -> np.ndarray:
    """Pixels as float32 in 0–1."""
    return pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels


def as_uint8(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.dtype == np.uint8 else (255 * pixels).round().clip(0, 255).astype(np.uint8)


def any_band(pixels: np.ndarray) -> np.ndarray:
    """`pixels.any(axis=2)`, which numpy takes many times as long for."""
    return reduce(np.logical_or, np.moveaxis(pixels, 2, 0), np.zeros(pixels.shape[:2], bool))


def longer_sides(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).max(axis=1)


@dataclass(frozen=True)
class Bands:
    """What an image's bands mean. The default is 8-bit RGB."""

    value_range: tuple[tuple[float, float], ...] = ((0, 255),) * 3  # the stored values that become 0 and 1
    rgb: tuple[int, ...] = (0, 1, 2)  # the bands that stand for red, green and blue

    def __len__(self) -> int:
        return len(self.value_range)

    @property
    def eight_bit(self) -> bool:
        return all(limits == (0, 255) for limits in self.value_range)

    @property
    def peak(self) -> float:
        return float(np.abs(self.value_range).max())

    def as_eight_bit(self) -> "Bands":
        return replace(self, value_range=((0, 255),) * len(self))

    def scaled(self, stored: np.ndarray) -> np.ndarray:
        """From a file's values to pixels. What lies beyond the range is kept."""
        if self.eight_bit and stored.dtype == np.uint8:
            return stored
        low, high = np.array(self.value_range, np.float32).T
        row = np.zeros(stored.shape[-2:], np.float32)  # numpy is slow to repeat three values along a row
        return (stored - (low + row)) / (high - low + row)

    def stored(self, pixels: np.ndarray) -> np.ndarray:
        low, high = np.array(self.value_range, np.float64).T
        return pixels.astype(np.float64) if pixels.dtype == np.uint8 else low + pixels * (high - low)

    def picture(self, pixels: np.ndarray) -> np.ndarray:
        """8-bit RGB to look at. Deeper data is mostly linear in light, and the root brightens it."""
        colours = np.ascontiguousarray(pixels[..., self.rgb])
        return (
            colours
            if colours.dtype == np.uint8
            else np.round(255 * np.sqrt(colours.clip(0, 1))).astype(np.uint8)
        )


RGB = Bands()


@dataclass(frozen=True)
class Objects:
    """The labels of one image. A crowd box marks ground where neither a hit nor a miss counts."""

    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    crowd: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    long: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))  # lorries and buses
    # N×4×2, around each object and never clipped. NaN where a label has only its upright box.
    corners: np.ndarray = field(default_factory=lambda: np.zeros((0, 4, 2)))
    # Only the centre was marked, and the box is a square of about the object's length.
    point: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    @classmethod
    def of(
        cls,
        boxes: object,
        labels: object = 0,
        crowd: object = False,
        long: object = False,
        corners: object = np.nan,
        point: object = False,
    ) -> Self:
        array = np.array(boxes, np.float64).reshape(-1, 4)
        crowds, longs, points = (np.full(len(array), flag, bool) for flag in (crowd, long, point))
        outlines = np.full((len(array), 4, 2), corners if len(array) else np.nan, np.float64)
        return cls(array, np.full(len(array), labels, np.int64), crowds, longs, outlines, points)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in (cls(), *parts)), strict=True)))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, keep: np.ndarray) -> Self:
        return type(self)(*(values[keep] for values in vars(self).values()))

    @property
    def oriented(self) -> np.ndarray:
        """Which of them have corners."""
        return np.isfinite(self.corners).all(axis=(1, 2))

    @property
    def outlines(self) -> np.ndarray:
        """The corners, or else those of the upright box."""
        return np.where(self.oriented[:, None, None], self.corners, box_corners(self.boxes))

    @property
    def count(self) -> int:
        """How many objects there are to find."""
        return int((~self.crowd).sum())

    def clipped(self, window: Window, min_visible: float = 0.0) -> Self:
        """The part of each box inside `window`, for boxes with more than that share of their area in it."""
        boxes = window.clip(self.boxes)
        needed = np.where(self.crowd, 0, min_visible) * box_areas(self.boxes)
        return replace(self, boxes=boxes)[box_areas(boxes) > needed]

    def grown(self, across: float, down: float) -> Self:
        """With that margin on every side. Turned rectangles get it along their own sides."""
        margin = np.array([across, down])
        points = self.corners / np.abs(margin)
        # A corner moves away from both of its neighbours.
        edges = np.array([points - np.roll(points, step, axis=1) for step in (1, -1)])
        outward = (edges / np.linalg.norm(edges, axis=3, keepdims=True).clip(1e-9)).sum(axis=0)
        boxes = self.boxes + np.hstack([-margin, margin])
        return replace(self, boxes=boxes, corners=self.corners + outward * margin)

    def shifted(self, x: float, y: float) -> Self:
        return replace(
            self, boxes=self.boxes + np.array([x, y, x, y]), corners=self.corners + np.array([x, y])
        )

    def scaled(self, across: float, down: float) -> Self:
        zoom = np.array([across, down])
        return replace(self, boxes=self.boxes * np.tile(zoom, 2), corners=self.corners * zoom)


class Detections(NamedTuple):
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    corners: np.ndarray | None = None  # N×4×2 from an oriented detector, never clipped

    @staticmethod
    def of(
        boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, corners: np.ndarray | None = None
    ) -> "Detections":
        """From a network's outputs. In float32, a large scene's coordinates would be rounded."""
        turned = None if corners is None else corners.astype(float)
        return Detections(boxes.astype(float), scores.astype(float), labels, turned)

    @staticmethod
    def joined(parts: Iterable["Detections"]) -> "Detections":
        every = [Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.int64)), *parts]
        boxes, scores, labels = map(np.concatenate, zip(*(part[:3] for part in every), strict=True))
        oriented = any(part.corners is not None for part in every)
        corners = np.concatenate([part.outlines for part in every]) if oriented else None
        return Detections(boxes, scores, labels, corners)

    @property
    def outlines(self) -> np.ndarray:
        """The corners, or else those of the upright boxes."""
        return box_corners(self.boxes) if self.corners is None else self.corners

    def select(self, keep: np.ndarray | slice) -> "Detections":
        corners = None if self.corners is None else self.corners[keep]
        return Detections(self.boxes[keep], self.scores[keep], self.labels[keep], corners)

    def moved(self, zoom: ArrayLike = 1, shift: ArrayLike = 0) -> "Detections":
        """Scaled and then shifted, each by one number or by one across and one down."""
        boxes = (self.boxes.reshape(-1, 2, 2) * zoom + shift).reshape(-1, 4)
        corners = None if self.corners is None else self.corners * zoom + shift
        return self._replace(boxes=boxes, corners=corners)

    def clipped(self, window: Window) -> "Detections":
        boxes = window.clip(self.boxes)
        return self._replace(boxes=boxes).select(box_areas(boxes) > 0)


@dataclass(frozen=True)
class Sample:
    """An aligned pair of pixel arrays, with boxes in the frame of `hr`."""

    lr: np.ndarray
    hr: np.ndarray
    valid: np.ndarray  # H×W: False where HR is missing or padded
    objects: Objects
    direct: np.ndarray | None = None  # what the detector trains on in the place of the SR image
    real_hr: bool = True  # or `hr` is an enlargement, which SR must not learn from
    labelled: bool = True  # or its objects are unknown, and the detector must not learn from it
    detector_side: int | None = None  # the SR image is resized to this for the detector


@dataclass(frozen=True)
class Prediction:
    """A model's answer for one sample, with images as H×W×C arrays."""

    image: np.ndarray  # in the input's type, as a user would save it
    edges: np.ndarray | None
    detections: Detections | None
