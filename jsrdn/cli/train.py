"""Train a model: a warm-up, then SR and detector together."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from jsrdn.cli.launch import together, work_folder
from jsrdn.cli.options import add_config_arguments, add_gsd_argument, positive_int, settings_from
from jsrdn.errors import UserError
from jsrdn.files import numbered_folder

if TYPE_CHECKING:
    from jsrdn.config import Network, Settings
    from jsrdn.datasets.records import DataSet
    from jsrdn.models.model_file import ModelFile

WORK_DIRS = Path("work_dirs")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        "--iters", type=positive_int, metavar="N", help="rescale the whole schedule to N steps"
    )
    parser.add_argument("--work-dir", type=Path, metavar="DIR", help="default: a new folder in work_dirs/")
    parser.add_argument("--seed", type=int, metavar="N", help="default: the config's")
    parser.add_argument("--resume", action="store_true", help="go on from the work folder's checkpoint")
    parser.add_argument(
        "--init", type=Path, metavar="MODEL", help="start from this file's weights, or 'shipped'"
    )
    parser.add_argument(
        "--init-detector", type=Path, metavar="MODEL", help="take the detector from this file"
    )
    add_gsd_argument(parser)


def run(args: argparse.Namespace) -> None:
    from jsrdn.cli.display import console, print_metrics
    from jsrdn.datasets.readers import read_data
    from jsrdn.engine.checkpoint import FINAL, has_checkpoint

    settings = settings_from(args, {"seed": args.seed, "data.gsd": args.gsd})
    if args.iters:
        settings.schedule = settings.schedule.rescaled(args.iters)
    default = WORK_DIRS / args.config.stem
    given = args.work_dir or (numbered_folder(default, latest=True) if args.resume else None)
    with together(settings.runtime.device), work_folder(given, default) as work_dir:
        resuming = has_checkpoint(work_dir, args.resume)
        if args.resume and not resuming:
            console.print(f"{work_dir} has no checkpoint yet: starting from the first step")
        starts = {} if resuming else _read_starts(args, settings)
        data = read_data(settings.data, needs_boxes=bool(settings.model.detector))
        print_metrics("val", train_with_progress(settings, data, work_dir, args.resume, starts))
        console.print(f"Model: {work_dir / FINAL}")


def _read_starts(args: argparse.Namespace, settings: "Settings") -> "dict[Network, ModelFile]":
    from jsrdn.models.model_file import ModelFile

    starts: dict[Network, ModelFile] = {}
    if args.init:
        file = ModelFile.read(args.init)
        starts = dict.fromkeys(file.networks, file)
    if args.init_detector:
        if settings.model.detector is None:
            raise UserError(f"{args.config} has no detector. Leave out --init-detector.")
        starts["detector"] = ModelFile.read(args.init_detector)
    return starts


def train_with_progress(
    settings: "Settings",
    data: "DataSet",
    work_dir: Path,
    resume: bool = False,
    starts: "dict[Network, ModelFile] | None" = None,
) -> dict[str, float]:
    from jsrdn.cli.display import console, print_data
    from jsrdn.cli.progress import ProgressHook, progress_bar
    from jsrdn.engine.training import train

    print_data(data, settings.data)
    console.print(f"Work folder: {work_dir}")
    with progress_bar() as progress:
        return train(settings, data, work_dir, resume, starts, [ProgressHook(progress, settings.schedule)])
