"""False alarms a square kilometre: everywhere, and on empty ground, where a box can only be invented."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jsrdn.datasets.records import Record
from jsrdn.structures import Detections, Objects, box_centres

READ_SIDE = 2048
CLEARANCE = 10.0  # metres from every label's box, beyond which ground counts as empty
EQUAL_RECALL = 75  # percent: thresholds differ between models, so they are compared here too
FALSE_ALARM_SCORES = {
    "false_alarms": "false alarms per km²",
    "false_alarms_empty": "  on empty ground",
    f"false_alarms_R{EQUAL_RECALL}": f"  at {EQUAL_RECALL}% recall",
    f"false_alarms_empty_R{EQUAL_RECALL}": f"  at {EQUAL_RECALL}% recall, on empty ground",
}


class Ground(NamedTuple):
    km2: float
    empty_km2: float
    empty_scores: np.ndarray  # of the detections on empty ground


def measure_ground(record: Record, found: Detections, gsd: float) -> Iterator[Ground]:
    """For each part of the record."""
    near = Objects.of(record.objects.boxes + CLEARANCE / gsd * np.array([-1, -1, 1, 1]))
    for part in record.bounds.cut(READ_SIDE):
        valid = record.image.read(part)[1]
        empty = valid.copy()
        for left, top, right, bottom in (
            near.clipped(part).shifted(-part.x, -part.y).boxes.round().astype(int)
        ):
            empty[top:bottom, left:right] = False
        own, pixel = found.select(part.holds_centres(found.boxes)), gsd**2 / 1e6
        columns, rows = (box_centres(own.boxes) - part[:2]).astype(int).T
        yield Ground(pixel * int(valid.sum()), pixel * int(empty.sum()), own.scores[empty[rows, columns]])


def false_alarm_rates(
    grounds: Sequence[Ground], scores: np.ndarray, hit: np.ndarray, objects: int, threshold: float
) -> dict[str, float]:
    """`scores` are best first. A rate is left out if its recall is not reached or it has no ground."""
    places = {
        "": (scores[~hit], sum(ground.km2 for ground in grounds)),
        "_empty": (np.concatenate([g.empty_scores for g in grounds]), sum(g.empty_km2 for g in grounds)),
    }
    thresholds = {"": threshold}
    if (needed := math.ceil(objects * EQUAL_RECALL / 100)) <= hit.sum():
        thresholds[f"_R{EQUAL_RECALL}"] = scores[hit][needed - 1]
    return {
        f"false_alarms{where}{when}": int((false >= min_score).sum()) / km2
        for when, min_score in thresholds.items()
        for where, (false, km2) in places.items()
        if km2
    }
