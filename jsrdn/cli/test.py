"""Score a trained model: AP, precision and recall, and image scores beside bicubic's."""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from jsrdn.cli.launch import together, work_folder
from jsrdn.cli.options import add_config_arguments, settings_from

if TYPE_CHECKING:
    from jsrdn.config import Settings
    from jsrdn.models.model_file import ModelFile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("checkpoint", type=Path, help="final.safetensors or checkpoint.safetensors")
    parser.add_argument("--split", choices=["val", "test"], default="test", help="default: test")
    parser.add_argument("--work-dir", type=Path, metavar="DIR", help="default: a new folder beside the model")
    parser.add_argument(
        "--show-dir", type=Path, metavar="DIR", help="draw LR, edges, SR and HR of each image"
    )


def run(args: argparse.Namespace) -> None:
    from jsrdn.models.model_file import ModelFile

    settings, file = settings_from(args), ModelFile.read(args.checkpoint)
    default = args.checkpoint.parent / args.split
    with together(settings.runtime.device), work_folder(args.work_dir, default) as work_dir:
        score_with_progress(settings, file, args.split, work_dir, args.show_dir)


def score_with_progress(
    settings: "Settings", file: "ModelFile", split: str, work_dir: Path, show_dir: Path | None
) -> None:
    from jsrdn.cli.display import console, print_metrics, print_pairings, size_of
    from jsrdn.cli.progress import progress_bar
    from jsrdn.datasets.readers import read_data
    from jsrdn.engine.testing import score_model

    data = read_data(settings.data, needs_boxes=bool(settings.model.detector))
    records = data.split(split)
    print_pairings(data.pairings)
    with progress_bar() as progress:
        track = partial(progress.track, task_id=progress.add_task(split, total=None, note=""))
        metrics = score_model(settings, file, data, split, work_dir, show_dir, track, console.print)
    print_metrics(f"{split}: {size_of(records, data)}", metrics)
    written = ["metrics.json", *(["detections.json"] if "AP" in metrics else [])]
    console.print("Results: " + ", ".join(str(work_dir / name) for name in written))
    if show_dir:
        console.print(f"Pictures: {show_dir}")
