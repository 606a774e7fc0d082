"""What every reader yields, so that nothing after it knows the layout."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jsrdn.datasets.transforms.alignment import AlignedImage, Correction
from jsrdn.errors import UserError
from jsrdn.raster.image import Image
from jsrdn.raster.resample import fill_holes, reduce, repeat_pixels
from jsrdn.structures import RGB, Bands, Objects, Sample, Window

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Record:
    """An image with its labels, or a part of one. Boxes and `region` are in the pixels of the whole image."""

    image: Image
    objects: Objects
    image_id: int | str
    scene: str  # records of one scene may show the same ground
    lr: Image | None = None
    gsd: float | None = None  # metres a pixel
    usual_gsd: float | None = None  # that of the layout, for when nothing else says it
    origin: tuple[int, int] | None = None  # where the image lies in its scene, if that is known
    region: Window | None = None  # the part that belongs to this split; None for all of it
    bands: Bands = RGB
    real_hr: bool = True  # or `image` is an enlargement, which SR can neither learn from nor be scored on
    original: Image | None = None  # the file as it is, if `data.resample` has resized it
    label_file: Path | None = None
    source: str | None = None  # its name in `data.sources`
    negatives: tuple[tuple[float, float], ...] = ()  # x, y of things that look like objects and are none

    @property
    def bounds(self) -> Window:
        return self.region or self.image.bounds

    def prepare(self, scale: int) -> None:
        """Checks the pair and makes its windows cheap to read."""
        self.image.prepare()
        if self.lr is None or scale == 1:
            return
        self.lr.prepare()
        if isinstance(self.image, AlignedImage) and self.image.scale != scale:
            raise UserError(
                f"{self.image.path} and {self.lr.path} have a scale of {self.image.scale}, but the "
                f"model's is {scale}. Train with model.sr.scale={self.image.scale}, or resample HR."
            )
        hr_size, lr_size = (self.image.width, self.image.height), (self.lr.width, self.lr.height)
        if any(abs(hr - lr * scale) >= scale for hr, lr in zip(hr_size, lr_size, strict=True)):
            raise UserError(
                f"{self.lr.path} is {lr_size[0]}×{lr_size[1]} and {self.image.path} is "
                f"{hr_size[0]}×{hr_size[1]}, but the model's scale is {scale}. "
                "Remake the LR image, or remove the LR folder."
            )

    def read(self, window: Window, scale: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """HR, its valid mask, and the stored LR if there is one, for a window on the LR grid.

        Missing pixels, and those beyond the record's bounds, repeat the nearest valid one. At scale 1, HR is
        the input.
        """
        hr, valid = self._read_filled(self.image, window, self.bounds)
        if self.lr is None or scale == 1:
            return hr, valid, None
        lr_bounds = self.bounds.reduced(scale).intersection(self.lr.bounds)
        lr, lr_valid = self._read_filled(self.lr, window.reduced(scale), lr_bounds)
        return hr, valid & repeat_pixels(lr_valid, scale), lr

    def _read_filled(self, image: Image, window: Window, bounds: Window) -> tuple[np.ndarray, np.ndarray]:
        inside = window.intersection(bounds)
        if not (inside.width and inside.height):
            blank = np.zeros((window.height, window.width, image.bands), image.layout.dtype)
            return self.bands.scaled(blank), np.zeros(blank.shape[:2], bool)
        stored, valid = image.read(inside)
        pixels = self.bands.scaled(fill_holes(stored, valid))
        if inside == window:
            return pixels, valid
        rows = (inside.y - window.y, window.bottom - inside.bottom)
        columns = (inside.x - window.x, window.right - inside.right)
        return np.pad(pixels, (rows, columns, (0, 0)), mode="edge"), np.pad(valid, (rows, columns))


def subsample(records: list[Record], limit: int) -> list[Record]:
    """At most that many, at even steps."""
    return records[:: max(1, -(-len(records) // limit))]


def make_sample(
    hr: np.ndarray, valid: np.ndarray, lr: np.ndarray | None, objects: Objects, scale: int
) -> Sample:
    return Sample(reduce(hr, scale) if lr is None else lr, hr, valid, objects)


class Pairing(NamedTuple):
    """What was found between two files. Without a correction they did not match, and are left out."""

    hr: str
    lr: str
    scale: int
    correction: Correction | None


@dataclass(frozen=True)
class SplitData:
    """A record's labels index `classes`. Data without boxes has none."""

    root: Path
    layout: str
    classes: list[str]
    splits: dict[str, list[Record]]
    # For each split, the data set's own id of each class, where that is not the class's index.
    category_ids: dict[str, dict[int, int]] = field(default_factory=dict)
    bands: Bands = RGB
    pairings: list[Pairing] = field(default_factory=list)

    def split(self, name: str, with_boxes: bool = False) -> list[Record]:
        if not self.splits.get(name):
            raise UserError(
                f"{self.root} has no '{name}' split. Add one, or use one of: {', '.join(self.splits)}."
            )
        if with_boxes and not any(record.objects.count for record in self.splits[name]):
            raise UserError(
                f"The {name} split of {self.root} has no boxes. Add its labels: see data/README.md."
            )
        return self.splits[name]

    def category_id(self, split: str, label: int) -> int:
        return self.category_ids.get(split, {}).get(label, label)

    @property
    def records(self) -> list[Record]:
        return [record for records in self.splits.values() for record in records]

    @property
    def boxes(self) -> np.ndarray:
        return np.vstack([record.objects.boxes for record in self.records])

    @property
    def gsd(self) -> float | None:
        """The median metres a pixel of the training images that state it."""
        known = [record.gsd for record in self.split("train") if record.gsd]
        return float(np.median(known)) if known else None

    def with_gsd(self, fallback: float | None) -> "SplitData":
        """Gives each record the resolution of its georeferencing, else of its labels, else `fallback`."""

        def with_own(record: Record) -> Record:
            # A pair's two files share units, which one resolution cannot correct.
            image = record.image if record.lr else record.image.with_gsd(record.gsd or fallback)
            return replace(record, image=image, gsd=image.gsd or record.gsd or fallback or record.usual_gsd)

        return self.mapped(with_own)

    def mapped(self, change: Callable[[Record], Record]) -> "SplitData":
        return replace(self, splits={name: list(map(change, part)) for name, part in self.splits.items()})

    def with_bands(self, bands: Bands) -> "SplitData":
        """Every record then reads its values on that scale."""
        return replace(self.mapped(lambda record: replace(record, bands=bands)), bands=bands)
