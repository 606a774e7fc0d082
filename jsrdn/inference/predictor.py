"""What `jsrdn.load` returns."""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jsrdn.config import Runtime
from jsrdn.engine.hardware import Hardware
from jsrdn.errors import UserError
from jsrdn.inference.arrays import as_raster
from jsrdn.inference.int8 import quantise
from jsrdn.inference.job import Job
from jsrdn.inference.scene import Scene, open_for_model
from jsrdn.inference.sweep import Sweep
from jsrdn.models.model_file import ModelFile
from jsrdn.raster.image import forget_images
from jsrdn.raster.repeats import repeat_factor
from jsrdn.raster.resized import resized
from jsrdn.raster.resolution import choose_route, why_no_objects
from jsrdn.structures import Window

DEFAULT_TILE = 256  # on a CPU, 384 is under a tenth faster and takes half a GB more
MAX_TILE = 2048
MAX_RESULT_BYTES = 2**33


@dataclass(frozen=True)
class Options:
    """The command's options of the same names. docs/predict.md explains them."""

    gsd: float | None = None
    bands: Sequence[int] | None = None
    score: float | None = None
    tile: int | None = None
    image: bool = True

    def __post_init__(self) -> None:
        if self.gsd is not None and not 0 < self.gsd < math.inf:
            raise UserError(f"gsd is {self.gsd}. Give the metres a pixel, such as 0.6.")
        if self.score is not None and not 0 <= self.score <= 1:
            raise UserError(f"score is {self.score}. Give a threshold from 0 to 1.")
        if self.tile is not None and self.tile < 1:
            raise UserError(f"tile is {self.tile}. Give a side in pixels, such as {DEFAULT_TILE}.")


@dataclass(frozen=True)
class Result:
    image: np.ndarray | None  # the input enlarged, H×W×C (H×W from a 2-D array), in its type and units
    boxes: np.ndarray  # N×4: x1, y1, x2, y2 in the input's pixels, best first
    scores: np.ndarray
    labels: np.ndarray  # class names
    notes: list[str]


class Predictor:
    def __init__(self, path: Path, runtime: Runtime) -> None:
        file = ModelFile.read(path)
        self.path, self.description = file.path, file.description
        self.hardware = Hardware.choose(runtime)
        model = file.build()
        self.int8 = False
        if model.detector:
            self.int8 = (self.hardware.device, runtime.precision) == ("cpu", "auto") and quantise(
                model.detector
            )
            if not self.int8:
                model.detector.fold_batch_norm()
        self.model = self.hardware.place(model)
        # Every run's model is called final.safetensors, and a path may be private.
        self.name = f"{file.path.name} (SHA-256 {hashlib.sha256(file.path.read_bytes()).hexdigest()[:12]})"

    def predict(
        self,
        source: ArrayLike | str | os.PathLike[str],
        *,
        gsd: float | None = None,
        bands: Sequence[int] | None = None,
        score: float | None = None,
        tile: int | None = None,
        image: bool = True,
    ) -> Result:
        """Takes a file, or an H×W×C or H×W array. Writes no result to disk."""
        options = Options(gsd, bands, score, tile, image)
        if isinstance(source, str | os.PathLike):
            return self._in_memory(Path(source), options)
        with as_raster(source) as path:
            result = self._in_memory(path, options)
        if result.image is not None and np.ndim(source) == 2:
            return replace(result, image=result.image[..., 0])
        return result

    def _in_memory(self, path: Path, options: Options) -> Result:
        with self.opened(path, options) as job:
            scene, canvas = job.scene, None
            whole = scene.image.bounds.enlarged(self.model.sr.scale)
            if job.image_sweep:
                shape = (whole.height, whole.width, scene.image.bands)
                if math.prod(shape) * scene.dtype.itemsize > MAX_RESULT_BYTES:
                    raise UserError(
                        f"The SR image of {path} would take over {MAX_RESULT_BYTES >> 30} GiB of memory. "
                        "Use the command `jsrdn predict`, or image=False."
                    )
                canvas = np.empty(shape, scene.dtype)

            def paste(window: Window, values: np.ndarray, valid: np.ndarray) -> None:
                assert canvas is not None
                canvas[window.slices_in(whole)] = values

            found = job.run(paste)
        return Result(canvas, found.boxes, found.scores, self.names_of(found.labels), job.notes)

    def names_of(self, labels: np.ndarray) -> np.ndarray:
        return np.array(self.model.classes, str)[labels]

    @contextmanager
    def opened(self, path: Path, options: Options) -> Iterator[Job]:
        """The planned work on one file. Its temporary copy, if it needs one, lasts as long as the block."""
        if not (options.image or self.model.detector):
            raise UserError(f"{self.path} has no detector, so without the image there is no result.")
        image = open_for_model(path, self.model.bands, options.bands)
        tile = min(options.tile or DEFAULT_TILE, max(image.width, image.height, DEFAULT_TILE))
        if tile > MAX_TILE:
            raise UserError(
                f"Tiles of {tile} pixels of {path} need too much memory. The limit is {MAX_TILE}."
            )
        try:
            yield self._plan(Scene.of(image, self.model.bands), tile, options)
        finally:
            forget_images()

    def _plan(self, scene: Scene, tile: int, options: Options) -> Job:
        own = Sweep(self.model, self.hardware, scene, scene.image, tile, enlarge=True, threshold=None)
        box_sweep, notes = self._box_sweep(own, options) if self.model.detector else (None, [])
        if box_sweep and box_sweep.enlarge and box_sweep.view is own.view:
            own = box_sweep
        if options.image and self.model.sr.margin is None and len(own.tiles) > 1:
            notes.append("this model's SR network pools over each tile, so faint seams may show")
        return Job(scene, own if options.image else None, box_sweep, notes)

    def _box_sweep(self, own: Sweep, options: Options) -> tuple[Sweep | None, list[str]]:
        image, given, gsd, scale = own.view, options.gsd, self.description.gsd, self.model.sr.scale
        threshold = self.description.score_threshold if options.score is None else options.score
        sweep = replace(own, threshold=threshold)
        stored = image.pixel_sides or (None if given is None else (given, given))
        if gsd is None:
            return sweep, ["the model knows no resolution (train with --gsd), so the scene is taken as it is"]
        if stored is None:
            return sweep, [
                f"its resolution is unknown, and is taken for about {gsd * scale:.2g} m: see --gsd"
            ]
        notes = []
        if given and image.gsd and not math.isclose(given, image.gsd, rel_tol=0.05):
            notes.append(f"--gsd is not used, since the file says {image.gsd:.3g} m")
        # The detector takes sharp blocks of repeated pixels for cars.
        repeat = repeat_factor(image)
        sides = stored[0] * repeat, stored[1] * repeat
        if repeat > 1:
            notes.append(
                f"it repeats each pixel {repeat:.2g} times a side, so its true ones are {max(sides):.2g} m"
            )
        if reason := why_no_objects(sides, gsd, scale):
            return None, [*notes, f"no boxes, because {reason}"]
        route, view = choose_route(sides, gsd, scale), resized(image, (1 / repeat, 1 / repeat))
        if route.through_sr:
            return replace(sweep, view=view, zoom=route.zoom), notes
        return replace(sweep, view=resized(view, route.zoom), enlarge=False), notes
