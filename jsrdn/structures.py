"""Types that the layers share. Images are RGB; boxes are x1, y1, x2, y2 in HR pixels."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor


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

    def intersection(self, other: "Window") -> "Window":
        x, y = max(self.x, other.x), max(self.y, other.y)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Window(x, y, max(0, right - x), max(0, bottom - y))

    def slices_in(self, outer: "Window") -> tuple[slice, slice]:
        """The rows and columns that this window takes in an array of `outer`."""
        return slice(self.y - outer.y, self.bottom - outer.y), slice(self.x - outer.x, self.right - outer.x)

    def holds_centres(self, boxes: np.ndarray) -> np.ndarray:
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        return ((centres >= (self.x, self.y)) & (centres < (self.right, self.bottom))).all(axis=1)

    def clip(self, boxes: np.ndarray) -> np.ndarray:
        return boxes.clip((self.x, self.y) * 2, (self.right, self.bottom) * 2)


def box_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)


@dataclass(frozen=True)
class Objects:
    """The labels of one image. A crowd box marks ground where neither a hit nor a miss counts."""

    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    crowd: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    @classmethod
    def of(cls, boxes: object, labels: object = 0, crowd: object = False) -> Self:
        array = np.array(boxes, np.float64).reshape(-1, 4)
        return cls(array, np.full(len(array), labels, np.int64), np.full(len(array), crowd, bool))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, keep: np.ndarray) -> Self:
        return type(self)(self.boxes[keep], self.labels[keep], self.crowd[keep])

    @property
    def count(self) -> int:
        """How many objects there are to find."""
        return int((~self.crowd).sum())

    def clipped(self, window: Window, min_visible: float = 0.0) -> Self:
        """The part of each box inside `window`, for boxes with more than that share of their area in it."""
        boxes = window.clip(self.boxes)
        needed = np.where(self.crowd, 0, min_visible) * box_areas(self.boxes)
        return replace(self, boxes=boxes)[box_areas(boxes) > needed]

    def shifted(self, x: float, y: float) -> Self:
        return replace(self, boxes=self.boxes + np.array([x, y, x, y]))


class Detections(NamedTuple):
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    def select(self, keep: np.ndarray) -> "Detections":
        return Detections(self.boxes[keep], self.scores[keep], self.labels[keep])


class SROutput(NamedTuple):
    """What every SR network returns: N×C×H×W, float32, nominally 0–1."""

    image: Tensor
    coarse: Tensor  # the generator's image, before any edge enhancement
    edges: Tensor | None = None


@dataclass(frozen=True)
class Sample:
    """An aligned pair of H×W×C uint8 arrays, with boxes in the frame of `hr`."""

    lr: np.ndarray
    hr: np.ndarray
    valid: np.ndarray  # H×W: False where HR is missing or padded
    objects: Objects


@dataclass(frozen=True)
class Tile:
    """A sample for scoring. Both windows are in the frame of the whole image; only `core` counts."""

    sample: Sample
    record: int
    window: Window
    core: Window


@dataclass(frozen=True)
class Prediction:
    """A model's answer for one sample, with images as H×W×C arrays."""

    image: np.ndarray  # uint8, as a user would save it
    edges: np.ndarray | None
    detections: Detections | None


def to_tensor(images: list[np.ndarray], device: torch.device | str = "cpu") -> Tensor:
    """H×W×C uint8 arrays as one N×C×H×W batch in 0–1, laid out channels-last."""
    return torch.from_numpy(np.stack(images)).to(device).permute(0, 3, 1, 2) / 255


def to_pixels(image: Tensor) -> np.ndarray:
    """A C×H×W image in 0–1, rounded to an H×W×C uint8 array."""
    return (image * 255).round().clamp(0, 255).byte().permute(1, 2, 0).contiguous().cpu().numpy()
