"""The pictures of `jsrdn test --show-dir`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jsrdn.deploy.torch_backend import TorchBackend
from jsrdn.evaluation.metric import Evaluator
from jsrdn.inference.pipeline import Options
from jsrdn.raster.resample import repeat_pixels
from jsrdn.structures import Detections, Prediction, Sample, as_float, as_uint8
from jsrdn.utils.files import atomic_write
from jsrdn.visualization.strip import draw_strip


def write_pictures(evaluator: Evaluator, index: int, found: Detections | None, folder: Path) -> None:
    """A strip for each tile of a record. The SR network runs again, now that the boxes are merged."""
    record, given, pipeline = evaluator.records[index], evaluator.input_of(index), evaluator.pipeline
    job, backend, about = (
        pipeline.plan(given.image, Options(boxes=False)),
        pipeline.backend,
        pipeline.description,
    )
    ranges, scale = job.scene.scaling.bands, about.scale
    bands = ranges.as_eight_bit() if job.scene.scaling.evened else ranges  # an evened scene is a picture
    shown: Any = as_uint8 if bands.eight_bit else np.asarray
    for tile in job.image_pass or ():
        if tile.sr is None or (read := job.scene.read(given.image, tile.window)) is None:
            continue
        lr, area, edges, own = shown(read[0]), tile.window.enlarged(scale), None, None
        if isinstance(backend, TorchBackend) and backend.model.sr.makes_edges:
            edges = backend.model([lr], detect=False)[0].edges
        hr = repeat_pixels(lr, scale)
        if given.has_hr:
            hr = shown(
                as_float(replace(record, bands=ranges).read(area.shifted(*record.bounds[:2]), scale)[0])
            )
        zoom = np.divide(scale, given.zoom)
        objects = record.objects.shifted(*np.negative(given.origin)).scaled(*zoom)
        if found is not None:
            own = found.moved(zoom, -zoom * given.origin)
            own = own.select(area.holds_centres(own.boxes)).moved(shift=np.negative(area[:2]))
        sample = Sample(lr, hr, read[1], objects.clipped(area).shifted(-area.x, -area.y))
        strip = draw_strip(
            sample, Prediction(shown(tile.sr), edges, own), about.score_threshold, bands, given.has_hr
        )
        x, y = given.to_record(np.array(tile.core.corners))[:2]
        place = "" if tile.core == given.image.bounds else f"_x{x:.0f}_y{y:.0f}"
        # The number keeps images of one name in two folders apart.
        with atomic_write(folder / f"{index + 1:04d}_{record.image.path.stem}{place}.png") as partial:
            Image.fromarray(strip).save(partial, "PNG", compress_level=3)
