"""Boxes from overlapping tiles into one list, with each object once."""

import numpy as np
import shapely

from jsrdn.structures import Detections, Window, box_areas

SAME_OBJECT = 0.5  # IoU


class Merger:
    """Two tiles never see an object quite alike, so both may put its centre on their own side of a seam, or
    neither. Each therefore keeps what lies within `slack` of its core, and only those boxes are compared."""

    def __init__(self, slack: int) -> None:
        self.slack = slack
        self._inner: list[Detections] = []
        self._seams: list[Detections] = []

    def add(self, found: Detections, core: Window) -> None:
        inner = core.grown(-self.slack).holds_centres(found.boxes)
        self._inner.append(found.select(inner))
        self._seams.append(found.select(~inner & core.grown(self.slack).holds_centres(found.boxes)))

    def result(self) -> Detections:
        """Best first."""
        seams = Detections.joined(self._seams)
        tiles = np.repeat(np.arange(len(self._seams)), [len(part.scores) for part in self._seams])
        found = Detections.joined([*self._inner, seams.select(_without_repeats(seams, tiles))])
        return found.select(np.argsort(-found.scores, kind="stable"))


def _without_repeats(found: Detections, tiles: np.ndarray) -> np.ndarray:
    shapes = shapely.box(*found.boxes.T)
    pairs = shapely.STRtree(shapes).query(shapes)
    ranks = np.argsort(np.argsort(-found.scores, kind="stable"))
    better, worse = pairs
    # Within a tile, the detector has already decided which overlapping boxes are two objects.
    rivals = (ranks[better] < ranks[worse]) & (tiles[better] != tiles[worse])
    better, worse = pairs[:, rivals & (found.labels[better] == found.labels[worse])]
    common, areas = shapely.area(shapely.intersection(shapes[better], shapes[worse])), box_areas(found.boxes)
    same = common > SAME_OBJECT * (areas[better] + areas[worse] - common)
    keep = np.ones(len(shapes), bool)
    for _, winner, loser in sorted(zip(ranks[better[same]], better[same], worse[same], strict=True)):
        keep[loser] &= not keep[winner]
    return keep
