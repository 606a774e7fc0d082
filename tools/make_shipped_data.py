#!/usr/bin/env python
"""Joins the data of the shipped model into one COCO folder. It takes nothing from a test split."""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from jsrdn.config.schema import DataSource
from jsrdn.datasets.generated import write_scenes
from jsrdn.datasets.readers import read_data
from jsrdn.datasets.records import Record, SplitData
from jsrdn.structures import xywh
from jsrdn.utils.files import write_json

GENERATED_SCENES = 16
LOOSENESS = 1.0  # pixels that the real labels leave around a car


def _read(root: Path) -> SplitData:
    return read_data(DataSource(root=str(root)))


def _loosened(record: Record) -> Record:
    boxes = record.bounds.clip(record.objects.boxes + LOOSENESS * np.array([-1, -1, 1, 1]))
    return replace(record, objects=replace(record.objects, boxes=boxes))


def _write_split(records: list[Record], split: str, out: Path) -> None:
    (out / split).mkdir(parents=True)
    images, annotations = [], []
    for number, record in enumerate(records, 1):
        name = f"{split}/{record.image.path.name}"
        shutil.copyfile(record.image.path, out / name)
        images.append({"id": number, "file_name": name, "scene": record.scene})
        annotations += [{"image_id": number, "category_id": 1, "bbox": xywh(b)} for b in record.objects.boxes]
    categories = [{"id": 1, "name": "vehicle"}]
    write_json(
        out / f"{split}.json", {"images": images, "annotations": annotations, "categories": categories}
    )


def make_shipped_data(estonia: Path, street: Path, out: Path) -> None:
    tiles, frames = _read(estonia), _read(street)
    with TemporaryDirectory() as scratch:
        write_scenes(Path(scratch), {"train": GENERATED_SCENES, "val": 1})
        generated = {
            "train": [_loosened(record) for record in _read(Path(scratch)).split("train")],
            "val": [],
        }
        for split, drawn in generated.items():
            # The Minsk frames are share-alike, which would bind the weights.
            munich = [record for record in frames.split(split) if record.image.path.name.startswith("munich")]
            _write_split([*tiles.split(split), *munich, *drawn], split, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("estonia", type=Path, help="the estonia-cars folder")
    parser.add_argument("street", type=Path, help="the street-cars folder")
    parser.add_argument("--out", type=Path, default=Path("data/shipped"), metavar="DIR")
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} exists. Choose another --out.")
    make_shipped_data(args.estonia, args.street, args.out)


if __name__ == "__main__":
    main()
