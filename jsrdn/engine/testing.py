"""Scoring a trained model on one split."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from jsrdn.config.schema import Settings
from jsrdn.datasets.checks.footprints import trained_on
from jsrdn.datasets.readers.shapes import class_name
from jsrdn.datasets.records import Record, SplitData
from jsrdn.datasets.transforms.augment import Degradation
from jsrdn.deploy.hardware import Hardware
from jsrdn.deploy.torch_backend import TorchBackend
from jsrdn.engine import distributed
from jsrdn.engine.pictures import write_pictures
from jsrdn.engine.score_files import write_scores
from jsrdn.errors import UserError
from jsrdn.evaluation.lpips import LPIPS
from jsrdn.evaluation.metric import Evaluator, RecordResult, summarise
from jsrdn.inference.model_format import Description, require_bands
from jsrdn.inference.pipeline import Pipeline
from jsrdn.inference.scaling import same_units
from jsrdn.models.model_file import ModelFile
from jsrdn.models.sr_detector import SRDetector
from jsrdn.utils.progress import SILENT, Progress


def load_model(settings: Settings, file: ModelFile, hardware: Hardware) -> SRDetector:
    detector = file.with_own_head(settings.model.detector)
    model = SRDetector(settings.model.sr, detector, file.description.classes, file.bands)
    file.load_into(model)
    return hardware.place(model).eval()


def config_evaluator(
    settings: Settings, file: ModelFile, data: SplitData, split: str, progress: Progress = SILENT
) -> Evaluator:
    """With the networks as the config builds them, in torch."""
    hardware = Hardware.choose(settings.runtime)
    model = load_model(settings, file, hardware)
    pipeline = Pipeline(TorchBackend(model, hardware), file.description)
    evaluator = model_evaluator(pipeline, file.path, data, split, settings.data.test_reduce)
    evaluator.by_config = True
    if not settings.data.overfit:
        refuse_trained_ground(file.description, file.path, evaluator.records, split)
    if settings.data.test_degrade:
        evaluator.degrade = Degradation(settings.data.test_degrade, "data.test_degrade")
    try:
        if settings.metrics.lpips and model.sr.scale > 1:
            evaluator.lpips = LPIPS(settings.metrics.lpips, hardware.device)
    except UserError as error:
        progress.say(f"LPIPS is left out. {error}")
    return evaluator


def model_evaluator(
    pipeline: Pipeline, path: Path, data: SplitData, split: str, reduction: float | None
) -> Evaluator:
    """`path` is the model's file, for messages."""
    about = pipeline.description
    ours, theirs = data.bands, about.band_ranges
    require_bands(path, about, len(ours), f"the images in {data.root}")
    if about.values == "fixed" and same_units(ours, theirs):
        # It is the peak of the image scores, which can then be compared between data sets.
        data = data.with_bands(replace(ours, value_range=theirs.value_range))
    elif about.values == "fixed" and not about.detector:
        raise UserError(
            f"{path} was trained on values up to {theirs.peak:.4g}, but those in {data.root} reach "
            f"{ours.peak:.4g}. Convert them to its units with gdal_translate -scale, or train on this data."
        )
    if not about.detector and reduction not in (None, about.scale):
        raise UserError(f"{path} has no detector, so only --reduce {about.scale} gives it a score.")
    records = data.split(split, with_boxes=bool(about.detector))
    labels = _match_classes(about.classes, path, data, records) if about.detector else None
    return Evaluator(pipeline, records, labels, reduction)


def refuse_trained_ground(model: Description, path: Path, records: list[Record], split: str) -> None:
    if seen := trained_on(records, model.trained_on):
        more = f" and {len(seen) - 1:,} more of its images" * (len(seen) > 1)
        raise UserError(
            f"{path} was trained on the ground of {seen[0].image.path}{more}, so '{split}' is not held out.\n"
            "Test on the folder as it was in training, or on other places."
        )


def score_records(evaluator: Evaluator, progress: Progress = SILENT) -> list[RecordResult]:
    """The processes share the records, and each gets all the results."""
    own, results = distributed.shard(range(len(evaluator.records))), []
    for done, index in enumerate(own, 1):
        results.append(evaluator.score(index, progress if len(own) == 1 else SILENT))
        progress.update("scoring", done, len(own), "images")
    return distributed.gather_shards(results)


def run_test(
    evaluator: Evaluator,
    data: SplitData,
    split: str,
    work_dir: Path,
    show_dir: Path | None = None,
    progress: Progress = SILENT,
) -> dict[str, float]:
    """Writes the scores and the detections into `work_dir`, and returns the scores."""
    for folder in filter(None, (work_dir, show_dir)):
        folder.mkdir(parents=True, exist_ok=True)  # a bad path should fail before the work, not after
    records, results = evaluator.records, score_records(evaluator, progress)
    noted = defaultdict(list)
    for record, result in zip(records, results, strict=True):
        for note in result.notes:
            noted[note].append(record.image.path.name)
    for note, (first, *others) in noted.items():
        progress.say(f"Note on {first}{f' and {len(others):,} more' * bool(others)}: {note}.")
    metrics = summarise(records, results, evaluator.pipeline.description.score_threshold)
    distributed.run_on_main(lambda: write_scores(data, split, results, metrics, work_dir))
    if show_dir:
        for done, index in enumerate(own := distributed.shard(range(len(records))), 1):
            write_pictures(evaluator, index, results[index].detections, show_dir)
            progress.update("drawing", done, len(own), "images")
    return metrics


def _match_classes(known: list[str], path: Path, data: SplitData, records: list[Record]) -> np.ndarray:
    """For each class of the model, the data's class of that name, or -1."""
    known = [class_name(name) for name in known]
    if len(known) == len(data.classes) == 1:
        return np.array([0])  # "car" in one set is "vehicle" in the next
    present = {data.classes[label] for record in records for label in record.objects.labels}
    if unknown := sorted(present - set(known)):
        raise UserError(
            f"{data.root} has boxes of '{unknown[0]}', but {path} knows only: {', '.join(known)}. "
            "Rename the class, or train on this data."
        )
    return np.array([data.classes.index(name) if name in data.classes else -1 for name in known])
