"""Labelled images of any ground resolution, brought to that of one model."""

import math
from dataclasses import replace

from jsrdn.config.schema import Resample
from jsrdn.datasets.records import Record, SplitData
from jsrdn.errors import UserError
from jsrdn.inference.routing import choose_route, why_no_objects
from jsrdn.raster.views import resized, zoom_between

MAX_HR_ZOOM = 1.4  # an image that is enlarged more has too little detail to count as HR


def resampled(data: SplitData, target: Resample) -> SplitData:
    """Stored pairs, and images whose resolution is unknown, stay as they are."""
    return data.mapped(lambda record: _resampled(record, target))


def _resampled(record: Record, target: Resample) -> Record:
    if record.gsd is None or record.lr:
        return record
    sides = record.image.pixel_sides or (record.gsd, record.gsd)
    if reason := why_no_objects(sides, target.gsd, target.scale):
        raise UserError(f"Cannot train on {record.image.path}: {reason}. Remove it, or change data.resample.")
    route = choose_route(sides, target.gsd, target.scale)
    # Prediction resizes after SR, which is a little better, but in training SR feeds the detector directly.
    view = resized(record.image, route.zoom)
    lr, hr = (view, resized(view, (target.scale, target.scale))) if route.through_sr else (None, view)
    across, down = zoom_between(record.image, hr)
    return replace(
        record,
        image=hr,
        lr=lr,
        original=record.image,
        objects=record.objects.scaled(across, down),
        gsd=record.gsd / math.sqrt(across * down),
        origin=record.origin and (round(record.origin[0] * across), round(record.origin[1] * down)),
        real_hr=max(across, down) <= MAX_HR_ZOOM,
    )
