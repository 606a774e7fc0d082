"""Sharpen scenes of any size and find the vehicles in them. Needs no training."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from jsrdn import load
from jsrdn.cli.progress import TerminalProgress
from jsrdn.errors import UserError, format_error
from jsrdn.inference.pipeline import Options
from jsrdn.inference.writers.folder import ResultFolder, Written
from jsrdn.inference.writers.names import SCENE_SUFFIXES, result_names, scenes_in
from jsrdn.utils.allocator import use_huge_pages
from jsrdn.utils.environment import is_distributed


def run(args: argparse.Namespace) -> None:
    use_huge_pages()
    if is_distributed():
        from jsrdn.engine import distributed  # it needs torch

        with distributed.process_group(args.device):
            names = distributed.run_on_main(lambda: _scenes(args.inputs))
            # Dealt by size, the shares are about even. All wait, since torchrun ends the others if one fails.
            own = distributed.shard(sorted(names, key=_size, reverse=True))
            failed = sum(distributed.all_gather(_predict(args, names, own)))
    else:
        names = _scenes(args.inputs)
        failed = _predict(args, names, list(names))
    if failed:
        raise UserError(f"{failed} of {len(names)} inputs failed; the others are done.")


def _scenes(inputs: list[Path]) -> dict[Path, str]:
    # A folder without images stays in the list, to be reported like any other bad input.
    return result_names([scene for path in inputs for scene in (path.is_dir() and scenes_in(path)) or [path]])


def _predict(args: argparse.Namespace, names: dict[Path, str], paths: Sequence[Path]) -> int:
    """Returns how many of `paths` failed."""

    options = Options(args.gsd, args.bands, args.score, args.tile, image=not args.no_image)
    folder = ResultFolder(args.out, names, args.overwrite)
    predictor = load(args.model, device=args.device, precision=args.precision)
    failed = 0
    for path in paths:
        try:
            if path.is_dir():
                raise UserError(
                    f"{path} holds no images ({', '.join(sorted(SCENE_SUFFIXES))}). Check the path."
                )
            with TerminalProgress() as progress:
                written = folder.write(predictor, path, names[path], options, progress)
        except (UserError, OSError) as error:
            if len(names) == 1 and not is_distributed():
                raise
            failed += 1
            print(f"jsrdn: {format_error(error)}", file=sys.stderr)
        else:
            print(_summary(path, written), flush=True)
    return failed


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _summary(path: Path, written: Written) -> str:
    count = "enlarged"
    if written.labels is not None:
        classes = ", ".join(f"{name}: {number:,}" for name, number in Counter(written.labels).most_common())
        count = f"{len(written.labels):,} found" + (f" ({classes})" if classes else "")
    elif len(written.files) == 1:
        count = "not searched"
    lines = [*(f"Note: {note}." for note in written.notes), *map(str, written.files)]
    return "\n  ".join([f"{path}: {count}", *lines])
