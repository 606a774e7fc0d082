"""The length, width and angle of turned boxes on the ground."""

import numpy as np

from jsrdn.raster.image import Image
from jsrdn.rectangles import rectangles_of
from jsrdn.structures import Detections

MEASURES = ("length", "width", "angle")


def measure(found: Detections, image: Image, gsd: float | None) -> np.ndarray:
    """N×3: metres, metres, and degrees clockwise from north, 0–180. What is not known is NaN.

    A picture that has no place has pixels of `gsd`, and its top is north. An upright box has no measures.
    """
    if found.corners is None or not len(found.corners):
        return np.full((len(found.scores), len(MEASURES)), np.nan)
    if (place := image.georeference) and (place.crs or place.units):
        metres, gsd = place.in_metres(found.corners), 1
    else:
        metres = found.corners * (1, -1)
    lengths, widths, angles = rectangles_of(metres[..., ::-1])[:, 2:].T
    return np.column_stack([lengths * (gsd or np.nan), widths * (gsd or np.nan), np.degrees(angles)])
