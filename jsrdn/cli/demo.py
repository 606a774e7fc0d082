"""Train, test and draw a small JSRDN on generated scenes. Needs no data and no download."""

import argparse

from jsrdn.cli.progress import console
from jsrdn.cli.runs import WORK_DIRS
from jsrdn.cli.test import score_with_progress
from jsrdn.cli.train import train_with_progress
from jsrdn.config.loading import CONFIGS, load_settings
from jsrdn.datasets.generated import write_scenes
from jsrdn.datasets.readers import read_data
from jsrdn.engine.checkpoint import FINAL
from jsrdn.engine.testing import config_evaluator
from jsrdn.errors import UserError
from jsrdn.models.model_file import ModelFile
from jsrdn.utils.files import numbered_folder

SCENES = {"train": 48, "val": 6, "test": 10}


def run(args: argparse.Namespace) -> None:
    work_dir = args.work_dir or numbered_folder(WORK_DIRS / "demo")
    if work_dir.exists() and any(work_dir.iterdir()):
        raise UserError(f"{work_dir} is not empty. Choose another --work-dir.")
    settings = load_settings(CONFIGS / "jsrdn_demo.py", {"data.root": str(work_dir / "scenes")})
    if args.iters:
        settings.schedule = settings.schedule.rescaled(args.iters)
    write_scenes(work_dir / "scenes", SCENES)
    train_with_progress(settings, data := read_data(settings.data), work_dir)
    evaluator = config_evaluator(settings, ModelFile.read(work_dir / FINAL), data, "test")
    score_with_progress(evaluator, data, "test", work_dir / "test", work_dir / "pictures")
    console.print(f"Open this picture: {min((work_dir / 'pictures').iterdir())}")
