#!/usr/bin/env python
"""Times `jsrdn predict`, file to files, on a generated scene and on a tenth of its area. Unix only."""

import argparse
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio

from jsrdn.datasets.generated import draw_scene
from jsrdn.raster.resample import reduce
from jsrdn.structures import Window

PATCHES, PATCH_SIDE, SCALE, GSD = 8, 128, 4, 0.8
AREA_RATIO = 10
RSS_UNIT = 1 if sys.platform == "darwin" else 1024
COMMAND = "import sys; from jsrdn.cli import main; sys.exit(main(sys.argv[1:]))"


def write_scene(path: Path, side: int, patches: list[np.ndarray]) -> None:
    """Cars everywhere, and no empty window to skip."""
    rng, grid = np.random.default_rng(0), rasterio.Affine(GSD, 0, 500_000, 0, -GSD, 6_500_000)
    with rasterio.open(
        path, "w", "GTiff", side, side, 3, "EPSG:32635", grid, "uint8", compress="deflate"
    ) as file:
        for top in range(0, side, PATCH_SIDE):
            row = Window(0, top, side, min(PATCH_SIDE, side - top))
            chosen = rng.integers(len(patches), size=len(row.cut(PATCH_SIDE)))
            pixels = np.hstack([patches[index] for index in chosen])[: row.height, :side]
            file.write(pixels.transpose(2, 0, 1), window=((top, row.bottom), (0, side)))


def measure(arguments: list[str]) -> tuple[float, int]:
    """The seconds and the peak bytes of one whole process."""
    start = time.perf_counter()
    child = os.posix_spawn(sys.executable, [sys.executable, "-c", COMMAND, *arguments], os.environ)
    _, status, usage = os.wait4(child, 0)
    if status:
        sys.exit("jsrdn predict failed.")
    return time.perf_counter() - start, usage.ru_maxrss * RSS_UNIT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to jsrdn predict.")
    parser.add_argument("--side", type=int, default=8000, help="of the larger scene, in pixels")
    args, options = parser.parse_known_args()
    rng = np.random.default_rng(0)
    patches = [reduce(draw_scene(rng, PATCH_SIDE * SCALE)[0], SCALE) for _ in range(PATCHES)]
    figures = []
    for side in (round(args.side / AREA_RATIO**0.5), args.side):
        with TemporaryDirectory(prefix="jsrdn-") as folder:
            write_scene(Path(folder, "scene.tif"), side, patches)
            seconds, peak = measure(["predict", f"{folder}/scene.tif", "--out", folder, *options])
        figures.append((seconds, peak))
        print(f"{side}×{side}: {seconds:.0f} s, {peak / 1e9:.2f} GB", flush=True)
    slower, larger = np.divide(figures[1], figures[0])
    print(f"With {AREA_RATIO} times the area: {slower:.2f} times the time, {larger:.2f} times the memory")


if __name__ == "__main__":
    main()
