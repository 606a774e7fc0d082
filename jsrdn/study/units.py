"""The parts of a split that are independent of each other, and so may be resampled."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from jsrdn.datasets.checks.landmarks import Landmarks, find_landmarks, share_ground
from jsrdn.datasets.records import Record

MIN_UNITS = 5
# An image is compared with this many before it by name. Frames of a sequence sort together.
NEIGHBOURS = 24


@dataclass(frozen=True)
class Units:
    of_images: np.ndarray  # each image's unit, numbered from 0
    informative: int  # the units with objects, or all of them in data without boxes
    places: int
    whole_places: bool

    @property
    def count(self) -> int:
        return int(self.of_images.max()) + 1

    @property
    def enough(self) -> bool:
        return self.informative >= MIN_UNITS

    def __str__(self) -> str:
        images = len(self.of_images)
        places = f"{self.places} place{'s' * (self.places != 1)}"
        if not self.enough:
            why = "are frames of the same ground, or " if self.count < images else ""
            return (
                f"No intervals: the images ({images}, from {places}) {why}hold too few independent parts "
                f"with something to score. There are {self.informative}, and an interval needs {MIN_UNITS}."
            )
        if self.whole_places:
            return f"Intervals resample {places} ({images} images)."
        parts = "tiles" if self.count == images else "groups of images"
        return (
            f"Intervals resample {self.count} {parts} that share no ground, from {places}. That is too few "
            "places to resample, so they say nothing of how a difference varies from place to place."
        )


def independent_units(records: list[Record]) -> Units:
    """Places if there are enough, else tiles. Images that show the same ground are never parted."""
    groups = DisjointSet(range(len(records)))
    recent: deque[tuple[int, Landmarks]] = deque(maxlen=NEIGHBOURS)
    for index in sorted(groups, key=lambda index: records[index].image.path):
        if records[index].origin is None:  # patches with a known position were chosen not to overlap
            landmarks = find_landmarks(records[index].image, records[index].bounds)
            for other, theirs in recent:
                if not groups.connected(index, other) and share_ground(landmarks, theirs):
                    groups.merge(index, other)
            recent.append((index, landmarks))
    tiles = _numbered(groups)
    first_of_scene: dict[str, int] = {}
    for index, record in enumerate(records):
        groups.merge(index, first_of_scene.setdefault(record.scene, index))
    labelled = np.array([record.objects.count > 0 for record in records])
    labelled |= not labelled.any()
    places = _numbered(groups)
    whole_places = len(set(places[labelled])) >= MIN_UNITS
    units = places if whole_places else tiles
    return Units(units, len(set(units[labelled])), groups.n_subsets, whole_places)


def _numbered(groups: DisjointSet) -> np.ndarray:
    return np.unique([groups[index] for index in range(len(groups))], return_inverse=True)[1]
