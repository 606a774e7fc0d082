"""Sharpen scenes of any size and find the vehicles in them. Needs no training."""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from jsrdn.allocator import use_huge_pages
from jsrdn.cli.launch import is_follower, together
from jsrdn.cli.options import add_gsd_argument, add_hardware_arguments, positive_int
from jsrdn.errors import UserError, in_words

if TYPE_CHECKING:
    from jsrdn.inference.results import Written


def _band_numbers(text: str) -> list[int]:
    return [positive_int(part.strip()) for part in text.split(",")]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="GeoTIFF, VRT, JPEG 2000, PNG or JPEG; or a folder",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    parser.add_argument("--model", type=Path, metavar="FILE", help="default: the shipped vehicle model")
    parser.add_argument(
        "--score", type=float, metavar="X", help="the least score of a box (default: the model's)"
    )
    parser.add_argument(
        "--bands",
        type=_band_numbers,
        metavar="3,2,1",
        help="red, green and blue, or the model's own bands, from 1",
    )
    add_gsd_argument(parser)
    parser.add_argument("--no-image", action="store_true", help="write the boxes alone")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    parser.add_argument(
        "--tile", type=positive_int, metavar="N", help="input pixels a side; less needs less memory"
    )
    add_hardware_arguments(parser)


def run(args: argparse.Namespace) -> None:
    use_huge_pages()
    with together(args.device):
        _predict(args)


def _predict(args: argparse.Namespace) -> None:
    from jsrdn import load, ranks
    from jsrdn.cli.display import console
    from jsrdn.cli.progress import scene_progress
    from jsrdn.inference.inputs import SCENE_SUFFIXES, result_names, scenes_in
    from jsrdn.inference.predictor import Options
    from jsrdn.inference.results import ResultFolder

    options = Options(args.gsd, args.bands, args.score, args.tile, image=not args.no_image)
    # A folder without images stays in the list, to be reported like any other bad input.
    names = ranks.on_first(
        lambda: result_names(
            [s for path in args.inputs for s in (path.is_dir() and scenes_in(path)) or [path]]
        )
    )
    folder = ResultFolder(args.out, names, args.overwrite)
    predictor = load(args.model, device=args.device, precision=args.precision)
    failed = 0
    # Dealt by size, the processes' shares are about even.
    for path in ranks.own_share(
        list(names) if ranks.count() == 1 else sorted(names, key=_size, reverse=True)
    ):
        try:
            if path.is_dir():
                raise UserError(
                    f"{path} holds no images ({', '.join(sorted(SCENE_SUFFIXES))}). Check the path."
                )
            with scene_progress(path.name) as progress:
                written = folder.write(predictor, path, names[path], options, progress)
        except (UserError, OSError) as error:
            if len(names) == ranks.count() == 1:
                raise
            failed += 1
            print(f"jsrdn: {in_words(error)}", file=sys.stderr)
        else:
            (print if is_follower() else console.print)(_summary(path, written))
    # All wait here, since torchrun ends the others when one fails.
    if failed := sum(ranks.gathered(failed)):
        raise UserError(f"{failed} of {len(names)} inputs failed; the others are done.")


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _summary(path: Path, written: "Written") -> str:
    count = "enlarged"
    if written.labels is not None:
        classes = ", ".join(f"{name}: {number:,}" for name, number in Counter(written.labels).most_common())
        count = f"{len(written.labels):,} found" + (f" ({classes})" if classes else "")
    elif len(written.files) == 1:
        count = "not searched"
    lines = [*(f"Note: {note}." for note in written.notes), *map(str, written.files)]
    return "\n  ".join([f"{path}: {count}", *lines])
