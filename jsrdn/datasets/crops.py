"""Training samples."""

import math
from dataclasses import replace

import numpy as np
from torch.utils.data import Dataset

from jsrdn.config.schema import DataSettings, Source
from jsrdn.datasets.crop_plan import CropPlan, routed_plan
from jsrdn.datasets.inputs import evened
from jsrdn.datasets.records import Record
from jsrdn.datasets.transforms.augment import Degradation, PairedAugmentation
from jsrdn.datasets.transforms.corruption import corrupted
from jsrdn.datasets.transforms.pasting import Paster
from jsrdn.datasets.transforms.sensor import sensed
from jsrdn.raster.resample import resize
from jsrdn.structures import Bands, Sample, Window, as_uint8

MIN_VALID = 0.25  # of a crop without objects, or another place is tried
TRIES = 20
DIRECT_REACH = 0.75  # a direct view is at most this share of the scale coarser than HR


class _Pool:
    """The records of one source, and the places in them."""

    def __init__(self, records: list[Record], settings: DataSettings, source: Source | None) -> None:
        self.records, self.long_weight = records, settings.long_weight
        self.on_object = settings.on_object if not source or source.on_object is None else source.on_object
        self.augment = PairedAugmentation(
            settings.augment, settings.min_visible, source.augment if source else ()
        )
        self.resolutions = settings.resolutions
        if self.resolutions and source:
            own = {key: value for key in ("inputs", "jitter") if (value := getattr(source, key))}
            self.resolutions = self.resolutions.model_copy(update=own)
        self.sensor = (source and source.sensor) or settings.sensor
        self.object_totals = np.cumsum([len(self._targets(record)) for record in records])
        self.labelled = source.boxes if source else bool(self.object_totals[-1])
        self.pasting = settings.pasting.p if settings.pasting and self.labelled else 0
        if self.labelled and source and source.pasting is not None:
            self.pasting = source.pasting
        self._negatives = [(record, point) for record in records for point in record.negatives]
        self.on_negative = settings.on_negative if self._negatives else 0
        self._pixel_totals = np.cumsum([record.bounds.width * record.bounds.height for record in records])

    def _targets(self, record: Record) -> np.ndarray:
        objects = record.objects[~record.objects.crowd]
        return objects.boxes.repeat(np.where(objects.long, self.long_weight, 1), axis=0)

    def choose(self, rng: np.random.Generator) -> tuple[Record, np.ndarray]:
        """A record and a point. Most overhead ground is empty, so a share of the points are objects."""
        on_object = self.object_totals[-1] > 0 and rng.random() < self.on_object
        if self.on_negative and not on_object and rng.random() < self.on_negative:
            record, point = self._negatives[rng.integers(len(self._negatives))]
            return record, np.array(point)
        totals = self.object_totals if on_object else self._pixel_totals
        record = self.records[int(np.searchsorted(totals, rng.integers(totals[-1]), side="right"))]
        if on_object:
            box = rng.choice(self._targets(record))
            return record, (box[:2] + box[2:]) / 2
        return record, rng.uniform(record.bounds[:2], record.bounds.corners[2:])


