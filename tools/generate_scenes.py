#!/usr/bin/env python
"""Draws the shipped model's generated scenes: towns and coasts at 20 cm, with COCO labels."""

import argparse
from pathlib import Path

from jsrdn.datasets.generated import write_scenes

SCENES, SEAS = 60, 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder")
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} exists. Choose another folder.")
    write_scenes(args.out, {"train": SCENES}, seas=SEAS)


if __name__ == "__main__":
    main()
