"""Sharpen scenes of any size and find the vehicles in them. Needs no training."""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from jsrdn import load
from jsrdn.cli.progress import TerminalProgress
from jsrdn.errors import UserError, first_line, format_error
from jsrdn.inference.pipeline import Options
from jsrdn.inference.writers.folder import ResultFolder, Written
from jsrdn.inference.writers.names import result_names, scenes_in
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
    """A folder that cannot be listed or has no images stays among them, to be reported in its turn."""
    paths, named = [], set(map(os.path.realpath, inputs))

    def skip(path: Path, reason: str) -> None:
        if os.path.realpath(path) not in named:
            print(f"jsrdn: {path} is skipped: {reason}.", file=sys.stderr)

    def unreadable(error: OSError) -> None:
        paths.append(Path(error.filename))

    for path in inputs:
        found = os.path.isdir(path) and scenes_in(path, skip, unreadable)  # noqa: PTH112 (it never raises)
        paths += found or [path]
    return result_names(paths)


def _predict(args: argparse.Namespace, names: dict[Path, str], paths: Sequence[Path]) -> int:
    """Returns how many of `paths` failed."""
    options = Options(args.gsd, args.bands, args.score, args.tile, image=not args.no_image)
    folder = ResultFolder(args.out, names, args.overwrite)
    predictor = load(args.model, device=args.device, precision=args.precision)
    failed = 0
    for path in paths:
        try:
            if path.is_dir():
                next(path.iterdir(), None)  # raises the reason, if it cannot be listed
                raise UserError(f"{path} holds no images (GeoTIFF, JPEG, PNG and others). Check the path.")
            with TerminalProgress() as progress:
                written = folder.write(predictor, path, names[path], options, progress)
            print(_summary(path, written), flush=True)
            if written.error:
                raise written.error
        except Exception as error:  # whatever one file does to a library, the others are still done
            if len(names) == 1 and not is_distributed():
                raise
            failed += 1
            if isinstance(error, UserError | OSError):
                print(f"jsrdn: {format_error(error)}", file=sys.stderr)
            else:
                print(f"jsrdn: {path} failed: {type(error).__name__}: {first_line(error)}", file=sys.stderr)
    return failed


def _size(path: Path) -> int:
    return path.stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113 (it never raises)


def _summary(path: Path, written: Written) -> str:
    count = "enlarged"
    if written.labels is not None:
        classes = ", ".join(f"{name}: {number:,}" for name, number in Counter(written.labels).most_common())
        count = f"{len(written.labels):,} found" + (f" ({classes})" if classes else "")
    elif written.skipped:
        count = "finished earlier, so skipped"
    lines = [*(f"Note: {note}." for note in written.notes), *map(str, written.files)]
    return "\n  ".join([f"{path}: {count}", *lines])
