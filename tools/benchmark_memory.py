#!/usr/bin/env python
"""Training's peak memory on a labelled folder, on ten times its images, and on a huge scene of them."""

import argparse
import itertools
import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from jsrdn.benchmark.process import measure_command
from jsrdn.config.schema import DataSource
from jsrdn.datasets.readers import read_data
from jsrdn.datasets.records import Record, SplitData
from jsrdn.evaluation.coco_export import coco_labels
from jsrdn.structures import box_centres

TIMES = 10


def write_repeated(data: SplitData, folder: Path) -> None:
    """Files of their own, so that no cache takes two for one."""
    for split, records in data.splits.items():
        copies = []
        for number, record in enumerate(records * TIMES):
            path = folder / f"{split}-{number}{record.image.path.suffix}"
            path.write_bytes(record.image.path.read_bytes())
            copies.append(replace(record, image=replace(record.image, path=path), image_id=number))
        labels = coco_labels(replace(data, root=folder, splits={split: copies}), split)
        (folder / f"{split}.json").write_text(json.dumps(labels))


def write_mosaic(records: list[Record], side: int, folder: Path) -> int:
    """As COWC's whole scenes are stored: a PNG, and another with a dot on each car. Returns their number."""
    scene, dots = Image.new("RGB", (side, side)), Image.new("RGBA", (side, side))
    step, cars = min(min(record.bounds[2:]) for record in records), 0
    for (x, y), record in zip(itertools.product(range(0, side, step), repeat=2), itertools.cycle(records)):
        window = record.bounds._replace(width=min(step, side - x), height=min(step, side - y))
        scene.paste(Image.fromarray(record.image.read(window)[0]), (x, y))
        boxes = record.objects.boxes[window.holds_centres(record.objects.boxes)]
        for centre in box_centres(boxes) - window[:2] + np.array([x, y]):
            dots.putpixel(centre.astype(int).tolist(), (255, 0, 0, 255))
        cars += len(boxes)
    scene.save(folder / "scene.png", compress_level=1)
    dots.save(folder / "scene_Annotated_Cars.png", compress_level=1)
    return cars


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to jsrdn train.")
    parser.add_argument("config")
    parser.add_argument("--data", required=True, metavar="DIR", help="8-bit images with boxes")
    parser.add_argument("--side", type=int, default=13_000, help="of the scene, in pixels")
    args, options = parser.parse_known_args()
    data = read_data(DataSource(root=args.data))
    with TemporaryDirectory(prefix="jsrdn-") as scratch:
        repeated, mosaic = Path(scratch, "repeated"), Path(scratch, "mosaic")
        for folder in (repeated, mosaic):
            folder.mkdir()
        write_repeated(data, repeated)
        cars = write_mosaic(data.records, args.side, mosaic)
        sets = {
            f"{len(data.records)} images": Path(args.data),
            f"{TIMES * len(data.records)} images": repeated,
            f"one scene of {args.side:,}² with {cars:,} boxes": mosaic,
        }
        peaks = []
        for number, (name, folder) in enumerate(sets.items()):
            run = ["train", args.config, "--data", str(folder), "--work-dir", f"{scratch}/{number}", *options]
            peaks.append(measure_command(run)[1])
            print(f"{name}: {peaks[-1] / 1e9:.2f} GB (×{peaks[-1] / peaks[0]:.2f})", flush=True)


if __name__ == "__main__":
    main()
