"""Train, test and draw a small JSRDN on generated scenes. Needs no data and no download."""

import argparse
from pathlib import Path

from jsrdn.cli.options import positive_int
from jsrdn.cli.test import score_with_progress
from jsrdn.cli.train import WORK_DIRS, train_with_progress
from jsrdn.errors import UserError
from jsrdn.files import numbered_folder

SCENES = {"train": 48, "val": 6, "test": 10}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--work-dir", type=Path, metavar="DIR", help="default: a new folder in work_dirs/")
    parser.add_argument(
        "--iters", type=positive_int, metavar="N", help="rescale the whole schedule to N steps"
    )


def run(args: argparse.Namespace) -> None:
    from jsrdn.cli.display import console
    from jsrdn.config import CONFIGS, load_settings
    from jsrdn.datasets.generated import write_scenes
    from jsrdn.datasets.readers import read_data
    from jsrdn.engine.checkpoint import FINAL
    from jsrdn.models.model_file import ModelFile

    work_dir = args.work_dir or numbered_folder(WORK_DIRS / "demo")
    if work_dir.exists() and any(work_dir.iterdir()):
        raise UserError(f"{work_dir} is not empty. Choose another --work-dir.")
    settings = load_settings(CONFIGS / "jsrdn_demo.py", {"data.root": str(work_dir / "scenes")})
    if args.iters:
        settings.schedule = settings.schedule.rescaled(args.iters)
    write_scenes(work_dir / "scenes", SCENES)
    train_with_progress(settings, read_data(settings.data), work_dir)
    score_with_progress(
        settings, ModelFile.read(work_dir / FINAL), "test", work_dir / "test", work_dir / "pictures"
    )
    console.print(f"Open this picture: {min((work_dir / 'pictures').iterdir())}")
