"""False alarms a square kilometre: everywhere, and on empty ground, where a box can only be invented."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jsrdn.structures import Detections, Objects, Tile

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


def survey(tile: Tile, objects: Objects, found: Detections, gsd: float) -> Ground:
    """Of the tile's core. The boxes are in the whole image's frame, and `found` are centred in the core."""
    core, reach = tile.core, CLEARANCE / gsd
    valid = tile.sample.valid[core.slices_in(tile.window)]
    near = Objects.of(objects.boxes + reach * np.array([-1, -1, 1, 1])).clipped(core)
    empty = valid.copy()
    for left, top, right, bottom in near.shifted(-core.x, -core.y).boxes.round().astype(int):
        empty[top:bottom, left:right] = False
    columns, rows = ((found.boxes[:, :2] + found.boxes[:, 2:]) / 2 - core[:2]).astype(int).T
    pixel = gsd**2 / 1e6
    return Ground(pixel * int(valid.sum()), pixel * int(empty.sum()), found.scores[empty[rows, columns]])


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
        f"false_alarms{where}{when}": int((false >= least).sum()) / km2
        for when, least in thresholds.items()
        for where, (false, km2) in places.items()
        if km2
    }
