"""The one pipeline from an image to its SR image and boxes. `predict`, `test` and validation all use it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from jsrdn.errors import UserError
from jsrdn.inference.backends.base import Backend
from jsrdn.inference.job import Job, NoSearch
from jsrdn.inference.model_format import Description
from jsrdn.inference.routing import choose_route, why_no_objects
from jsrdn.inference.scene import Scene
from jsrdn.inference.tiling import TiledPass
from jsrdn.raster.image import Image
from jsrdn.raster.repeats import repeat_factor
from jsrdn.raster.views import WithoutBlack, resized
from jsrdn.structures import Detections

DEFAULT_TILE = 320
MAX_TILE = 2048


@dataclass(frozen=True)
class Options:
    """The command's options of the same names. docs/predict.md explains them."""

    gsd: float | None = None
    bands: Sequence[int] | None = None
    score: float | None = None
    tile: int | None = None
    image: bool = True
    boxes: bool = True

    def __post_init__(self) -> None:
        if self.gsd is not None and not 0 < self.gsd < math.inf:
            raise UserError(f"gsd is {self.gsd}. Give the metres a pixel, such as 0.6.")
        if self.score is not None and not 0 <= self.score <= 1:
            raise UserError(f"score is {self.score}. Give a threshold from 0 to 1.")
        if self.tile is not None and self.tile < 1:
            raise UserError(f"tile is {self.tile}. Give a side in pixels, such as {DEFAULT_TILE}.")


class Pipeline:
    def __init__(self, backend: Backend, description: Description) -> None:
        self.backend, self.description = backend, description

    def plan(self, image: Image, options: Options) -> Job:
        """Measures the values of `image`, which has the model's bands, and chooses its passes."""
        tile = min(options.tile or DEFAULT_TILE, max(image.width, image.height, DEFAULT_TILE))
        if tile > MAX_TILE:
            raise UserError(
                f"Tiles of {tile} pixels of {image.path} need too much memory. The limit is {MAX_TILE}."
            )
        scene = Scene.of(image := image.with_gsd(options.gsd), self.description)
        # The detector would miss the objects beside it.
        view = WithoutBlack.of(image) if scene.survey.black_collar else image
        own = TiledPass(self.backend, self.description, scene, view, tile)
        fills = [f"{value:.10g}" for value in scene.fills]
        notes = [f"{' and '.join(fills)} is taken for missing pixels, although no tag says so"] * bool(fills)
        search = self._box_pass(own, options, notes) if self.description.detector and options.boxes else None
        box_pass, no_search = (None, search) if isinstance(search, NoSearch) else (search, None)
        if no_search and not no_search.needs_gsd:
            notes.append(f"no boxes, because {no_search.reason}")
        if box_pass and box_pass.enlarge and box_pass.view is own.view:
            own = box_pass
        if options.image and self.backend.geometry.sr_margin is None and len(own.tiles) > 1:
            notes.append("this model's SR network pools over each tile, so faint seams may show")
        return Job(scene, own if options.image else None, box_pass, notes, no_search, options.gsd)

    def find(self, image: Image, options: Options) -> Detections:
        """The boxes alone. It is an error if none can be sought."""
        if self.description.detector is None:
            raise UserError("This model has no detector, so it gives no boxes. Choose one that has.")
        job = self.plan(image, replace(options, image=False))
        if job.no_search:
            raise job.no_search.error(image.path)
        return job.run()

    def _box_pass(self, own: TiledPass, options: Options, notes: list[str]) -> TiledPass | NoSearch:
        """Adds to `notes`."""
        image, given, gsd, scale = own.view, options.gsd, self.description.gsd, self.description.scale
        threshold = self.description.score_threshold if options.score is None else options.score
        detecting, place = replace(own, min_score=threshold), image.georeference
        stored = image.pixel_sides or (None if given is None else (given, given))
        if gsd is None:
            notes.append("the model knows no resolution (train with --gsd), so the scene is taken as it is")
            return detecting
        if stored is None:
            return NoSearch((place and place.doubt) or "its resolution is unknown", needs_gsd=True)
        if place and place.units_assumed:
            notes.append(
                f"it names no units, and its pixels are taken for {image.gsd:.3g} m: if not, give --gsd"
            )
        if given and image.gsd and not math.isclose(given, image.gsd, rel_tol=0.05):
            notes.append(f"--gsd is not used, since the file says {image.gsd:.3g} m")
        # The detector takes sharp blocks of repeated pixels for cars.
        repeat = repeat_factor(image, own.scene.survey.few_cells(image.bounds))
        sides = stored[0] * repeat, stored[1] * repeat
        if repeat > 1:
            notes.append(
                f"it repeats each pixel {repeat:.2g} times a side, so its true ones are {max(sides):.2g} m"
            )
        if reason := why_no_objects(sides, gsd, scale):
            return NoSearch(reason)
        route, view = choose_route(sides, gsd, scale), resized(image, (1 / repeat, 1 / repeat))
        if route.through_sr:
            return replace(detecting, view=view, zoom=route.zoom)
        return replace(detecting, view=resized(view, route.zoom), enlarge=False)
