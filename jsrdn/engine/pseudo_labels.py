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
from jsrdn.inference.predictor import Predictor
from jsrdn.structures import Detections, box_centres, longer_sides, xywh
from jsrdn.utils.progress import SILENT, Progress

MAX_PIXELS = 2**26  # each picture is turned in memory
LONG = 8.0  # metres: the longer side of a lorry's or a bus's box
# Whether a view is transposed, and its steps down and across. The first few differ most.
VIEWS = [(False, 1, 1), (True, -1, -1), (False, 1, -1), (True, -1, 1)]
VIEWS += [(False, -1, -1), (True, 1, 1), (False, -1, 1), (True, 1, -1)]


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
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """The content of a COCO file, whose file names start from `root`."""
    for record in records:
        if record.gsd is None:
            raise UserError(f"{record.image.path} states no resolution. Give it with --gsd.")
        if record.image.width * record.image.height > MAX_PIXELS:
            raise UserError(f"{record.image.path} has over {MAX_PIXELS:,} pixels. Cut it with gdal_retile.")
    images, annotations = [], []
    for number, record in enumerate(records, 1):
        assert record.gsd is not None
        name = record.image.path.relative_to(root).as_posix()
        images.append({"id": number, "file_name": name, "gsd": record.gsd})
        each = [_detect(model, record, view, thresholds.unsure / 2) for view in VIEWS[:views]]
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
        near = np.array(
            tree.query_ball_point(
                centres[best], max(reach, np.ptp(found.boxes[best].reshape(2, 2), axis=0).min() / 4)
            )
        )
        near = near[free[near] & (found.labels[near] == found.labels[best])]
        free[near] = False
        near = near[np.argsort(-found.scores[near], kind="stable")]
        own = found.select(near[np.unique(view[near], return_index=True)[1]])
        box = np.average(own.boxes, axis=0, weights=own.scores)
        fused.append(Detections(box[None], own.scores.sum(keepdims=True) / len(views), own.labels[:1]))
    return Detections.joined(fused)


def _detect(model: Predictor, record: Record, view: tuple[bool, int, int], min_score: float) -> Detections:
    (transposed, down, across), (pixels, valid) = view, record.image.read(record.bounds)
    shown = np.ma.masked_array(pixels, ~valid[..., None].repeat(pixels.shape[2], 2))[::down, ::across]
    result = model.predict(
        shown.swapaxes(0, 1) if transposed else shown, gsd=record.gsd, score=min_score, image=False
    )
    corners = result.boxes.reshape(-1, 2, 2)[..., :: -1 if transposed else 1]
    corners = np.where(np.array([across, down]) < 0, record.bounds[2:] - corners, corners)
    labels = np.array([model.description.classes.index(name) for name in result.labels], np.int64)
    return Detections(np.sort(corners, axis=1).reshape(-1, 4), result.scores, labels)
