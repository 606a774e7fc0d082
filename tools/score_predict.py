#!/usr/bin/env python
"""Scores a model's boxes through `predict`, on labelled images that are reduced by each factor in turn."""

import argparse
from pathlib import Path

import numpy as np

import jsrdn
from jsrdn.cli.options import add_hardware_arguments
from jsrdn.config import DataSettings
from jsrdn.datasets.readers import read_data
from jsrdn.datasets.records import Record
from jsrdn.evaluation.detection import detection_scores
from jsrdn.inference.predictor import Predictor
from jsrdn.raster.resample import resize
from jsrdn.structures import Detections

COLUMNS = ("AP", "AP50", "precision", "recall")


def score(model: Predictor, records: list[Record], classes: list[str], factor: float) -> dict[str, float]:
    founds = []
    for record in records:
        stored, _ = record.image.read(record.bounds)
        height, width = (round(side / factor) for side in stored.shape[:2])
        gsd = record.gsd and record.gsd * factor
        result = model.predict(resize(stored, (height, width)), gsd=gsd, score=0, image=False)
        zoom = np.array([record.bounds.width / width, record.bounds.height / height] * 2)
        labels = np.array([classes.index(name) if len(classes) > 1 else 0 for name in result.labels], int)
        founds.append(Detections(result.boxes * zoom + record.bounds[:2] * 2, result.scores, labels))
    return detection_scores([record.objects for record in records], founds, model.description.score_threshold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DIR")
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--reduce", type=float, nargs="+", default=[4], metavar="FACTOR")
    parser.add_argument("--gsd", type=float, metavar="M", help="of the images before they are reduced")
    parser.add_argument("--model", type=Path, metavar="FILE", help="default: the shipped model")
    add_hardware_arguments(parser)
    args = parser.parse_args()
    model = jsrdn.load(args.model, device=args.device, precision=args.precision)
    data = read_data(DataSettings(root=args.data, gsd=args.gsd, crop=1, batch_size=1))
    print("reduced", *COLUMNS, sep="\t")
    for factor in args.reduce:
        scores = score(model, data.split(args.split), data.classes, factor)
        print(f"{factor:g}", *(f"{scores[name]:.1f}" for name in COLUMNS), sep="\t", flush=True)


if __name__ == "__main__":
    main()
