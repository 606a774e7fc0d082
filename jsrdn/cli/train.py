"""Train a model: a warm-up, then SR and detector together."""

import argparse
from pathlib import Path

from jsrdn.cli.display import print_data, print_metrics
from jsrdn.cli.progress import TerminalProgress, console
from jsrdn.cli.runs import WORK_DIRS, settings_from, work_folder
from jsrdn.config.schema import Network, Settings
from jsrdn.datasets.records import SplitData
from jsrdn.datasets.sources import read_sources
from jsrdn.engine import distributed
from jsrdn.engine.checkpoint import CHECKPOINT, FINAL, has_checkpoint
from jsrdn.engine.training import train
from jsrdn.errors import UserError
from jsrdn.models.model_file import ModelFile
from jsrdn.utils.files import numbered_folder


def run(args: argparse.Namespace) -> None:
    default = WORK_DIRS / args.config.stem
    given = args.work_dir or (numbered_folder(default, latest=True) if args.resume else None)
    flags = {"seed": args.seed, "data.gsd": args.gsd, "data.class_field": args.class_field}
    resumed = [given / CHECKPOINT] if args.resume and given and (given / CHECKPOINT).is_file() else []
    settings = settings_from(args, flags, *(resumed or [args.init, args.init_detector]))
    if args.iters:
        settings.schedule = settings.schedule.rescaled(args.iters)
    with distributed.process_group(settings.runtime.device), work_folder(given, default) as work_dir:
        resuming = has_checkpoint(work_dir, args.resume)
        if args.resume and not resuming:
            console.print(f"{work_dir} has no checkpoint yet: starting from the first step")
        starts = {} if resuming else _read_starts(args, settings)
        data = read_sources(settings.data, needs_boxes=bool(settings.model.detector))
        print_metrics("val", train_with_progress(settings, data, work_dir, args.resume, starts))
        console.print(f"Model: {work_dir / FINAL}")


def _read_starts(args: argparse.Namespace, settings: Settings) -> dict[Network, ModelFile]:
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
    settings: Settings,
    data: SplitData,
    work_dir: Path,
    resume: bool = False,
    starts: dict[Network, ModelFile] | None = None,
) -> dict[str, float]:
    print_data(data, settings.data)
    console.print(f"Work folder: {work_dir}")
    with TerminalProgress() as progress:
        return train(settings, data, work_dir, resume, starts, progress=progress)
