#!/usr/bin/env python
"""Lets a model label a folder of pictures, for the `labels` of one of `data.sources`."""

import argparse
import json
import sys
from pathlib import Path

from jsrdn import load
from jsrdn.cli import exit_status
from jsrdn.cli.arguments import SHARED, new_path, positive_float
from jsrdn.cli.progress import TerminalProgress
from jsrdn.config.schema import DataSource
from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.readers import read_folder, read_with_val
from jsrdn.engine.pseudo_labels import VIEWS, Thresholds, pseudo_labels, without_held_out
from jsrdn.utils.files import atomic_write


def label(args: argparse.Namespace) -> None:
    model = load(args.model, precision=args.precision)
    data = read_folder(DataSource(root=str(args.images), gsd=args.gsd), False, Findings())
    others = [read_with_val(DataSource(root=str(root))) for root in args.held_out]
    pictures = data.split("train")
    records = without_held_out(pictures, others)
    with TerminalProgress() as progress:
        thresholds = Thresholds(args.sure, args.unsure)
        content = pseudo_labels(model, data.root, records, args.views, thresholds, args.bands, progress)
    with atomic_write(args.out) as partial:
        partial.write_text(json.dumps(content, separators=(",", ":")) + "\n", encoding="utf-8")
    unsure = sum("iscrowd" in each for each in content["annotations"])
    print(
        f"{args.out}: {len(content['annotations']) - unsure:,} objects and {unsure:,} unsure boxes in "
        f"{len(records):,} pictures. {len(pictures) - len(records):,} pictures show held-out ground."
    )


def main() -> None:
    usual = Thresholds()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path, help="a folder")
    parser.add_argument("--out", type=new_path, required=True, metavar="FILE", help="the COCO file to write")
    parser.add_argument(
        "--gsd", type=positive_float, metavar="M", help="metres a pixel, if the files don't say it"
    )
    parser.add_argument("--bands", **SHARED["--bands"])
    parser.add_argument(
        "--held-out",
        type=Path,
        nargs="+",
        default=[],
        metavar="DIR",
        help="labelled sets: pictures of their val and test ground are left out",
    )
    parser.add_argument(
        "--views",
        type=int,
        default=4,
        choices=range(1, len(VIEWS) + 1),
        help="flipped and turned copies to average",
    )
    parser.add_argument("--sure", type=float, default=usual.sure, help="the lowest score of an object")
    parser.add_argument("--unsure", type=float, default=usual.unsure, help="the lowest score of a crowd box")
    parser.add_argument("--precision", default="auto", choices=("auto", "fp32", "bf16"))
    args = parser.parse_args()
    if not 0 < args.unsure <= args.sure <= 1:
        parser.error("Give 0 < --unsure <= --sure <= 1.")
    sys.exit(exit_status(label, args))


if __name__ == "__main__":
    main()
