#!/usr/bin/env python
"""Times `jsrdn predict`, file to files, on a generated scene and on a tenth of its area. Unix only."""

import argparse
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from jsrdn.benchmark.scenes import write_scene
from jsrdn.benchmark.suite import RSS_UNIT

SCALE, GSD = 4, 0.8
AREA_RATIO = 10
COMMAND = "import sys; from jsrdn.cli import main; sys.exit(main(sys.argv[1:]))"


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
    figures = []
    for side in (round(args.side / AREA_RATIO**0.5), args.side):
        with TemporaryDirectory(prefix="jsrdn-") as folder:
            write_scene(Path(folder, "scene.tif"), side, GSD, SCALE)
            seconds, peak = measure(["predict", f"{folder}/scene.tif", "--out", folder, *options])
        figures.append((seconds, peak))
        print(f"{side}×{side}: {seconds:.0f} s, {peak / 1e9:.2f} GB", flush=True)
    slower, larger = np.divide(figures[1], figures[0])
    print(f"With {AREA_RATIO} times the area: {slower:.2f} times the time, {larger:.2f} times the memory")


if __name__ == "__main__":
    main()
