"""Boxes from overlapping tiles into one list, with each object once."""

import numpy as np
import shapely

from jsrdn.structures import Detections, Window, box_areas

SAME_OBJECT = 0.5  # IoU
SAME_OBJECT_OF_TWO_CLASSES = 0.7  # higher, since a car may stand on a trailer


class BoxMerger:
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
        # Within a tile, the detector has already decided which overlapping boxes of a class are two objects.
        seams = _without_repeats(seams, tiles, seams.labels, SAME_OBJECT)
        found = Detections.joined([*self._inner, seams])
        if len(np.unique(found.labels)) > 1:
            # It suppresses class by class, and so gives a vehicle that it is unsure of as both car and van.
            found = _without_repeats(found, found.labels, 0 * found.labels, SAME_OBJECT_OF_TWO_CLASSES)
        return found.select(np.argsort(-found.scores, kind="stable"))


def _without_repeats(found: Detections, unlike: np.ndarray, alike: np.ndarray, iou: float) -> Detections:
    """Boxes compete if they differ in `unlike` and agree in `alike`."""
    shapes = shapely.box(*found.boxes.T)
    pairs = shapely.STRtree(shapes).query(shapes)
    ranks = np.argsort(np.argsort(-found.scores, kind="stable"))
    better, worse = pairs
    rivals = (ranks[better] < ranks[worse]) & (unlike[better] != unlike[worse])
    better, worse = pairs[:, rivals & (alike[better] == alike[worse])]
    common, areas = shapely.area(shapely.intersection(shapes[better], shapes[worse])), box_areas(found.boxes)
    same = common > iou * (areas[better] + areas[worse] - common)
    keep = np.ones(len(shapes), bool)
    for _, winner, loser in sorted(zip(ranks[better[same]], better[same], worse[same], strict=True)):
        keep[loser] &= not keep[winner]
    return found.select(keep)
