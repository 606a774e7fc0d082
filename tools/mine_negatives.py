#!/usr/bin/env python
"""Finds a model's false boxes on a config's training images, for `data.hard_negatives`."""

import argparse
import sys
from pathlib import Path

from jsrdn import load
from jsrdn.cli import exit_status
from jsrdn.cli.arguments import new_path, positive_float
from jsrdn.cli.progress import TerminalProgress
from jsrdn.config.loading import load_settings
from jsrdn.datasets.negatives import negatives_of
from jsrdn.datasets.sources import read_sources
from jsrdn.engine.mining import false_centres
from jsrdn.errors import UserError, suggest
from jsrdn.utils.files import atomic_write


def mine(args: argparse.Namespace) -> None:
    options = {"data.hard_negatives": None} | ({"data.root": args.data} if args.data else {})
    settings = load_settings(args.config, options).data
    if unknown := set(args.skip) - settings.used_sources.keys():
        raise UserError(
            f"--skip: there is no source '{min(unknown)}'. {suggest(min(unknown), settings.used_sources)}"
        )
    skipped = {*args.skip, *(name for name, source in settings.used_sources.items() if not source.boxes)}
    train = (record for record in read_sources(settings, True).split("train") if record.source not in skipped)
    # A folder may be in several sources.
    records = list({(record.image.path, record.bounds): record for record in train}.values())
    with TerminalProgress() as progress:
        negatives = negatives_of(
            false_centres(load(args.model), records, args.gsd, progress), Path(settings.root)
        )
    with atomic_write(args.out) as partial:
        partial.write_text(negatives.model_dump_json() + "\n", encoding="utf-8")
    print(f"{args.out}: {sum(map(len, negatives.images.values())):,} hard negatives")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--data", metavar="DIR")
    parser.add_argument("--out", type=new_path, required=True, metavar="FILE")
    parser.add_argument(
        "--gsd", type=positive_float, default=0.72, metavar="M", help="finer images are reduced to it"
    )
    parser.add_argument("--skip", nargs="+", default=[], metavar="SOURCE", help="sources to leave out")
    sys.exit(exit_status(mine, parser.parse_args()))


if __name__ == "__main__":
    main()
