"""Generated scenes of any size, with cars everywhere and no empty window to skip."""

from functools import cache
from pathlib import Path

import numpy as np
import rasterio

from jsrdn.datasets.generated import draw_scene
from jsrdn.raster.resample import reduce
from jsrdn.structures import Objects, Window

PATCHES = 8
PATCH_SIDE = 480  # HR pixels; no divisor of a tile's side, so that cars lie on the seams


@cache
def _patches() -> list[tuple[np.ndarray, Objects]]:
    rng = np.random.default_rng(0)
    return [draw_scene(rng, PATCH_SIDE) for _ in range(PATCHES)]


def write_scene(path: Path, side: int, gsd: float, reduction: int = 1) -> Objects:
    """A GeoTIFF of `side` pixels of `gsd` metres, each from `reduction`² drawn ones. Returns its cars."""
    pictures = [reduce(pixels, reduction) for pixels, _ in _patches()]
    rng, grid = np.random.default_rng(0), rasterio.Affine(gsd, 0, 500_000, 0, -gsd, 6_500_000)
    bounds, step, boxes = Window(0, 0, side, side), PATCH_SIDE // reduction, []
    with rasterio.open(
        path, "w", "GTiff", side, side, 3, "EPSG:32635", grid, "uint8", compress="deflate"
    ) as file:
        for top in range(0, side, step):
            chosen = dict(zip(range(0, side, step), rng.integers(PATCHES, size=side), strict=False))
            row = np.hstack([pictures[index] for index in chosen.values()])[: side - top, :side]
            file.write(row.transpose(2, 0, 1), window=((top, top + len(row)), (0, side)))
            boxes += [
                _patches()[i][1].boxes / reduction + np.array([left, top] * 2) for left, i in chosen.items()
            ]
    return Objects.of(np.vstack(boxes)).clipped(bounds, min_visible=0.5)
