"""Telling from their pixels whether two images show the same ground."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from jsrdn.raster.image import Image
from jsrdn.raster.resample import fill_holes
from jsrdn.structures import Window, as_uint8

MAX_SIDE = 2048  # of a larger image, the middle is looked at
LANDMARKS = 600
DISTINCT_RATIO = 0.75
# Rows of like cars or parking bays give a few matches that agree by chance.
AGREEING_MATCHES = 15
CANDIDATES = 3
KD_TREES = {"algorithm": 1, "trees": 2}


class Landmarks(NamedTuple):
    points: np.ndarray
    descriptors: Any


def find_landmarks(image: Image, bounds: Window, mirrored: bool = False) -> Landmarks:
    stored, valid = image.read(bounds.probes(1, MAX_SIDE)[0])
    if mirrored:
        stored, valid = stored[::-1], valid[::-1]
    grey = fill_holes(stored, valid).mean(axis=2, dtype=np.float32)
    # Stretched, since SIFT's thresholds would find nothing in a dark image.
    low, high = np.percentile(grey[::2, ::2], (1, 99))
    grey = as_uint8((grey - low) / (high - low or 1))
    points, descriptors = cv2.SIFT.create(LANDMARKS).detectAndCompute(grey, valid.astype(np.uint8))
    return Landmarks(np.array([point.pt for point in points], np.float32), descriptors)


def share_ground(first: Landmarks, second: Landmarks) -> bool:
    """Whether one shift, turn and zoom lays many landmarks of one image on their likes in the other."""
    if min(len(first.points), len(second.points)) < AGREEING_MATCHES:
        return False
    nearest = cv2.BFMatcher().knnMatch(first.descriptors, second.descriptors, k=2)
    # By target, since many matches to one landmark would all agree on a zoom of nothing.
    pairs = {a.trainIdx: a.queryIdx for a, b in nearest if a.distance < DISTINCT_RATIO * b.distance}
    if len(pairs) < AGREEING_MATCHES:
        return False
    _, agreeing = cv2.estimateAffinePartial2D(
        first.points[list(pairs.values())], second.points[list(pairs)], ransacReprojThreshold=5
    )
    return int(np.count_nonzero(agreeing)) >= AGREEING_MATCHES


class LandmarkIndex:
    """Finds which of many images shares ground with another, without comparing it with each."""

    def __init__(self, images: list[Landmarks]) -> None:
        self.images = images
        self._owners = np.repeat(np.arange(len(images)), [len(each.points) for each in images])
        if len(self._owners) >= AGREEING_MATCHES:
            cv2.setRNGSeed(0)
            # The index points into this array, and does not keep it alive.
            self._descriptors = np.vstack([each.descriptors for each in images if len(each.points)])
            self._trees: Any = cv2.flann.Index(self._descriptors, KD_TREES)  # type: ignore[arg-type]

    def find(self, wanted: Landmarks, among: np.ndarray) -> int | None:
        """`among` masks the images that count."""
        if min(len(wanted.points), len(self._owners)) < AGREEING_MATCHES:
            return None
        # Several, since an image that is in the index finds itself first.
        nearest, squares = self._trees.knnSearch(wanted.descriptors, 4, params={"checks": 32})
        distinct = squares < DISTINCT_RATIO**2 * squares[:, -1:]
        votes = np.bincount(self._owners[nearest[distinct]], minlength=len(self.images))
        likeliest = [int(i) for i in np.argsort(-votes) if among[i]][:CANDIDATES]
        return next((index for index in likeliest if share_ground(wanted, self.images[index])), None)
