"""All the scores of a split, gathered tile by tile."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from mmengine.evaluator import BaseMetric

from jsrdn import ranks
from jsrdn.datasets.records import Record
from jsrdn.evaluation.detection import detection_scores
from jsrdn.evaluation.false_alarms import Ground, survey
from jsrdn.evaluation.image_quality import Sums, image_scores, mean_scores, quality_sums
from jsrdn.evaluation.lpips import LPIPS
from jsrdn.raster.resample import enlarge_pixels
from jsrdn.structures import Detections, Prediction, Tile


class _TileResult(NamedTuple):
    record: int
    sums: list[Sums]  # the model's, then bicubic's
    detections: Detections | None
    ground: Ground | None  # None without detections or a resolution


class SplitMetric(BaseMetric):
    """After `evaluate`, `detections` and `image_scores` hold each record's boxes and image scores.

    `bicubic` keeps bicubic's sums, which are the same for every model that is scored on these records.
    """

    default_prefix = ""

    def __init__(
        self,
        records: list[Record],
        threshold: float | None = None,
        lpips: LPIPS | None = None,
        bicubic: dict[object, Sums] | None = None,
    ) -> None:
        super().__init__()
        self.records, self.threshold, self.lpips = records, threshold, lpips
        self.detections: list[Detections] = []
        self.image_scores: list[dict[str, float]] = []
        self._bicubic = {} if bicubic is None else bicubic

    def process(self, data_batch: Sequence[Tile], data_samples: Sequence[Prediction]) -> None:
        for tile, prediction in zip(data_batch, data_samples, strict=True):
            sums = self._quality_sums(tile, prediction.image)
            record, found, ground = self.records[tile.record], prediction.detections, None
            if found is not None:
                boxes = record.bounds.clip(found.boxes + np.array(tile.window[:2] * 2))
                # A box in the overlap of two tiles belongs to the one that holds its centre.
                found = found._replace(boxes=boxes).select(tile.core.holds_centres(boxes))
                ground = survey(tile, record.objects, found, record.gsd) if record.gsd else None
            self.results.append(_TileResult(tile.record, sums, found, ground))

    def _quality_sums(self, tile: Tile, image: np.ndarray) -> list[Sums]:
        sample, bands = tile.sample, self.records[tile.record].bands
        core = tile.core._replace(x=tile.core.x - tile.window.x, y=tile.core.y - tile.window.y)
        scale = len(sample.hr) // len(sample.lr)
        if scale == 1 or not self.records[tile.record].real_hr:
            return [{}, {}]  # the model was given the finest image that there is
        key = (tile.record, tile.core, tile.window, scale, bands, self.lpips is None)
        images = [image] if key in self._bicubic else [image, enlarge_pixels(sample.lr, scale)]
        sums = [quality_sums(each, sample, core, bands) for each in images]
        if self.lpips:
            for own, distance in zip(sums, self.lpips.sums(images, sample, core, bands.rgb), strict=True):
                own["LPIPS"] = distance
        return [sums[0], self._bicubic.setdefault(key, sums[-1])]

    def evaluate(self, size: int = 0) -> dict[str, float]:
        """MMEngine's would gather the processes' results through files in the current folder."""
        results = ranks.all_shares(self.results)
        self.results.clear()
        return self.compute_metrics(results)

    def compute_metrics(self, results: list[_TileResult]) -> dict[str, float]:
        tiles = defaultdict(list)
        for result in results:
            tiles[result.record].append(result)
        by_record = [tiles[index] for index in range(len(self.records))]
        self.image_scores, bicubic = (
            [image_scores([tile.sums[side] for tile in own]) for own in by_record] for side in (0, 1)
        )
        metrics = mean_scores(self.image_scores)
        metrics |= {f"{name}_bicubic": score for name, score in mean_scores(bicubic).items()}
        if by_record[0][0].detections is None:
            return metrics
        self.detections = [Detections.joined(t.detections for t in own if t.detections) for own in by_record]
        ids = [record.image_id for record in self.records]
        order = sorted(range(len(ids)), key=lambda index: (isinstance(ids[index], str), ids[index]))
        truths, founds = [self.records[i].objects for i in order], [self.detections[i] for i in order]
        grounds = [tile.ground for own in by_record for tile in own if tile.ground]
        known = grounds if len(grounds) == len(results) else []
        return detection_scores(truths, founds, self.threshold, known) | metrics
