"""The true pixel size of a raster that was enlarged by repeating pixels, as gdalwarp does by default."""

import math
from itertools import groupby

import numpy as np

from jsrdn.raster.image import Image
from jsrdn.structures import Window, any_band

PROBES, PROBE_SIDE = 12, 25  # probes along each side of the image, and their pixels
SAME_LINE = 0.8  # the share of equal pixels in a repeated line: reprojection bends lines a little
LONGEST_RUN = 8  # more equal lines than this are flat ground
MIN_FACTOR = 1.4


def repeat_factor(image: Image, cells: list[Window] | None = None) -> float:
    """How many stored pixels span a true one, in the median patch that has detail.

    `cells` are the parts that have data, row by row, if most of the image has none.
    """
    # Trimmed, so that every probe has its full size.
    area = Window(0, 0, *(side - side % PROBE_SIDE for side in (image.width, image.height)))
    if not (area.width and area.height):
        return 1.0
    places = area.probes(PROBES, PROBE_SIDE)
    if cells:
        some = cells[:: math.ceil(len(cells) / PROBES**2)]
        count = min(4, math.isqrt(PROBES**2 // len(some)))
        places = [
            probe for cell in some for probe in cell.probes(count, PROBE_SIDE) if min(probe[2:]) > LONGEST_RUN
        ]
    factors = []
    for _, group in groupby(places, lambda probe: (probe.y, probe.height, cells and probe.x)):
        # One read for a row of probes: a striped file would decode the same lines for each.
        probes = list(group)
        row = probes[0]._replace(width=probes[-1].right - probes[0].x)
        stored, valid = image.read(row)
        for place in (probe.slices_in(row) for probe in probes):
            pixels = stored[place]
            if valid[place].all() and (own := min(_along_rows(pixels), _along_rows(pixels.swapaxes(0, 1)))):
                factors.append(own)
    factor = float(np.median(factors)) if factors else 1.0
    return factor if factor >= MIN_FACTOR else 1.0


def _along_rows(pixels: np.ndarray) -> float:
    """The mean length of a run of equal rows, or 0 where the ground is too flat to tell."""
    equal = (~any_band(pixels[1:] != pixels[:-1])).mean(axis=1)
    (changes,) = np.nonzero(equal < SAME_LINE)
    runs = np.diff([-1, *changes, len(equal)])
    if runs.max() > LONGEST_RUN or np.median(equal[changes]) > 1 - SAME_LINE:
        return 0
    return float(runs[1:-1].mean())
