"""Boxes from overlapping tiles into one list, with each object once."""

import numpy as np
import shapely

from jsrdn.structures import Detections, Window, box_areas

SAME_OBJECT = 0.5  # IoU
SAME_OBJECT_OF_TWO_CLASSES = 0.7  # higher, since a car may stand on a trailer
# Of the smaller one's area. Turned rectangles fit their objects, so true neighbours hardly overlap.
SAME_TURNED_OBJECT = 0.4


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
        if seams.corners is None:
            seams = _without_repeats(seams, tiles, seams.labels, SAME_OBJECT)
        else:
            seams = seams.select(distinct_rectangles(seams.corners, seams.scores))
        found = Detections.joined([*self._inner, seams])
        if found.corners is None and len(np.unique(found.labels)) > 1:
            # It suppresses class by class, and so gives a vehicle that it is unsure of as both car and van.
            found = _without_repeats(found, found.labels, 0 * found.labels, SAME_OBJECT_OF_TWO_CLASSES)
        return found.select(np.argsort(-found.scores, kind="stable"))


def distinct_rectangles(corners: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Non-maximum suppression by turned overlap, whatever the class. Returns which ones stay."""
    shapes = shapely.polygons(corners)
    better, worse = _neighbours(shapes, scores, "intersects")
    common, areas = shapely.area(shapely.intersection(shapes[better], shapes[worse])), shapely.area(shapes)
    same = common > SAME_TURNED_OBJECT * np.minimum(areas[better], areas[worse])
    return _survivors(len(shapes), better[same], worse[same])


def _without_repeats(found: Detections, unlike: np.ndarray, alike: np.ndarray, iou: float) -> Detections:
    """Upright boxes compete if they differ in `unlike` and agree in `alike`."""
    shapes = shapely.box(*found.boxes.T)
    better, worse = pairs = _neighbours(shapes, found.scores)
    better, worse = pairs[:, (unlike[better] != unlike[worse]) & (alike[better] == alike[worse])]
    common, areas = shapely.area(shapely.intersection(shapes[better], shapes[worse])), box_areas(found.boxes)
    same = common > iou * (areas[better] + areas[worse] - common)
    return found.select(_survivors(len(shapes), better[same], worse[same]))


def _neighbours(shapes: np.ndarray, scores: np.ndarray, predicate: str | None = None) -> np.ndarray:
    """2×N indices: each pair's better and worse shape, with the best pairs first."""
    order = np.argsort(-scores, kind="stable")
    ranks = shapely.STRtree(shapes[order]).query(shapes[order], predicate)
    return order[ranks[:, ranks[0] < ranks[1]]]


def _survivors(count: int, winners: np.ndarray, losers: np.ndarray) -> np.ndarray:
    keep = np.ones(count, bool)
    for winner, loser in zip(winners.tolist(), losers.tolist(), strict=True):
        keep[loser] &= not keep[winner]
    return keep
