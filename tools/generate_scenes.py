#!/usr/bin/env python
"""Draws the shipped model's generated scenes: towns and coasts at 20 cm, with COCO labels."""

import argparse
import sys

from jsrdn.cli import exit_status
from jsrdn.cli.arguments import new_path
from jsrdn.datasets.generated import write_scenes

SCENES, SEAS = 60, 30


def draw(args: argparse.Namespace) -> None:
    write_scenes(args.out, {"train": SCENES}, seas=SEAS, long=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=new_path, help="a new folder")
    sys.exit(exit_status(draw, parser.parse_args()))


if __name__ == "__main__":
    main()
