"""What `jsrdn.load` returns."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jsrdn.errors import UserError
from jsrdn.inference.backends.base import Backend
from jsrdn.inference.job import Job
from jsrdn.inference.model_format import Description
from jsrdn.inference.pipeline import Options, Pipeline
from jsrdn.inference.scene import open_for_model
from jsrdn.inference.tiling import TileResult
from jsrdn.raster.arrays import as_array, as_raster
from jsrdn.raster.fills import with_fills
from jsrdn.raster.image import private_caches
from jsrdn.utils.files import file_digest

MAX_RESULT_BYTES = 2**33


@dataclass(frozen=True)
class Result:
    image: np.ndarray | None  # the input enlarged, H×W×C (H×W from a 2-D array), in its type and units
    boxes: np.ndarray  # N×4: x1, y1, x2, y2 in the input's pixels, best first
    scores: np.ndarray
    labels: np.ndarray  # class names
    notes: list[str]
    searched: bool  # if not, having no boxes says nothing about the scene
    corners: np.ndarray  # N×4×2: x and y around each turned rectangle, in the input's pixels
    # These three are NaN from a model that gives only upright boxes, and `corners` are then the boxes'.
    lengths: np.ndarray  # metres
    widths: np.ndarray
    angles: np.ndarray  # degrees clockwise from north, or from the top of a plain picture; 0–180


class Predictor(Pipeline):
    """The pipeline of the model file at `path`, for files and arrays. Threads may share it."""

    def __init__(self, backend: Backend, description: Description, path: Path) -> None:
        super().__init__(backend, description)
        self.path = path
        # Every run's model is called final.safetensors, and a path may be private.
        self.name = f"{path.name} (SHA-256 {file_digest(path)[:12]})"

    def predict(
        self,
        source: ArrayLike | str | os.PathLike[str],
        *,
        gsd: float | None = None,
        bands: Sequence[int] | None = None,
        score: float | None = None,
        tile: int | None = None,
        image: bool = True,
        boxes: bool = True,
    ) -> Result:
        """Enlarges one scene and finds its objects. Nothing is saved.

        Args:
            source: An image file, or an H×W×C or H×W array in RGB order. Masked values are missing.
            gsd: Metres a pixel, if the source does not say it.
            bands: The source's bands, from 1, that are red, green and blue, or the model's own.
            score: The lowest score of a box. By default the model's threshold.
            tile: Input pixels on a side of a tile. Fewer need less memory.
            image: False leaves the SR image out, which is faster.
            boxes: False leaves the boxes out, and so needs no resolution.

        Raises:
            UserError: The source cannot be read, an option does not fit it, or its resolution is unknown.
                With `image=False`, also if it is too coarse to show the objects.

        Example:
            boxes = jsrdn.load().predict(pixels, gsd=0.6, image=False).boxes
        """
        options = Options(gsd, bands, score, tile, image, boxes)
        if isinstance(source, str | os.PathLike):
            return self._in_memory(Path(source), options, source)
        array = as_array(source)
        with as_raster(array) as path:
            result = self._in_memory(path, options, "the array")
        if result.image is not None and array.ndim == 2:
            return replace(result, image=result.image[..., 0])
        return result

    def _in_memory(self, path: Path, options: Options, name: object) -> Result:
        with self.opened(path, options) as job:
            if job.no_search and (job.no_search.needs_gsd or not job.image_pass):
                raise job.no_search.error(name)
            scene, canvas = job.scene, None
            whole = scene.image.bounds.enlarged(self.description.scale)
            if job.image_pass:
                shape = (whole.height, whole.width, scene.image.bands)
                if math.prod(shape) * scene.dtype.itemsize > MAX_RESULT_BYTES:
                    raise UserError(
                        f"The SR image of {name} would take over {MAX_RESULT_BYTES >> 30} GiB of memory. "
                        "Use the command `jsrdn predict`, or image=False."
                    )
                canvas = np.zeros(shape, scene.dtype)
                if scene.nodata:
                    canvas[:] = scene.nodata

            def paste(tile: TileResult) -> None:
                assert canvas is not None
                area, values, _ = job.core_image(tile)
                canvas[area.slices_in(whole)] = values

            found = job.run(paste)
        labels, searched = self.names_of(found.labels), job.box_pass is not None
        return Result(
            canvas,
            found.boxes,
            found.scores,
            labels,
            job.notes,
            searched,
            found.outlines,
            *job.measure(found).T,
        )

    def names_of(self, labels: np.ndarray) -> np.ndarray:
        return np.array(self.description.classes, str)[labels]

    @contextmanager
    def opened(self, path: Path, options: Options) -> Iterator[Job]:
        """The planned work on one file. Its temporary copy, if it needs one, lasts as long as the block."""
        if not (options.image or self.description.detector):
            raise UserError(f"{self.path} has no detector, so without the image there is no result.")
        if not (options.image or options.boxes):
            raise UserError("With neither the image nor boxes there is no result. Ask for one of them.")
        with private_caches(open_for_model(path, self.description.band_ranges, options.bands)) as image:
            yield self.plan(with_fills(image), options)
