#!/usr/bin/env python
"""Finds a model's false boxes on a config's training images, for `data.hard_negatives`."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

from jsrdn import load
from jsrdn.cli.progress import TerminalProgress
from jsrdn.config.loading import load_settings
from jsrdn.datasets.inputs import model_input
from jsrdn.datasets.negatives import negatives_of
from jsrdn.datasets.records import Record
from jsrdn.datasets.sources import read_sources
from jsrdn.errors import UserError
from jsrdn.inference.pipeline import Options
from jsrdn.inference.predictor import Predictor
from jsrdn.structures import box_centres
from jsrdn.utils.files import atomic_write

MIN_SCORE = 0.35
CLEAR = 1.5  # metres from any label or crowd


def _boxes(model: Predictor, record: Record, reduction: float, score: float) -> np.ndarray:
    given = model_input(record, model.description.scale, reduction)
    job = model.plan(given.image, Options(gsd=given.gsd, score=score, image=False))
    return given.to_record(job.run().boxes)


def _clear_of(points: np.ndarray, boxes: np.ndarray, distance: float) -> np.ndarray:
    near = shapely.STRtree(shapely.box(*boxes.T)).query(shapely.points(points), "dwithin", distance)[0]
    return np.delete(points, near, axis=0)


def _mined(records: list[Record], args: argparse.Namespace) -> Iterator[tuple[Record, np.ndarray]]:
    model = load(args.model)
    with TerminalProgress() as progress:
        for done, record in enumerate(records, 1):
            if record.gsd is None:
                raise UserError(f"{record.image.path} states no resolution. Give its source a gsd.")
            found = box_centres(_boxes(model, record, max(1, args.gsd / record.gsd), MIN_SCORE))
            yield record, _clear_of(found, record.objects.boxes, CLEAR / record.gsd)
            progress.update("mining", done, len(records), "images")


def mine(args: argparse.Namespace) -> None:
    options = {"data.hard_negatives": None} | ({"data.root": args.data} if args.data else {})
    settings = load_settings(args.config, options).data
    unlabelled = {name for name, source in settings.used_sources.items() if not source.boxes}
    records = [r for r in read_sources(settings, True).split("train") if r.source not in unlabelled]
    negatives = negatives_of(_mined([r for r in records if r.source not in args.skip], args))
    args.out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(args.out) as partial:
        partial.write_text(negatives.model_dump_json() + "\n", encoding="utf-8")
    print(f"{args.out}: {sum(map(len, negatives.images.values())):,} hard negatives")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--data", metavar="DIR")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--gsd", type=float, default=0.72, metavar="M", help="finer images are reduced to it")
    parser.add_argument("--skip", nargs="+", default=[], metavar="SOURCE", help="sources to leave out")
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} exists. Choose another --out.")
    try:
        mine(args)
    except UserError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
