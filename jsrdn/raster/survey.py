"""One reading of a whole scene: where it has data, and a sample of its values."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from jsrdn.raster.band_layout import LARGEST_VALUE
from jsrdn.raster.exposure import BLOCK
from jsrdn.raster.image import Image
from jsrdn.raster.resample import fill_holes
from jsrdn.raster.sparse import alike_windows
from jsrdn.structures import Window, any_band, round_up

CELL = 128  # pixels a side
FEW_CELLS = 0.25
SAMPLED_VALUES = 2**21
MIN_VALID = 0.9  # of a block, unless no block has as much
MIN_COLLAR = 0.1  # of the image's rim


@dataclass(frozen=True)
class Survey:
    occupied: np.ndarray  # for each cell, whether it has anything to see
    blocks: np.ndarray  # N×BLOCK×BLOCK×C stored values, none of them flat
    lowest: float
    highest: float
    missing_value: float | None  # what one missing pixel holds, with NaN for any that is no number
    black_collar: bool  # an 8-bit image whose rim is partly pure black, as reprojection leaves it

    def has_data(self, window: Window) -> bool:
        return bool(self.occupied[window.reduced(CELL).slices_in(Window(0, 0, 0, 0))].any())

    def few_cells(self, bounds: Window) -> list[Window] | None:
        """The cells that have data, if they are so few that even probes would miss them."""
        if self.occupied.mean() > FEW_CELLS:
            return None
        corners = (np.argwhere(self.occupied) * CELL).tolist()
        return [Window(x, y, CELL, CELL).intersection(bounds) for y, x in corners]


def survey(image: Image, probes: list[Window] | None = None) -> Survey:
    """With `probes`, only those windows are read, and the rest is not known to have data."""
    cells, layout, rng = image.bounds.reduced(CELL), image.layout, np.random.default_rng(0)
    occupied, lowest, highest, missing = np.zeros((cells.height, cells.width), bool), np.inf, -np.inf, None
    sample, keys = np.zeros((0, BLOCK, BLOCK, image.bands), layout.dtype), np.zeros(0)
    black_rim = 0
    for window, *alike in ([probe] for probe in probes) if probes else alike_windows(image):
        stored, valid = image.read(window)
        if missing is None and not valid.all():
            pixel = stored[np.unravel_index(valid.argmin(), valid.shape)].astype(float)
            missing = float(pixel[0]) if (np.abs(pixel) < LARGEST_VALUE).all() else np.nan
        # A black collar often has no tag, and a result is black where nothing is written.
        seen = any_band(stored) if layout.eight_bit and not (layout.masked or layout.alpha) else valid
        black = valid & ~seen
        black_rim += sum(_on_rim(black, each, image.bounds) for each in (window, *alike))
        if not probes:
            occupied[window.reduced(CELL).slices_in(cells)] = _cut(seen, CELL, "constant").any(axis=(2, 3))
        for other in alike:
            occupied[other.reduced(CELL).slices_in(cells)] = seen.any()
        if not valid.any():
            continue
        stored = fill_holes(stored, valid)
        lowest, highest = min(lowest, float(stored.min())), max(highest, float(stored.max()))
        blocks, shares = sample_blocks(stored, valid)
        # Keeping the least keys is an even draw, in which whole blocks come first.
        keys = np.hstack([keys, rng.random(len(blocks)) + (shares < MIN_VALID)])
        kept = np.sort(np.argsort(keys)[: max(64, SAMPLED_VALUES // (BLOCK**2 * image.bands))])
        sample, keys = np.vstack([sample, blocks])[kept], keys[kept]
    whole = sample[keys < 1] if (keys < 1).any() else sample
    collar = black_rim >= MIN_COLLAR * 2 * (image.width + image.height)
    return Survey(occupied, whole.astype(np.float32), lowest, highest, missing, collar)


def _on_rim(mask: np.ndarray, window: Window, bounds: Window) -> int:
    sides = mask[:, 0], mask[0], mask[:, -1], mask[-1]
    return sum(
        int(side.sum()) for side, a, b in zip(sides, window.corners, bounds.corners, strict=True) if a == b
    )


def sample_blocks(filled: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The blocks that are neither missing nor flat, and the valid share of each."""
    blocks, shares = _cut(filled, BLOCK, "edge"), _cut(valid, BLOCK, "constant").mean(axis=(2, 3))
    kept = (shares > 0) & (blocks != blocks[:, :, :1, :1]).any(axis=(2, 3, 4))
    return blocks[kept], shares[kept]


def _cut(array: np.ndarray, side: int, mode: Literal["edge", "constant"]) -> np.ndarray:
    """Rows × columns of squares, padded at the far edges."""
    height, width, *bands = array.shape
    padding = [(0, round_up(length, side) - length) for length in (height, width)] + [(0, 0)] * len(bands)
    padded = np.pad(array, padding, mode)
    return padded.reshape(len(padded) // side, side, -1, side, *bands).swapaxes(1, 2)
