"""A model's false boxes on its training images, which a later stage takes as hard negatives."""

from collections.abc import Iterator

import numpy as np
import shapely

from jsrdn.datasets.inputs import model_input
from jsrdn.datasets.records import Record
from jsrdn.errors import UserError
from jsrdn.inference.pipeline import Options, Pipeline
from jsrdn.structures import box_centres
from jsrdn.utils.progress import SILENT, Progress

MIN_SCORE = 0.35
CLEAR = 1.5  # metres from any label or crowd


def false_centres(
    model: Pipeline, records: list[Record], gsd: float, progress: Progress = SILENT
) -> Iterator[tuple[Record, np.ndarray]]:
    """In each record's pixels. An image that is finer than `gsd` is reduced to it first."""
    for done, record in enumerate(records, 1):
        if record.gsd is None:
            raise UserError(f"{record.image.path} states no resolution. Set data.gsd, or its source's gsd.")
        given = model_input(record, model.description.scale, max(1, gsd / record.gsd))
        found = model.find(given.image, Options(gsd=given.gsd, score=MIN_SCORE))
        centres = box_centres(given.to_record(found.boxes))
        labels = shapely.STRtree(shapely.box(*record.objects.boxes.T))
        near = labels.query(shapely.points(centres), "dwithin", CLEAR / record.gsd)[0]
        yield record, np.delete(centres, near, axis=0)
        progress.update("mining", done, len(records), "images")
