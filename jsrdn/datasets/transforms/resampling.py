"""Labelled images of any ground resolution, brought to that of one model."""

import math
from dataclasses import replace

from jsrdn.config.schema import DataSettings, Resample, Resolutions
from jsrdn.datasets.records import Record, SplitData
from jsrdn.errors import UserError
from jsrdn.inference.routing import SAME, TOLERANCE, choose_route, why_no_objects, within
from jsrdn.raster.image import Image
from jsrdn.raster.views import resized, zoom_between

MAX_HR_ZOOM = 1.4  # an image that is enlarged more has too little detail to count as HR


def resampled(data: SplitData, target: Resample) -> SplitData:
    """Stored pairs, and images whose resolution is unknown, stay as they are."""
    return data.mapped(lambda record: _resampled(record, target))


def for_resolutions(data: SplitData, target: Resolutions) -> SplitData:
    """Labelled images keep their own pixels, unless those are not square, or finer than any crop needs."""
    return data.mapped(lambda record: _for_resolutions(record, target.gsd)) if data.classes else data


def model_gsd(data: SplitData, settings: DataSettings) -> float | None:
    """Of a model that trains on `data`. Images that were too near the target to resize don't move it."""
    if settings.resolutions:
        return settings.resolutions.gsd
    if (target := settings.resample) and data.gsd and within(TOLERANCE, data.gsd / target.gsd):
        return target.gsd
    return data.gsd


def _for_resolutions(record: Record, gsd: float) -> Record:
    if record.lr:
        raise UserError(f"data.resolutions makes its own LR, so remove it or {record.lr.path}'s folder.")
    if record.gsd is None:
        raise UserError(f"{record.image.path} states no resolution. Give its source a gsd, or use --gsd.")
    sides = record.image.pixel_sides or (record.gsd, record.gsd)
    side = max(min(sides), gsd / 2)
    if not within(SAME, *(own / side for own in sides)):
        record = _viewed(record, resized(record.image, (sides[0] / side, sides[1] / side)))
    return replace(record, real_hr=side <= MAX_HR_ZOOM * gsd)


def _resampled(record: Record, target: Resample) -> Record:
    if record.gsd is None or record.lr:
        return record
    sides = record.image.pixel_sides or (record.gsd, record.gsd)
    if reason := why_no_objects(sides, target.gsd, target.scale):
        raise UserError(f"Cannot train on {record.image.path}: {reason}. Remove it, or change data.resample.")
    route = choose_route(sides, target.gsd, target.scale)
    # Prediction resizes after SR, which is a little better. `data.resolutions` does so too.
    view = resized(record.image, route.zoom)
    lr, hr = (view, resized(view, (target.scale, target.scale))) if route.through_sr else (None, view)
    return replace(_viewed(record, hr), lr=lr, real_hr=max(zoom_between(record.image, hr)) <= MAX_HR_ZOOM)


def _viewed(record: Record, image: Image) -> Record:
    """The record with its image at another size."""
    across, down = zoom_between(record.image, image)
    return replace(
        record,
        image=image,
        original=record.image,
        objects=record.objects.scaled(across, down),
        negatives=tuple((x * across, y * down) for x, y in record.negatives),
        gsd=record.gsd and record.gsd / math.sqrt(across * down),
        origin=record.origin and (round(record.origin[0] * across), round(record.origin[1] * down)),
    )
