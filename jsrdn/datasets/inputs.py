"""A labelled record as the image that a model is given."""

import math
from dataclasses import dataclass, replace

import numpy as np

from jsrdn.datasets.records import Record
from jsrdn.datasets.transforms.augment import Degradation
from jsrdn.inference.scaling import evened_bands
from jsrdn.raster.image import FILL_CONTEXT, Image
from jsrdn.raster.survey import survey
from jsrdn.raster.views import ImageView, cropped, resized, zoom_between
from jsrdn.structures import Bands, Window, round_up

DEGRADED_SIDE = 256  # each block of this many pixels has random draws of its own
EXPOSURE_PROBES, PROBE_SIDE, MIN_BLOCKS = 8, 96, 512


@dataclass(frozen=True)
class ModelInput:
    image: Image
    gsd: float | None
    zoom: tuple[float, float]  # the record's pixels that one of the image's spans, across and down
    origin: tuple[float, float]  # of the image, in the record's pixels
    has_hr: bool  # whether the record's image is what the SR image should be

    def to_record(self, boxes: np.ndarray) -> np.ndarray:
        return boxes * (self.zoom * 2) + self.origin * 2


def model_input(
    record: Record, scale: int, reduction: float | None = None, with_hr: bool = True
) -> ModelInput:
    """The record's ground, reduced by `reduction`. By default that is the model's `scale`, as in training."""
    reduction = reduction or (scale if record.real_hr else 1)
    is_lr = reduction == scale and record.real_hr and with_hr
    source = record.image if is_lr else record.original or record.image
    if is_lr and record.lr and scale > 1:
        record.prepare(scale)
        source, zoom, reduction = record.lr, (float(scale), float(scale)), 1
    else:
        zoom = zoom_between(source, record.image)
    # Rounded first, or a whole number that is a hair too large would add a pixel.
    x, y, right, bottom = np.round(np.divide(record.bounds.corners, zoom * 2), 6)
    area = Window(int(x), int(y), math.ceil(right) - int(x), math.ceil(bottom) - int(y))
    # A whole factor is kept exactly: the last pixel may cover a few that the image doesn't have.
    grid = int(reduction) if float(reduction).is_integer() else 1
    crop = cropped(source, area.intersection(source.bounds), *(round_up(side, grid) for side in area[2:]))
    image = resized(crop, (1 / reduction, 1 / reduction))
    across, down = np.multiply(zoom, zoom_between(image, crop)).tolist()
    gsd = record.gsd and record.gsd * math.sqrt(across * down)
    return ModelInput(image, gsd, (across, down), (area.x * zoom[0], area.y * zoom[1]), is_lr and scale > 1)


@dataclass(frozen=True)
class DegradedImage(ImageView):
    """Draws from `seed` and the place alone, so that every model is tested on the same pixels."""

    degrade: Degradation
    ranges: Bands
    seed: int

    def decode(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        area = window.reduced(DEGRADED_SIDE).enlarged(DEGRADED_SIDE).intersection(self.bounds)
        pixels, valid = self.source.read(area)
        for block in area.cut(DEGRADED_SIDE):
            around = block.grown(FILL_CONTEXT).intersection(self.bounds)  # for blur, and JPEG's blocks
            clean = self.ranges.scaled(self.source.read_filled(around)[0])
            spoilt = self.degrade(clean, np.random.default_rng([self.seed, block.x, block.y]))
            pixels[block.slices_in(area)] = self.ranges.stored(spoilt)[block.slices_in(around)]
        return pixels[window.slices_in(area)], valid[window.slices_in(area)]


def evened(record: Record, scale: int) -> Record:
    """The record, reading its values as prediction would even them out."""
    image = model_input(record, scale).image
    probes = image.bounds.probes(EXPOSURE_PROBES, PROBE_SIDE)
    # A large scene is sampled, unless most of it is missing.
    found = survey(image, probes) if len(probes) >= EXPOSURE_PROBES**2 else None
    if found is None or len(found.blocks) < MIN_BLOCKS:
        found = survey(image)
    return replace(record, bands=evened_bands(found, record.bands.rgb))
