"""Scores of turned rectangles, against the labels that have corners."""

from collections.abc import Sequence

import numpy as np
import shapely

from jsrdn.evaluation.centres import centred_in, match_centres
from jsrdn.rectangles import angles_between, rectangles_of
from jsrdn.structures import Detections, Objects

ORIENTED_SCORES = {
    "oriented_AP50": "AP50 of turned boxes",
    "angle_error": "median angle error, degrees (lower is better)",
}
MIN_IOU = 0.5
RECALLS = np.linspace(0, 1, 101)  # as in COCO's AP


def oriented_ap50(truths: Sequence[Objects], founds: Sequence[Detections]) -> dict[str, float]:
    """In percent, and the mean over classes. Empty unless both the labels and the boxes are turned."""
    every = Objects.joined(truths)
    targets = every.labels[every.oriented & ~every.crowd]
    if not len(targets) or all(found.corners is None for found in founds):
        return {}
    found = Detections.joined(founds)
    hit, counted = np.hstack([_matches(*image) for image in zip(truths, founds, strict=True)])
    order, averages = np.argsort(-found.scores, kind="stable"), []
    for label, count in zip(*np.unique(targets, return_counts=True), strict=True):
        hits = np.cumsum(hit[order][(counted & (found.labels == label))[order]])
        precisions = np.append(hits / np.arange(1, len(hits) + 1), 0)
        best_from_here = np.maximum.accumulate(precisions[::-1])[::-1]
        averages.append(best_from_here[np.searchsorted(hits / count, RECALLS)].mean())
    return {"oriented_AP50": 100 * float(np.mean(averages))}


def _matches(truth: Objects, found: Detections) -> np.ndarray:
    """2×N: which boxes hit, and which count. A miss on a crowd or on an upright label does not."""
    is_target = truth.oriented & ~truth.crowd
    targets = shapely.polygons(truth.corners[is_target])
    shapes = shapely.polygons(found.outlines)
    pairs = shapely.STRtree(targets).query(shapes)
    boxes, objects = pairs[:, found.labels[pairs[0]] == truth.labels[is_target][pairs[1]]]
    common = shapely.area(shapely.intersection(shapes[boxes], targets[objects]))
    ious = common / (shapely.area(shapes[boxes]) + shapely.area(targets[objects]) - common)
    hit, taken = np.zeros(len(shapes), bool), np.zeros(len(targets), bool)
    for pair in np.lexsort((-ious, boxes, -found.scores[boxes])):
        if ious[pair] >= MIN_IOU and not (hit[boxes[pair]] or taken[objects[pair]]):
            hit[boxes[pair]] = taken[objects[pair]] = True
    return np.array([hit, hit | ~centred_in(found.boxes, truth.boxes[~is_target])])


def angle_error(
    truths: Sequence[Objects], founds: Sequence[Detections], pixel_sides: Sequence[tuple[float, float]]
) -> dict[str, float]:
    """The median in degrees, over the turned labels that a turned box hits by centres. Empty without any."""
    errors = []
    for truth, found, sides in zip(truths, founds, pixel_sides, strict=True):
        if found.corners is not None and truth.oriented.any():
            matches = match_centres(truth, found, sides)
            objects = truth[~truth.crowd][matches.hit]
            pair = (rectangles_of(each * sides)[:, 4] for each in (objects.corners, matches.hit_by.outlines))
            errors += angles_between(*pair)[objects.oriented].tolist()
    return {"angle_error": float(np.degrees(np.median(errors)))} if errors else {}
