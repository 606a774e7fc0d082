#!/usr/bin/env python
"""Times `jsrdn predict`, file to files, on a generated scene and on a tenth of its area. Unix only."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from jsrdn.benchmark.process import measure_command
from jsrdn.benchmark.scenes import write_scene

SCALE, GSD = 4, 0.8
AREA_RATIO = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to jsrdn predict.")
    parser.add_argument("--side", type=int, default=8000, help="of the larger scene, in pixels")
    args, options = parser.parse_known_args()
    figures = []
    for side in (round(args.side / AREA_RATIO**0.5), args.side):
        with TemporaryDirectory(prefix="jsrdn-") as folder:
            write_scene(Path(folder, "scene.tif"), side, GSD, SCALE)
            seconds, peak = measure_command(["predict", f"{folder}/scene.tif", "--out", folder, *options])
        figures.append((seconds, peak))
        print(f"{side}×{side}: {seconds:.0f} s, {peak / 1e9:.2f} GB", flush=True)
    slower, larger = np.divide(figures[1], figures[0])
    print(f"With {AREA_RATIO} times the area: {slower:.2f} times the time, {larger:.2f} times the memory")


if __name__ == "__main__":
    main()
