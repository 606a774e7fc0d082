"""Training samples."""

import math
from dataclasses import replace

import numpy as np
from torch.utils.data import Dataset

from jsrdn.config.schema import DataSettings
from jsrdn.datasets.inputs import evened
from jsrdn.datasets.records import Record, make_sample
from jsrdn.datasets.transforms.augment import Degradation, PairedAugmentation
from jsrdn.datasets.transforms.corruption import corrupted
from jsrdn.raster.resample import resize
from jsrdn.structures import Sample, Window, as_uint8

MIN_VALID = 0.25  # of a crop without objects, or another place is tried
TRIES = 20
DIRECT_REACH = 0.75  # a direct view is at most this share of the scale coarser than HR


class RandomCrops(Dataset[Sample]):
    """Crop number `index` is a pure function of the seed and the index, so resuming needs no state."""

    def __init__(
        self, records: list[Record], settings: DataSettings, scale: int, seed: int, length: int
    ) -> None:
        self.records, self.settings, self.scale, self.seed, self.length = (
            records,
            settings,
            scale,
            seed,
            length,
        )
        self.metainfo: dict[str, object] = {}  # MMEngine's loops ask for it
        self.augment = PairedAugmentation(settings.augment, settings.min_visible)
        self.degrade = Degradation(settings.degrade)
        self._grid = math.lcm(scale, settings.crop_scale or 1)
        self._object_totals = np.cumsum([record.objects.count for record in records])
        self._pixel_totals = np.cumsum([record.bounds.width * record.bounds.height for record in records])
        self._evens = settings.values_for(has_boxes=bool(self._object_totals[-1])) == "evened"
        self._evened: dict[int, Record] = {}  # measured when first drawn, so that a large set starts at once
        for record in records:
            record.prepare(scale)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([self.seed, index])
        surround = self.settings.surround * self._grid
        for _ in range(TRIES):
            record, crop = self._choose(rng)
            window = crop.grown(surround)
            inside = window.intersection(record.bounds)
            objects = record.objects.clipped(inside, self.settings.min_visible).shifted(-window.x, -window.y)
            hr, valid, lr = record.read(window, self.scale)
            if objects.count or valid.sum() >= MIN_VALID * inside.width * inside.height:
                break
        if self._evens:
            hr, lr = as_uint8(hr), None if lr is None else as_uint8(lr)
        hr, valid, lr, objects = self.augment(hr, valid, lr, objects, rng)
        if surround:
            hr, valid = (whole[crop.slices_in(window)] for whole in (hr, valid))
            lr = None if lr is None else lr[crop.reduced(self.scale).slices_in(window.reduced(self.scale))]
            middle = crop._replace(x=surround, y=surround)
            objects = objects.clipped(middle, self.settings.min_visible).shifted(-surround, -surround)
        sample = make_sample(hr, valid, lr, objects, self.scale)
        sample = replace(sample, lr=self.degrade(sample.lr, rng))
        if self.settings.direct and rng.random() < self.settings.direct:
            sample = replace(sample, direct=self._direct_view(hr, rng))
        return corrupted(sample, self.settings.corruption, rng) if self.settings.corruption else sample

    def _direct_view(self, hr: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What the detector gets from a scene that is too fine to need SR: the scene, resized to HR."""
        # Half of them are HR itself.
        side = round(len(hr) / max(1, DIRECT_REACH * self.scale) ** max(0, rng.uniform(-1, 1)))
        return resize(self.degrade(resize(hr, (side, side)), rng), (len(hr), len(hr)))

    def _record(self, index: int) -> Record:
        if self._evens and index not in self._evened:
            # At the crops' scale, so that the rows of a study see the same pixels whatever their own.
            record = self.records[index] if self.scale > 1 else replace(self.records[index], lr=None)
            self._evened[index] = evened(record, self.scale if record.lr else self._grid)
        return self._evened.get(index, self.records[index])

    def _choose(self, rng: np.random.Generator) -> tuple[Record, Window]:
        """Most overhead ground is empty, so a share of the crops is placed over an object."""
        grid = self._grid
        side = self.settings.crop * grid
        on_object = self._object_totals[-1] > 0 and rng.random() < self.settings.on_object
        totals = self._object_totals if on_object else self._pixel_totals
        record = self._record(int(np.searchsorted(totals, rng.integers(totals[-1]), side="right")))
        bounds = record.bounds
        if on_object:
            box = rng.choice(record.objects.boxes[~record.objects.crowd])
            point = (box[:2] + box[2:]) / 2
        else:
            point = rng.uniform((bounds.x, bounds.y), (bounds.right, bounds.bottom))
        # The corner is chosen on the LR grid, so that a stored pair stays aligned.
        first = np.array([bounds.x, bounds.y]) // grid
        last = np.maximum(first, (np.array([bounds.right, bounds.bottom]) - side) // grid)
        x, y = np.clip(np.round((point - side * rng.uniform(0.1, 0.9, 2)) / grid), first, last) * grid
        return record, Window(int(x), int(y), side, side)


def plain_crops(records: list[Record], settings: DataSettings, scale: int, count: int) -> list[Sample]:
    """The same few crops in every run, as the images have them."""
    plain = settings.model_copy(update={"augment": [], "degrade": [], "corruption": None})
    crops = RandomCrops(records, plain, scale, seed=0, length=count)
    return [crops[index] for index in range(count)]
