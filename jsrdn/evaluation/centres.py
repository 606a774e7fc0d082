"""Scores by centres, for labels whose boxes are too rough for IoU, and the error of a count."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from jsrdn.structures import Detections, Objects, box_centres

REACH, LONG_REACH = 2.0, 4.0  # metres from a label's centre
CENTRE_SCORES = {
    "centre_precision": "precision by centres",
    "centre_recall": "recall by centres",
    "centre_F1": "F1 by centres",
    "count_error": "count error, % (lower is better)",
    "long_recall": "recall of long vehicles",
}


class CentreMatches(NamedTuple):
    hit: np.ndarray  # for each object
    scores: np.ndarray  # of the boxes, without those that only lie on a crowd
    right: np.ndarray  # for each of those
    hit_by: Detections  # for each object that was hit


def centre_scores(
    truths: Sequence[Objects], founds: Sequence[Detections], pixel_sides: Sequence[tuple[float, float]]
) -> dict[str, float]:
    """In percent, over all classes. `founds` are the boxes that pass the threshold."""
    matches = [match_centres(*image) for image in zip(truths, founds, pixel_sides, strict=True)]
    hit = np.concatenate([own.hit for own in matches])
    long = np.concatenate([truth.long[~truth.crowd] for truth in truths])
    counts = np.array([(len(own.right), len(own.hit)) for own in matches])
    hits, (found, true) = int(hit.sum()), counts.sum(axis=0).tolist()
    return {
        "centre_precision": 100 * hits / max(found, 1),
        "centre_recall": 100 * hits / true,
        "centre_F1": 200 * hits / (found + true),
        "count_error": 100 * int(np.abs(np.diff(counts)).sum()) / true,
        **({"long_recall": 100 * float(hit[long].mean())} if long.any() else {}),
    }


def match_centres(truth: Objects, found: Detections, sides: tuple[float, float]) -> CentreMatches:
    """Best first, a box hits the nearest free object."""
    objects, found = truth[~truth.crowd], found.select(np.argsort(-found.scores, kind="stable"))
    centres = box_centres(found.boxes)
    targets, reach = box_centres(objects.boxes) * sides, np.where(objects.long, LONG_REACH, REACH)
    hit_by, false = np.full(len(objects), -1), np.ones(len(centres), bool)
    for index, near in enumerate(KDTree(targets).query_ball_point(centres * sides, LONG_REACH)):
        distances = np.linalg.norm(targets[near] - centres[index] * sides, axis=1)
        if (free := (hit_by[near] < 0) & (distances <= reach[near])).any():
            hit_by[near[np.where(free, distances, np.inf).argmin()]], false[index] = index, False
    counted = ~(false & centred_in(found.boxes, truth.boxes[truth.crowd]))
    hit = hit_by >= 0
    return CentreMatches(hit, found.scores[counted], ~false[counted], found.select(hit_by[hit]))


def centred_in(boxes: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Which boxes have their centre in one of the upright `areas`."""
    inside = shapely.STRtree(shapely.box(*areas.T)).query(shapely.points(box_centres(boxes)))[0]
    return np.isin(np.arange(len(boxes)), inside)
