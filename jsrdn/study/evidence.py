"""The scores of a study's runs, image by image."""

from functools import cached_property
from pathlib import Path

import numpy as np

from jsrdn.datasets.records import SplitData
from jsrdn.evaluation.bootstrap import draw_counts, resampled_ap, resampled_mean
from jsrdn.evaluation.coco_export import from_coco_results
from jsrdn.evaluation.detection import Matches, match
from jsrdn.study.running import Result
from jsrdn.study.units import independent_units
from jsrdn.utils.files import read_json

IOU_LEVELS = {"AP": slice(None), "AP50": slice(0, 1), "AP75": slice(5, 6)}


class Evidence:
    """Every run is scored on the same resamples, which is what pairs a difference."""

    def __init__(self, data: SplitData, split: str) -> None:
        self.data, self.split, self.records = data, split, data.split(split)
        self.units = independent_units(self.records)
        self._matches: dict[Path, Matches] = {}
        self._ap: dict[Path, np.ndarray] = {}

    @cached_property
    def _counts(self) -> np.ndarray:
        return draw_counts(self.units.of_images)

    def matches(self, result: Result) -> Matches:
        if result.scores not in self._matches:
            found = from_coco_results(self.data, self.split, read_json(result.scores / "detections.json"))
            self._matches[result.scores] = match([record.objects for record in self.records], found)
        return self._matches[result.scores]

    def resampled(self, result: Result, metric: str) -> np.ndarray:
        if metric not in IOU_LEVELS:
            images = read_json(result.scores / "image_scores.json")
            return resampled_mean(np.array([image.get(metric, np.nan) for image in images]), self._counts)
        if result.scores not in self._ap:
            self._ap[result.scores] = resampled_ap(self.matches(result), self._counts)
        return self._ap[result.scores][:, IOU_LEVELS[metric]].mean(axis=1)
