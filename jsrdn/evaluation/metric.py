"""All the scores of a split, from what the prediction pipeline makes of each record."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from jsrdn.datasets.inputs import DegradedImage, ModelInput, model_input
from jsrdn.datasets.records import Record
from jsrdn.datasets.transforms.augment import Degradation
from jsrdn.evaluation.centres import centre_scores
from jsrdn.evaluation.detection import detection_scores
from jsrdn.evaluation.false_alarms import Ground, measure_ground
from jsrdn.evaluation.image_quality import Sums, image_scores, mean_scores, quality_sums
from jsrdn.evaluation.lpips import LPIPS
from jsrdn.evaluation.oriented import angle_error, oriented_ap50
from jsrdn.inference.pipeline import Options, Pipeline
from jsrdn.inference.scene import Scene
from jsrdn.inference.tiling import TileResult
from jsrdn.models.tensors import enlarge_pixels
from jsrdn.raster.resample import fill_holes
from jsrdn.structures import Detections, Objects, Sample
from jsrdn.utils.progress import SILENT, Progress


class RecordResult(NamedTuple):
    detections: Detections | None  # in the record's pixels, with the data's labels
    image_scores: dict[str, float]
    bicubic_scores: dict[str, float]
    grounds: list[Ground]
    notes: list[str]


@dataclass
class Evaluator:
    pipeline: Pipeline
    records: list[Record]
    labels: np.ndarray | None  # for each class of the model, the data's or -1. None leaves the detector out.
    reduction: float | None = None  # by default the model's scale
    degrade: Degradation | None = None
    lpips: LPIPS | None = None
    by_config: bool = False  # then an image that states no resolution is HR like the training images
    finest: float | None = (
        None  # in the place of `reduction`: metres a pixel that finer images are reduced to
    )
    bicubic: dict[object, Sums] = field(default_factory=dict)  # a cache, which models may share

    def input_of(self, index: int) -> ModelInput:
        record, reduction = self.records[index], self.reduction
        if self.finest and record.gsd:
            reduction = max(1, round(self.finest / record.gsd, 6))
        given = model_input(record, self.pipeline.description.scale, reduction, with_hr=not self.finest)
        if self.degrade is None:
            return given
        image = DegradedImage.of(given.image, degrade=self.degrade, ranges=record.bands, seed=index)
        return replace(given, image=image)

    def score(self, index: int, progress: Progress = SILENT) -> RecordResult:
        record, given = self.records[index], self.input_of(index)
        # Every box is kept, for AP. A weak one never changes a better one, so the rest are `predict`'s.
        gsd, own_gsd, notes = given.gsd, self.pipeline.description.gsd, []
        if gsd is None and own_gsd and self.by_config:
            gsd = own_gsd * math.sqrt(math.prod(given.zoom))
            notes = [f"it states no resolution, and counts as HR of the model's {own_gsd:.2g} m: see --gsd"]
        options = Options(gsd=gsd, score=0, image=given.has_hr, boxes=self.labels is not None)
        job, sums = self.pipeline.plan(given.image, options), list[tuple[Sums, Sums]]()
        if job.no_search and job.no_search.needs_gsd:
            raise job.no_search.error(record.image.path)
        found = job.run(lambda tile: sums.append(self._quality_sums(index, job.scene, tile)), progress)
        ours, bicubic = (image_scores([tile[side] for tile in sums]) if sums else {} for side in (0, 1))
        if self.labels is None:
            return RecordResult(None, ours, bicubic, [], job.notes)
        found = found._replace(labels=self.labels[found.labels]).moved(given.zoom, given.origin)
        found = found.select(found.labels >= 0).clipped(record.bounds)
        grounds = list(measure_ground(record, found, record.gsd)) if record.gsd else []
        return RecordResult(found, ours, bicubic, grounds, notes + job.notes)

    def _quality_sums(self, index: int, scene: Scene, tile: TileResult) -> tuple[Sums, Sums]:
        """The model's and bicubic's, each of the values that `predict` would write."""
        if tile.sr is None:
            return {}, {}
        record, scale = self.records[index], self.pipeline.description.scale
        bands, key = record.bands, (scene.image, tile.window, tile.core, record.bands, self.lpips is None)

        def pixels(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
            return bands.scaled(fill_holes(values, valid).astype(scene.image.layout.dtype))

        written = [scene.restored(tile.window, tile.sr, scale)]
        unclipped = replace(scene, scaling=scene.scaling._replace(limits=None))
        if key not in self.bicubic and (read := unclipped.read(scene.image, tile.window)):
            written.append(unclipped.restored(tile.window, enlarge_pixels(read[0], scale), scale))
        images = [pixels(*each) for each in written]
        hr, valid, _ = record.read(tile.window.enlarged(scale).shifted(*record.bounds[:2]), scale)
        sample = Sample(pixels(*scene.image.read(tile.window)), hr, valid & written[0][1], Objects())
        core = tile.core.shifted(-tile.window.x, -tile.window.y).enlarged(scale)
        sums = [quality_sums(image, sample, core, bands) for image in images]
        if self.lpips:
            for own, distance in zip(sums, self.lpips.sums(images, sample, core, bands.rgb), strict=True):
                own["LPIPS"] = distance
        return sums[0], self.bicubic.setdefault(key, sums[-1])


def summarise(
    records: list[Record], results: list[RecordResult], threshold: float | None = None
) -> dict[str, float]:
    """The keys of metrics.json. Without a `threshold`, the one with the best F1 is taken."""
    metrics = mean_scores(result.image_scores for result in results)
    metrics |= {f"{name}_bicubic": v for name, v in mean_scores(r.bicubic_scores for r in results).items()}
    # In the order of their ids, by which pycocotools breaks ties.
    pairs = sorted(
        zip(records, results, strict=True), key=lambda p: (isinstance(p[0].image_id, str), p[0].image_id)
    )
    truths = [record.objects for record, _ in pairs]
    if not (founds := [result.detections for _, result in pairs if result.detections is not None]):
        return metrics
    metrics = oriented_ap50(truths, founds) | metrics
    sides = [record.image.pixel_sides or (record.gsd, record.gsd) for record, _ in pairs if record.gsd]
    if len(sides) < len(records):
        return detection_scores(truths, founds, threshold) | metrics
    scores = detection_scores(truths, founds, threshold, [g for result in results for g in result.grounds])
    kept = [found.select(found.scores >= scores["score_threshold"]) for found in founds]
    return scores | centre_scores(truths, kept, sides) | angle_error(truths, kept, sides) | metrics
