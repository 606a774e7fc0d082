"""Scoring a trained model on one split."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from jsrdn import ranks
from jsrdn.config import Settings
from jsrdn.datasets.augment import Degradation
from jsrdn.datasets.bands import same_units
from jsrdn.datasets.records import DataSet, Record
from jsrdn.engine.hardware import Hardware
from jsrdn.engine.loading import tile_loader
from jsrdn.engine.score_files import write_picture, write_scores
from jsrdn.errors import UserError
from jsrdn.evaluation.image_quality import Sums
from jsrdn.evaluation.lpips import LPIPS
from jsrdn.evaluation.metric import SplitMetric
from jsrdn.models.model_file import ModelFile
from jsrdn.models.sr_detector import SRDetector
from jsrdn.structures import Tile

Batches = Iterable[list[Tile]]


def load_model(settings: Settings, file: ModelFile, hardware: Hardware) -> SRDetector:
    model = SRDetector(settings.model.sr, settings.model.detector, file.description.classes, file.bands)
    file.load_into(model)
    return hardware.place(model).eval()


def score_model(
    settings: Settings,
    file: ModelFile,
    data: DataSet,
    split: str,
    work_dir: Path,
    show_dir: Path | None = None,
    track: Callable[[Batches], Batches] = iter,
    say: Callable[[str], None] = print,
    bicubic: dict[object, Sums] | None = None,
) -> dict[str, float]:
    """Writes the scores and the detections into `work_dir`.

    `track` wraps the tiles, for a progress bar. `say` takes a notice. `bicubic` is `SplitMetric`'s.
    """
    data = _on_the_models_scale(data, file)
    records = data.split(split, with_boxes=bool(settings.model.detector))
    hardware = Hardware.choose(settings.runtime)
    model = load_model(settings, file, hardware)
    data_labels = _match_classes(file, data, records) if model.detector else np.zeros(0, int)
    threshold = file.description.score_threshold
    spoilt = settings.data.test_degrade  # and then bicubic's shared sums are of other pixels
    metric = SplitMetric(
        records, threshold, _lpips(settings, model, hardware, say), None if spoilt else bicubic
    )
    loader = tile_loader(records, model, hardware, Degradation(spoilt, "data.test_degrade"))
    for folder in filter(None, (work_dir, show_dir)):
        folder.mkdir(parents=True, exist_ok=True)  # a bad path should fail before the work, not after
    for (tile,) in track(loader):
        with hardware.autocast():
            (prediction,) = model([tile.sample.lr])
        if prediction.detections is not None:
            found = prediction.detections._replace(labels=data_labels[prediction.detections.labels])
            prediction = replace(prediction, detections=found.select(found.labels >= 0))
        metric.process([tile], [prediction])
        if show_dir:
            write_picture(tile, prediction, records[tile.record], threshold, show_dir)
    metrics = metric.evaluate()
    ranks.on_first(lambda: write_scores(data, split, metric, metrics, work_dir))
    return metrics


def _on_the_models_scale(data: DataSet, file: ModelFile) -> DataSet:
    ours, theirs = data.bands, file.bands
    file.require_bands(len(ours), f"the images in {data.root}")
    if not same_units(ours, theirs):
        raise UserError(
            f"{file.path} was trained on values up to {theirs.peak:.4g}, but those in {data.root} reach "
            f"{ours.peak:.4g}. Convert them to its units with gdal_translate -scale, or train on this data."
        )
    return data.with_bands(replace(ours, value_range=theirs.value_range))


def _lpips(
    settings: Settings, model: SRDetector, hardware: Hardware, say: Callable[[str], None]
) -> LPIPS | None:
    try:
        if settings.metrics.lpips and model.sr.scale > 1:
            return LPIPS(settings.metrics.lpips, hardware.device)
    except UserError as error:
        say(f"LPIPS is left out. {error}")
    return None


def _match_classes(file: ModelFile, data: DataSet, records: list[Record]) -> np.ndarray:
    """For each class of the model, the data's class of that name, or -1."""
    known = file.description.classes
    if len(known) == len(data.classes) == 1:
        return np.array([0])  # "car" in one set is "vehicle" in the next
    present = {data.classes[label] for record in records for label in record.objects.labels}
    if unknown := sorted(present - set(known)):
        raise UserError(
            f"{data.root} has boxes of class '{unknown[0]}', but {file.path} knows only: {', '.join(known)}. "
            "Rename the class, or train on this data."
        )
    return np.array([data.classes.index(name) if name in data.classes else -1 for name in known])
