"""One pass of the networks over a scene, in overlapping tiles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from jsrdn.datasets.tiles import tile_windows
from jsrdn.engine.hardware import Hardware
from jsrdn.errors import UserError
from jsrdn.inference.scene import Scene
from jsrdn.models.sr_detector import SRDetector
from jsrdn.raster.image import Image
from jsrdn.structures import Detections, Window, round_up, to_tensor

TILE_GRID = 32  # input pixels: a multiple of every SR network's own stride, and of a TIFF's smallest block
POOLING_MARGIN = 32  # for a network that sees the whole tile, and so has no true margin
BATCH_PIXELS = {"cpu": 1024**2, "cuda": 4096**2}  # at the detector's size
# A glint or a hot pixel can be many times a scene's white, which the detector has never seen.
DETECTOR_RANGE = (-0.5, 1.5)
ZOOM_STEPS = 8  # a zoom in eighths lets the detector's grid meet the SR image's again after a short way


class TileResult(NamedTuple):
    core: Window
    sr: np.ndarray | None  # of the core, in 0–1; None if the tile is empty
    found: Detections | None  # in the view's pixels, those of the margin included


@dataclass(frozen=True)
class Sweep:
    """Over `view`, which is the scene at some size. Without `enlarge`, the detector takes it directly."""

    model: SRDetector
    hardware: Hardware
    scene: Scene
    view: Image
    tile: int  # pixels that the SR network would take
    enlarge: bool
    threshold: float | None  # None leaves the detector out
    zoom: tuple[float, float] = (1, 1)  # across and down, between SR and the detector

    @property
    def scale(self) -> int:
        return self.model.sr.scale if self.enlarge else 1

    @property
    def side(self) -> int:
        """Of a core, in the view's pixels."""
        side = math.ceil(self.tile * self.model.sr.scale / (self.scale * max(Fraction(1), *self._zoom)))
        return round_up(side, math.lcm(TILE_GRID, self._grid))

    @cached_property
    def _zoom(self) -> list[Fraction]:
        return [Fraction(round(zoom * ZOOM_STEPS), ZOOM_STEPS) for zoom in self.zoom]

    @property
    def _grid(self) -> int:
        return math.lcm(self.model.tile_grid // self.scale, 8)

    @cached_property
    def tiles(self) -> list[tuple[Window, Window]]:
        own = self.model.sr.margin
        margin = (POOLING_MARGIN if own is None else own) if self.enlarge else 0
        if self.model.detector:
            # Not their sum: the SR network's errors at the rim reach the detector's core too faintly.
            margin = max(margin, math.ceil(self.model.detector.margin / (self.scale * min(self._zoom))))
        return tile_windows(self.view.bounds, self.side, round_up(margin, self._grid), scale=1)

    def __iter__(self) -> Iterator[TileResult]:
        for (width, height), group in groupby(self.tiles, lambda tile: tile[1][2:]):
            alike = list(group)
            size = max(1, BATCH_PIXELS[self.hardware.device] // (width * height * self.scale**2))
            for first in range(0, len(alike), size):
                yield from self._batch(alike[first : first + size])

    def _batch(self, tiles: list[tuple[Window, Window]]) -> Iterator[TileResult]:
        inputs = [self.scene.read(self.view, window) for _, window in tiles]
        shown = [(each[0], window) for (_, window), each in zip(tiles, inputs, strict=True) if each]
        answers = iter(self._run(shown) if shown else [])
        for (core, window), given in zip(tiles, inputs, strict=True):
            if given is None:
                yield TileResult(core, None, None)
                continue
            image, found = next(answers)
            if found is not None:
                found = found._replace(boxes=found.boxes / self.scale)
                found = found.select(_mostly_valid(found.boxes, given[1]))
                found = found._replace(boxes=found.boxes + np.array(window[:2] * 2))
            yield TileResult(
                core, image[core.enlarged(self.scale).slices_in(window.enlarged(self.scale))], found
            )

    @torch.no_grad()
    def _run(self, inputs: list[tuple[np.ndarray, Window]]) -> list[tuple[np.ndarray, Detections | None]]:
        pixels, windows = zip(*inputs, strict=True)
        try:
            with self.hardware.autocast():
                images = to_tensor(list(pixels), self.hardware.device)
                images = images.expand(-1, len(self.model.bands), -1, -1)
                if self.enlarge:
                    images = self.model.sr(images.contiguous(memory_format=torch.channels_last)).image
                found = None if self.threshold is None else self._detect(images, windows)
        except torch.OutOfMemoryError as error:
            raise UserError(f"Memory ran out on {self.view.path}. Choose a smaller --tile.") from error
        arrays = images.permute(0, 2, 3, 1).cpu().numpy()
        return [(image, found[index] if found else None) for index, image in enumerate(arrays)]

    def _detect(self, images: Tensor, windows: Sequence[Window]) -> list[Detections]:
        images = images.clamp(*DETECTOR_RANGE)
        if self._zoom == [1, 1]:
            return self.model.detect(images, self.threshold or 0)
        return [self._detect_zoomed(*tile) for tile in zip(images, windows, strict=True)]

    def _detect_zoomed(self, image: Tensor, window: Window) -> Detections:
        # Padded back to where the whole scene's zoomed image would start a cell of the detector's grid.
        left, top = (
            start * self.scale % (self.model.tile_grid * zoom.denominator)
            for start, zoom in zip(window[:2], self._zoom, strict=True)
        )
        right, bottom = -image.shape[2] % ZOOM_STEPS, -image.shape[1] % ZOOM_STEPS
        padded = F.pad(image[None].float(), (left, right, top, bottom), mode="replicate")
        across, down = map(float, self._zoom)
        zoomed = F.interpolate(padded, scale_factor=(down, across), mode="bicubic", antialias=True)
        (found,) = self.model.detect(zoomed, self.threshold or 0)
        return found._replace(boxes=found.boxes / np.array([across, down] * 2) - np.array([left, top] * 2))


def _mostly_valid(boxes: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """What the model sees in a hole is made up. A few missing pixels don't hide an object."""
    corners = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).astype(int).clip(0)
    areas = (valid[top:bottom, left:right] for left, top, right, bottom in corners)
    return np.array([2 * np.count_nonzero(area) > area.size for area in areas], bool)
