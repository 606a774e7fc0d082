"""COCO's average precision with no cap on detections, and precision and recall at a threshold."""

import contextlib
import io
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jsrdn.evaluation.false_alarms import Ground, false_alarm_rates
from jsrdn.structures import Detections, Objects, xywh


def _groups(truth: Objects, found: Detections) -> np.ndarray:
    """A number for each true box and then each detection. Boxes with different numbers cannot match."""
    tree = shapely.STRtree(shapely.box(*truth.boxes.T))
    detections, targets = tree.query(shapely.box(*found.boxes.T))
    size = len(truth) + len(found.boxes)
    links = coo_array((np.ones(len(targets)), (targets, detections + len(truth))), shape=(size, size))
    groups = connected_components(links, directed=False)[1]
    # Detections that touch nothing go together, which saves a call of pycocotools for each.
    return np.where(np.isin(groups, groups[: len(truth)]), groups, size)


def _as_coco(rows: list[dict[str, Any]], images: set[int], classes: set[int]) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in images],
        "categories": [{"id": label} for label in classes],
        "annotations": [{"id": number, "area": 1, **row} for number, row in enumerate(rows, 1)],
    }
    coco.createIndex()
    return coco


def _evaluate(truths: Sequence[Objects], founds: Sequence[Detections], ranks: np.ndarray) -> COCOeval:
    """pycocotools compares every pair of boxes in an image, in Python. Handing it each group of touching
    boxes as an image of its own gives the same matches in time that grows only with the scene."""
    true_rows: list[dict[str, Any]] = []
    found_rows: list[dict[str, Any]] = []
    first = 0
    for truth, found in zip(truths, founds, strict=True):
        groups = (first + _groups(truth, found)).tolist()
        first += len(groups) + 1
        for group, box, label, crowd in zip(groups, truth.boxes, truth.labels, truth.crowd, strict=False):
            true_rows.append(
                {"image_id": group, "bbox": xywh(box), "category_id": int(label), "iscrowd": crowd}
            )
        for group, box, label in zip(groups[len(truth) :], found.boxes, found.labels, strict=True):
            score = -ranks[len(found_rows)]
            found_rows.append(
                {"image_id": group, "bbox": xywh(box), "category_id": int(label), "score": score}
            )
    images, classes = ({row[key] for row in true_rows + found_rows} for key in ("image_id", "category_id"))
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(
            _as_coco(true_rows, images, classes), _as_coco(found_rows, images, classes), "bbox"
        )
        evaluation.params.maxDets = [sys.maxsize]
        evaluation.params.areaRng = [[0, np.inf]]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation


@dataclass(frozen=True)
class Matches:
    """Which detections are right. `found` is that of all images, best first; crowds are not in `truth`."""

    found: Detections
    found_images: np.ndarray
    hit: np.ndarray  # IoU × detection
    counted: np.ndarray  # IoU × detection: False for one on a crowd
    truth: Objects
    truth_images: np.ndarray
    truth_scores: np.ndarray  # of the detection that hit each object at IoU 0.5, or −inf


def match(truths: Sequence[Objects], founds: Sequence[Detections]) -> Matches:
    return _matched(truths, founds)[0]


def _matched(truths: Sequence[Objects], founds: Sequence[Detections]) -> tuple[Matches, COCOeval]:
    found = Detections.joined(founds)
    truth = Objects.joined(truths)
    # Ranks stand in for scores, so that ties are broken as if the images had been handed over whole.
    order = np.argsort(-found.scores, kind="stable")
    evaluation = _evaluate(truths, founds, np.argsort(order))
    hit, counted = np.zeros((2, len(evaluation.params.iouThrs), len(order)), bool)
    truth_scores, score_by_id = np.zeros(len(truth)), np.append(-np.inf, found.scores)
    for result in filter(None, evaluation.evalImgs):
        rows = np.array(result["dtIds"], int) - 1
        counted[:, rows] = ~result["dtIgnore"].astype(bool)
        hit[:, rows] = (result["dtMatches"] > 0) & counted[:, rows]
        truth_scores[np.array(result["gtIds"], int) - 1] = score_by_id[result["gtMatches"][0].astype(int)]
    images, single = np.arange(len(truths)), ~truth.crowd
    matches = Matches(
        found.select(order),
        images.repeat([len(each.scores) for each in founds])[order],
        hit[:, order],
        counted[:, order],
        truth[single],
        images.repeat([len(each) for each in truths])[single],
        truth_scores[single],
    )
    return matches, evaluation


def detection_scores(
    truths: Sequence[Objects],
    founds: Sequence[Detections],
    threshold: float | None = None,
    grounds: Sequence[Ground] = (),
) -> dict[str, float]:
    """Scores in percent, for images in the order of their ids, of which one at least has an object.

    Precision and recall are at IoU 0.5 over all classes. With no `threshold`, the best by F1 is taken.
    `grounds` cover all the images, and add the rates of false alarms.
    """
    matches, evaluation = _matched(truths, founds)
    curves = evaluation.eval["precision"][..., 0, 0]  # IoU × recall × class
    curves = curves[:, :, (curves > -1).all(axis=(0, 1))]
    scores, hit = matches.found.scores[matches.counted[0]], matches.hit[0, matches.counted[0]]
    objects = sum(truth.count for truth in truths)
    if threshold is None:
        threshold = _best_threshold(scores, hit, objects)
    hits, kept = int(hit[scores >= threshold].sum()), int((scores >= threshold).sum())
    return {
        "AP": 100 * float(curves.mean()),
        "AP50": 100 * float(curves[0].mean()),
        "AP75": 100 * float(curves[5].mean()),
        "precision": 100 * hits / max(kept, 1),
        "recall": 100 * hits / objects,
        "F1": 200 * hits / (kept + objects),
        "score_threshold": threshold,
        **(false_alarm_rates(grounds, scores, hit, objects, threshold) if grounds else {}),
    }


def _best_threshold(scores: np.ndarray, hit: np.ndarray, objects: int) -> float:
    if not hit.any():
        return 0.5
    f1 = 2 * np.cumsum(hit) / (np.arange(1, len(hit) + 1) + objects)
    below = np.append(scores[1:], 0)
    best = np.argmax(np.where(scores > below, f1, -1))  # a threshold cannot part equal scores
    return float(scores[best] + below[best]) / 2
