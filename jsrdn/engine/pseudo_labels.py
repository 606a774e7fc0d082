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
from jsrdn.raster.views import reoriented
from jsrdn.rectangles import boxes_around, coco_outline, corners_of, rectangles_of
from jsrdn.structures import Detections, box_centres, xywh
from jsrdn.utils.progress import SILENT, Progress

LONG, LONG_UPRIGHT = 7.0, 8.0  # metres: the length of a lorry or a bus, and the side of its loose box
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
            turned = (reoriented(job.scene.image, view) for view in VIEWS[:views])
            each = [view.to_source(model.find(view, options)) for view in turned]
        found = fuse_views(each, REACH / 2 / record.gsd)
        found = found.select(found.scores >= thresholds.unsure)
        lengths, oriented = rectangles_of(found.outlines)[:, 2] * record.gsd, found.corners is not None
        for box, score, label, corners, length in zip(*found[:3], found.outlines, lengths, strict=True):
            annotations.append(
                {
                    "image_id": number,
                    "category_id": int(label) + 1,
                    "bbox": np.round(xywh(box), 1).tolist(),
                    **(coco_outline(corners.round(1)) if oriented else {}),
                    "score": round(float(score), 2),
                    **({"iscrowd": 1} if score < thresholds.sure else {}),
                    **({"long": True} if length >= (LONG if oriented else LONG_UPRIGHT) else {}),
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
    tree, widths = KDTree(centres), rectangles_of(found.outlines)[:, 3]
    for best in np.argsort(-found.scores, kind="stable"):
        if not free[best]:
            continue
        # A long object's centre is less certain.
        own_reach = max(reach, widths[best] / 4)
        near = np.array(tree.query_ball_point(centres[best], own_reach))
        near = near[free[near] & (found.labels[near] == found.labels[best])]
        free[near] = False
        near = near[np.argsort(-found.scores[near], kind="stable")]
        own = found.select(near[np.unique(view[near], return_index=True)[1]])
        fused.append(_mean(own)._replace(scores=own.scores.sum(keepdims=True) / len(views)))
    return Detections.joined(fused)


def _mean(found: Detections) -> Detections:
    """One box, weighted by the scores."""
    if found.corners is None:
        return found.select(np.s_[:1])._replace(boxes=np.average(found.boxes, 0, found.scores, keepdims=True))
    rectangles = rectangles_of(found.corners)
    mean = np.average(rectangles, 0, found.scores, keepdims=True)
    mean[:, 4] = np.angle(found.scores @ np.exp(2j * rectangles[:, 4])) / 2  # 179° and 1° are 0° on average
    return found.select(np.s_[:1])._replace(boxes=boxes_around(corners := corners_of(mean)), corners=corners)