class RandomCrops(Dataset[Sample]):
    """Crop number `index` is a pure function of the seed and the index, so resuming needs no state."""

    def __init__(
        self, records: list[Record], settings: DataSettings, scale: int, seed: int, length: int
    ) -> None:
        self.settings, self.scale, self.seed, self.length = settings, scale, seed, length
        self.metainfo: dict[str, object] = {}  # MMEngine's loops ask for it
        self.degrade = Degradation(settings.degrade)
        self._grid = math.lcm(scale, settings.crop_scale or 1)
        sources = {record.source: settings.sources.get(record.source or "") for record in records}
        self._pools = [
            _Pool([record for record in records if record.source == name], settings, source)
            for name, source in sources.items()
        ]
        shares = np.array([source.share if source else 1 for source in sources.values()])
        self._shares = shares / shares.sum()
        self._evens = settings.values_for(any(pool.object_totals[-1] for pool in self._pools)) == "evened"
        # Measured when first drawn, so that a large set starts at once.
        self._evened: dict[object, Bands] = {}
        self._paste = settings.pasting and Paster(records, settings.pasting, self._as_evened)
        for record in records:
            record.prepare(scale)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([self.seed, index])
        pool = self._pools[rng.choice(len(self._pools), p=self._shares) if len(self._pools) > 1 else 0]
        for _ in range(TRIES):
            record, point = pool.choose(rng)
            record, plan = self._as_evened(record), self._plan(record, pool, rng)
            crop = _placed(plan, point, record.bounds, rng)
            window = crop.grown(surround := round(self.settings.surround * plan.side / self.settings.crop))
            inside = window.intersection(record.bounds)
            objects = record.objects.clipped(inside, self.settings.min_visible).shifted(-window.x, -window.y)
            hr, valid, lr = record.read(window, self.scale)
            if objects.count or valid.sum() >= MIN_VALID * inside.width * inside.height:
                break
        if self._evens:
            hr, lr = as_uint8(hr), None if lr is None else as_uint8(lr)
        if self._paste and lr is None and rng.random() < pool.pasting:
            hr, objects = self._paste(hr, objects, record.gsd, rng)
            objects = objects.clipped(window._replace(x=0, y=0), self.settings.min_visible)
            plan = plan._replace(real_hr=False)  # SR must not learn from resampled cut-outs
        hr, valid, lr, objects = pool.augment(hr, valid, lr, objects, rng)
        if surround:
            hr, valid = (whole[crop.slices_in(window)] for whole in (hr, valid))
            lr = None if lr is None else lr[crop.reduced(self.scale).slices_in(window.reduced(self.scale))]
            middle = crop._replace(x=surround, y=surround)
            objects = objects.clipped(middle, self.settings.min_visible).shifted(-surround, -surround)
        if lr is None:
            lr = sensed(hr, plan.input_side, objects.boxes[~objects.crowd], pool.sensor, rng)
        sample = plan.sample(self.degrade(lr, rng), hr, valid, objects, self.scale)
        sample = replace(sample, labelled=pool.labelled)
        if self.settings.direct and rng.random() < self.settings.direct:
            sample = replace(sample, direct=self._direct_view(hr, rng))
        return corrupted(sample, self.settings.corruption, rng) if self.settings.corruption else sample

    def _plan(self, record: Record, pool: _Pool, rng: np.random.Generator) -> CropPlan:
        crop, resolutions = self.settings.crop, pool.resolutions
        if resolutions and pool.labelled and record.gsd:
            return routed_plan(record.gsd, resolutions, crop, self.scale, rng)
        side = crop * self._grid
        return CropPlan(side, self._grid, side // self.scale, real_hr=record.real_hr)

    def _direct_view(self, hr: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What the detector gets from a scene that is too fine to need SR: the scene, resized to HR."""
        # Half of them are HR itself.
        side = round(len(hr) / max(1, DIRECT_REACH * self.scale) ** max(0, rng.uniform(-1, 1)))
        return resize(self.degrade(resize(hr, (side, side)), rng), (len(hr), len(hr)))

    def _as_evened(self, record: Record) -> Record:
        if not self._evens:
            return record
        record = record if self.scale > 1 else replace(record, lr=None)
        if (key := (record.image, record.bounds)) not in self._evened:
            # At the crops' scale, so that the rows of a study see the same pixels whatever their own.
            self._evened[key] = evened(record, self.scale if record.lr else self._grid).bands
        return replace(record, bands=self._evened[key])


def _placed(plan: CropPlan, point: np.ndarray, bounds: Window, rng: np.random.Generator) -> Window:
    """A crop that holds the point. Its corner is on the LR grid, so that a stored pair stays aligned."""
    side, grid = plan.side, plan.grid
    first = np.array([bounds.x, bounds.y]) // grid
    last = np.maximum(first, (np.array([bounds.right, bounds.bottom]) - side) // grid)
    x, y = np.clip(np.round((point - side * rng.uniform(0.1, 0.9, 2)) / grid), first, last) * grid
    return Window(int(x), int(y), side, side)


def plain_crops(records: list[Record], settings: DataSettings, scale: int, count: int) -> list[Sample]:
    """The same few crops in every run, as the images have them."""
    off: dict[str, object] = {"augment": [], "degrade": [], "sources": {}}
    off |= dict.fromkeys(("corruption", "sensor", "pasting"))
    if settings.resolutions:  # one size, for pictures of them side by side
        own = {"inputs": [settings.resolutions.gsd * scale], "jitter": 1.0}
        off["resolutions"] = settings.resolutions.model_copy(update=own)
    plain = settings.model_copy(update=off)
    crops = RandomCrops(records, plain, scale, seed=0, length=count)
    return [crops[index] for index in range(count)]
