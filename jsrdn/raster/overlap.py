"""Telling from their pixels whether two images show the same ground."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from jsrdn.raster.image import Image
from jsrdn.structures import Bands, Window

MAX_SIDE = 2048  # of a larger image, the middle is looked at
LANDMARKS = 600
DISTINCT_RATIO = 0.75
# Rows of like cars or parking bays give a few matches that agree by chance.
AGREEING_MATCHES = 15


class Landmarks(NamedTuple):
    points: np.ndarray
    descriptors: Any


def find_landmarks(image: Image, bounds: Window, bands: Bands) -> Landmarks:
    stored, valid = image.read(bounds.probes(1, MAX_SIDE)[0])
    grey = cv2.cvtColor(bands.picture(bands.scaled(stored)), cv2.COLOR_RGB2GRAY)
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
