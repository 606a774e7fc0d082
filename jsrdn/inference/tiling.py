"""One pass of the networks over a scene, in overlapping tiles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from jsrdn.errors import UserError
from jsrdn.inference.backends.base import Backend
from jsrdn.inference.model_format import Description
from jsrdn.inference.scene import Scene
from jsrdn.raster.image import Image
from jsrdn.raster.resample import resize
from jsrdn.raster.views import zoom_between
from jsrdn.structures import Detections, Window, round_up
from jsrdn.utils.threads import map_ahead

TILE_GRID = 32  # input pixels: a multiple of every SR network's own stride, and of a TIFF's smallest block
POOLING_MARGIN = 32  # for a network that sees the whole tile, and so has no true margin
# A glint or a hot pixel can be many times a scene's white, which the detector has never seen.
DETECTOR_RANGE = (-0.5, 1.5)
MIN_CONTRAST = 0.09  # of the evened range; of 6,000 boxes on real imagery, in colour and grey, none had less


def tile_windows(bounds: Window, size: int, margin: int) -> list[tuple[Window, Window]]:
    """Cores that partition `bounds`, each with the window around it that the networks see."""
    return [(core, core.grown(margin).intersection(bounds)) for core in bounds.cut(size)]


class TileResult(NamedTuple):
    core: Window
    window: Window  # the core with its margin
    sr: np.ndarray | None = None  # of the window, in 0–1; None if the tile is empty
    found: Detections | None = None  # in the view's pixels, those of the margin included


@dataclass(frozen=True)
class TiledPass:
    """Iterates over those tiles of `view` that have data. `view` is the scene at some size."""

    backend: Backend
    model: Description
    scene: Scene
    view: Image
    tile: int  # pixels that the SR network would take
    enlarge: bool = True  # or the detector takes the view directly
    min_score: float | None = None  # None leaves the detector out
    zoom: tuple[float, float] = (1, 1)  # across and down, between SR and the detector

    @property
    def scale(self) -> int:
        return self.model.scale if self.enlarge else 1

    @property
    def side(self) -> int:
        """Of a core, in the view's pixels."""
        side = math.ceil(self.tile * self.model.scale / (self.scale * max(1, *self.zoom)))
        return round_up(side, math.lcm(TILE_GRID, self._grid))

    @property
    def _grid(self) -> int:
        return math.lcm(self.backend.geometry.grid // self.scale, 8)

    @cached_property
    def tiles(self) -> list[tuple[Window, Window]]:
        needs = self.backend.geometry
        for_sr = POOLING_MARGIN if needs.sr_margin is None else needs.sr_margin
        for_detector = math.ceil(needs.detector_margin / (self.scale * min(self.zoom)))
        # Not their sum: the SR network's errors at the rim reach the detector's core too faintly.
        margin = max(for_sr if self.enlarge else 0, for_detector)
        tiles = tile_windows(self.view.bounds, self.side, round_up(margin, self._grid))
        return [tile for tile in tiles if self._has_data(tile[0])]

    def _has_data(self, core: Window) -> bool:
        across, down = zoom_between(self.view, self.scene.image)
        x, y = int(core.x * across), int(core.y * down)
        width, height = math.ceil(core.right * across) - x, math.ceil(core.bottom * down) - y
        return self.scene.survey.has_data(Window(x, y, width, height))

    def __iter__(self) -> Iterator[TileResult]:
        batches = []
        for (width, height), group in groupby(self.tiles, lambda tile: tile[1][2:]):
            alike = list(group)
            size = max(1, self.backend.batch_pixels // (width * height * self.scale**2))
            batches += [alike[first : first + size] for first in range(0, len(alike), size)]
        self.view.prepare()  # or each thread would begin a copy of its own
        try:
            for results in map_ahead(lambda batch: list(self._batch(batch)), batches, self.backend.callers):
                yield from results
        except MemoryError as error:
            raise UserError(f"Memory ran out on {self.view.path}. Choose a smaller --tile.") from error

    def _batch(self, tiles: list[tuple[Window, Window]]) -> Iterator[TileResult]:
        inputs = {tile: read for tile in tiles if (read := self.scene.read(self.view, tile[1]))}
        yield from (TileResult(*tile) for tile in tiles if tile not in inputs)
        if not inputs:
            return
        images = np.stack([pixels for pixels, _ in inputs.values()])
        if images.shape[3] != self.model.bands:
            images = images.repeat(self.model.bands, axis=3)
        if self.enlarge:
            images = self.backend.enlarge(images)
        founds = self._detect(images, [window for _, window in inputs])
        for ((core, window), (pixels, valid)), image, found in zip(
            inputs.items(), images, founds, strict=True
        ):
            if found is not None:
                found = found.moved(1 / self.scale)
                keep = _mostly_valid(found.boxes, valid)
                if self.model.values == "evened":
                    keep &= _has_contrast(found.boxes, pixels)
                found = found.select(keep).moved(shift=window[:2])
            yield TileResult(core, window, image, found)

    def _detect(self, images: np.ndarray, windows: list[Window]) -> Sequence[Detections | None]:
        if self.min_score is None:
            return [None] * len(images)
        images = images.clip(*DETECTOR_RANGE)
        if self.zoom == (1, 1):
            return self.backend.detect(images, self.min_score)
        return [self._detect_zoomed(*tile, self.min_score) for tile in zip(images, windows, strict=True)]

    def _detect_zoomed(self, image: np.ndarray, window: Window, min_score: float) -> Detections:
        # The detector sees a window of the whole scene's zoomed image, padded back to a cell of its grid.
        area, zoom = window.enlarged(self.scale), np.array(self.zoom)
        start = np.ceil(area[:2] * zoom).astype(int)
        size = np.maximum(np.floor(area.corners[2:] * zoom).astype(int) - start, 1)
        box = (np.array([start, start + size]) / zoom - area[:2]).clip(0, area[2:])
        zoomed = resize(image, (size[1], size[0]), tuple(box.ravel()))
        left, top = start % self.backend.geometry.grid
        (found,) = self.backend.detect(np.pad(zoomed, ((top, 0), (left, 0), (0, 0)), "edge")[None], min_score)
        return found.moved(1 / zoom, box[0] - (left, top) / zoom)


def _mostly_valid(boxes: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """What the model sees in a hole is made up. A few missing pixels don't hide an object."""
    return np.array([2 * np.count_nonzero(area) > area.size for area in _under(boxes, valid)], bool)


def _has_contrast(boxes: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """On dark water, the detector takes the faintest waves for dark cars."""
    areas = _under(boxes + np.array([-1, -1, 1, 1]), pixels)
    return np.array([area.size and np.ptp(area, axis=(0, 1)).max() > MIN_CONTRAST for area in areas], bool)


def _under(boxes: np.ndarray, array: np.ndarray) -> Iterator[np.ndarray]:
    corners = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).astype(int).clip(0)
    return (array[top:bottom, left:right] for left, top, right, bottom in corners)
