"""The work on one scene: its tiled passes, and the boxes that come of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jsrdn.errors import UserError
from jsrdn.inference.measuring import measure
from jsrdn.inference.merging import BoxMerger
from jsrdn.inference.scene import Scene
from jsrdn.inference.tiling import TiledPass, TileResult
from jsrdn.raster.views import zoom_between
from jsrdn.structures import Detections, Window
from jsrdn.utils.progress import SILENT, Progress

SEAM_SLACK = 16  # the detector's pixels

TileSink = Callable[[TileResult], None]


class NoSearch(NamedTuple):
    """Why a model that has a detector did not look for objects."""

    reason: str
    needs_gsd: bool = False

    def error(self, name: object) -> UserError:
        remedy = (
            "Give its metres a pixel with --gsd (gsd= in Python)." if self.needs_gsd else "Use finer imagery."
        )
        return UserError(f"No boxes for {name}: {self.reason}. {remedy}")


@dataclass(frozen=True)
class Job:
    """The two passes are one object where the detector takes the scene's own SR image."""

    scene: Scene
    image_pass: TiledPass | None
    box_pass: TiledPass | None
    notes: list[str]  # what the user should know of this result
    no_search: NoSearch | None = None
    gsd: float | None = None  # the user's, for a scene that states none

    def run(self, sink: TileSink | None = None, progress: Progress = SILENT) -> Detections:
        """Gives `sink` each tile of the SR image. Returns the boxes in the scene's pixels, best first."""
        passes = [self.image_pass] if self.image_pass else []
        if self.box_pass and self.box_pass is not self.image_pass:
            passes.append(self.box_pass)
        image, total = self.scene.image, sum(len(each.tiles) for each in passes)
        merger = BoxMerger(SEAM_SLACK // self.box_pass.scale if self.box_pass else 0)
        for done, (own, tile) in enumerate(((each, tile) for each in passes for tile in each), 1):
            if sink and own is self.image_pass:
                sink(tile)
            if tile.found is not None:
                merger.add(tile.found, tile.core)
            progress.update(image.path.name, done, total, "tiles")
        found = merger.result()
        if self.box_pass:
            found = found.moved(zoom_between(self.box_pass.view, image)).clipped(image.bounds)
        return found

    def measure(self, found: Detections) -> np.ndarray:
        """A row of `MEASURES` for each box that `run` gave."""
        return measure(found, self.scene.image, self.gsd)

    def core_image(self, tile: TileResult) -> tuple[Window, np.ndarray, np.ndarray]:
        """Where the tile's core lies in the SR image, its values in the file's units, and its valid mask."""
        assert self.image_pass is not None
        scale = self.image_pass.scale
        area = tile.core.enlarged(scale)
        sr = None if tile.sr is None else tile.sr[area.slices_in(tile.window.enlarged(scale))]
        return area, *self.scene.restored(tile.core, sr, scale)
