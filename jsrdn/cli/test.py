"""Score a model on labelled images: boxes, counts, and its SR image beside bicubic's."""

import argparse
from pathlib import Path

from jsrdn import load
from jsrdn.cli.display import print_metrics, print_pairings, size_of
from jsrdn.cli.progress import TerminalProgress, console
from jsrdn.cli.runs import settings_from, work_folder
from jsrdn.config.schema import DataSource, Settings
from jsrdn.datasets.bands import measure_bands
from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.checks.footprints import trained_on
from jsrdn.datasets.readers import read_folder, split_data
from jsrdn.datasets.readers.layers import LAYOUTS as VECTOR_LAYOUTS
from jsrdn.datasets.records import SplitData
from jsrdn.datasets.sources import read_sources
from jsrdn.datasets.splits.labelled import pooled
from jsrdn.engine import distributed
from jsrdn.engine.testing import config_evaluator, model_evaluator, refuse_trained_ground, run_test
from jsrdn.errors import UserError, first_line
from jsrdn.evaluation.metric import Evaluator
from jsrdn.inference.model_format import SHIPPED_FILE
from jsrdn.models.model_file import ModelFile

ALL = "all"


def run(args: argparse.Namespace) -> None:
    if args.model is None:
        args.config, args.model = None, args.config
    if args.reduce_to and (args.config or args.reduce):
        raise UserError("--reduce-to is for a test without a config and without --reduce. Leave one out.")
    flags = {"data.gsd": args.gsd, "data.test_reduce": args.reduce, "data.rgb_bands": args.bands}
    flags["data.class_field"] = args.class_field
    flags |= {
        f"runtime.{key}": vars(args)[key] for key in ("device", "precision") if vars(args)[key] != "auto"
    }
    settings = settings_from(args, flags, args.model) if args.config else None
    with distributed.process_group(settings.runtime.device if settings else args.device):
        evaluator, data, split = _by_config(args, settings) if settings else _by_model_file(args)
        with work_folder(args.work_dir, args.model.parent / split) as work_dir:
            score_with_progress(evaluator, data, split, work_dir, args.show_dir)


def _by_config(args: argparse.Namespace, settings: Settings) -> tuple[Evaluator, SplitData, str]:
    if (split := args.split or "test") == ALL:
        raise UserError("--split all is for a test without a config. Leave one of them out.")
    file, data = ModelFile.read(args.model), read_sources(settings.data, bool(settings.model.detector))
    return config_evaluator(settings, file, data, split, TerminalProgress()), data, split


def _by_model_file(args: argparse.Namespace) -> tuple[Evaluator, SplitData, str]:
    if args.model.suffix == ".py":
        raise UserError(f"{args.model} is a config. Give the model file after it.")
    if args.data is None or args.cfg_options:
        raise UserError("A test without a config needs --data DIR, and takes no --cfg-options.")
    model = load(args.model, device=args.device, precision=args.precision)
    try:
        source = DataSource(
            root=args.data,
            gsd=args.gsd,
            rgb_bands=args.bands,
            class_field=args.class_field,
            test_reduce=args.reduce,
        )
    except ValueError as error:
        raise UserError(f"An option is wrong: {first_line(error)}. See jsrdn test --help.") from error
    about = model.description
    data = read_folder(source, bool(about.detector), Findings())
    if args.bands and data.layout not in VECTOR_LAYOUTS:
        raise UserError(
            f"--bands is for GeoJSON and other GIS labels, and {data.root} is {data.layout}. Leave it out."
        )
    # Another model may have trained on this folder, so only what training would hold out is scored.
    split = args.split or (ALL if model.path == SHIPPED_FILE and list(data.splits) == ["train"] else "test")
    data = pooled(data, ALL) if split == ALL else split_data(data, Findings())
    reduction = args.reduce or (1 if about.detector else about.scale)
    if reduction != 1 or not about.detector:  # the image scores need one range for all images
        data = data.with_bands(measure_bands(data, None))
    evaluator = model_evaluator(model, model.path, data, split, reduction)
    if args.reduce_to and not about.detector:
        raise UserError(f"{model.path} has no detector, so --reduce-to gives it no score. Leave it out.")
    evaluator.finest = args.reduce_to
    if args.split != ALL:
        refuse_trained_ground(about, model.path, evaluator.records, split)
    elif seen := trained_on(evaluator.records, about.trained_on):
        console.print(f"The model was trained on {len(seen):,} of these images: the scores are not held out.")
    return evaluator, data, split


def score_with_progress(
    evaluator: Evaluator, data: SplitData, split: str, work_dir: Path, show_dir: Path | None
) -> None:
    print_pairings(data.pairings)
    with TerminalProgress() as progress:
        metrics = run_test(evaluator, data, split, work_dir, show_dir, progress)
    print_metrics(f"{split}: {size_of(evaluator.records, data)}", metrics)
    if "AP" in metrics and "centre_F1" not in metrics:
        console.print("Scores by centres need the resolution of every image. Give it with --gsd.")
    written = ["metrics.json", *(["detections.json"] if "AP" in metrics else [])]
    console.print("Results: " + ", ".join(str(work_dir / name) for name in written))
    if show_dir:
        console.print(f"Pictures: {show_dir}")
