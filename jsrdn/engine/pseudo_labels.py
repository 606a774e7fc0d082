"""A model's boxes on unlabelled pictures, as COCO labels for another model to learn from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from jsrdn.datasets.checks.landmarks import LandmarkIndex, find_landmarks
from jsrdn.datasets.records import Record, SplitData
from jsrdn.datasets.sources import held_out_scenes, is_of_scenes
from jsrdn.errors import UserError
from jsrdn.evaluation.centres import REACH
from jsrdn.inference.pipeline import Options
from jsrdn.inference.predictor import Predictor
from jsrdn.raster.views import TurnedImage, reoriented
from jsrdn.structures import Detections, box_centres, longer_sides, xywh
from jsrdn.utils.progress import SILENT, Progress

LONG = 8.0  # metres: the longer side of a lorry's or a bus's box
VIEWS = (1, 7, 2, 6, 3, 5, 4, 8)  # as EXIF orientations; the first few differ most


class Thresholds(NamedTuple):
    sure: float = 0.6  # from here a box is an object
    unsure: float = 0.2  # from here it is a crowd box, which counts neither way


def without_held_out(records: list[Record], others: Sequence[SplitData]) -> list[Record]:
    """Those that show no ground of the others' val and test, by scene name or by their landmarks."""
    scenes = set[str]().union(*map(held_out_scenes, others))
    held_out = [r for data in others for split in ("val", "test") for r in data.splits.get(split, [])]
    if not held_out:
        return records
    index = LandmarkIndex(
        [find_landmarks(r.image, r.bounds, side) for r in held_out for side in (False, True)]
    )
    return [
        record
        for record in records
        if not is_of_scenes(record.image.path, scenes)
        and index.find(find_landmarks(record.image, record.bounds), np.ones(len(index.images), bool)) is None
    ]


def pseudo_labels(
    model: Predictor,
    root: Path,
    records: list[Record],
    views: int,
    thresholds: Thresholds,
    bands: Sequence[int] | None = None,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """The content of a COCO file, whose file names start from `root`."""
    for record in records:
        if record.gsd is None:
            raise UserError(f"{record.image.path} states no resolution. Give it with --gsd.")
    images, annotations = [], []
    for number, record in enumerate(records, 1):
        assert record.gsd is not None
        name = record.image.path.relative_to(root).as_posix()
        images.append({"id": number, "file_name": name, "gsd": record.gsd})
        options = Options(gsd=record.gsd, bands=bands, score=thresholds.unsure / 2, image=False)
        with model.opened(record.image.path, options) as job:
            each = [_detect(model, reoriented(job.scene.image, view), options) for view in VIEWS[:views]]
        found = fuse_views(each, REACH / 2 / record.gsd)
        found = found.select(found.scores >= thresholds.unsure)
        for box, score, label, length in zip(*found, longer_sides(found.boxes) * record.gsd, strict=True):
            annotations.append(
                {
                    "image_id": number,
                    "category_id": int(label) + 1,
                    "bbox": np.round(xywh(box), 1).tolist(),
                    "score": round(float(score), 2),
                    **({"iscrowd": 1} if score < thresholds.sure else {}),
                    **({"long": True} if length >= LONG else {}),
                }
            )
        progress.update("labelling", number, len(records), "images")
    return {
        "info": {"description": f"Model-labelled by {model.name}"},
        "images": images,
        "annotations": [{"id": n, **own} for n, own in enumerate(annotations, 1) if min(own["bbox"][2:]) > 0],
        "categories": [{"id": n, "name": name} for n, name in enumerate(model.description.classes, 1)],
    }


def fuse_views(views: Sequence[Detections], reach: float) -> Detections:
    """Boxes with centres within `reach` are one object. Its score is the mean, with 0 for a view's miss."""
    found = Detections.joined(views)
    view = np.arange(len(views)).repeat([len(each.scores) for each in views])
    centres, free, fused = box_centres(found.boxes), np.ones(len(view), bool), []
    tree = KDTree(centres)
    for best in np.argsort(-found.scores, kind="stable"):
        if not free[best]:
            continue
        # A long object's centre is less certain.
        own_reach = max(reach, np.ptp(found.boxes[best].reshape(2, 2), axis=0).min() / 4)
        near = np.array(tree.query_ball_point(centres[best], own_reach))
        near = near[free[near] & (found.labels[near] == found.labels[best])]
        free[near] = False
        near = near[np.argsort(-found.scores[near], kind="stable")]
        own = found.select(near[np.unique(view[near], return_index=True)[1]])
        box = np.average(own.boxes, axis=0, weights=own.scores)
        fused.append(Detections(box[None], own.scores.sum(keepdims=True) / len(views), own.labels[:1]))
    return Detections.joined(fused)


def _detect(model: Predictor, view: TurnedImage, options: Options) -> Detections:
    found = model.find(view, options)
    return found._replace(boxes=view.to_source(found.boxes))
