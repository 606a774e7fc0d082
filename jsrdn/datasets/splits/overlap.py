"""Which records show the same ground, by their georeferencing."""

import numpy as np
import shapely

from jsrdn.datasets.records import Record
from jsrdn.datasets.transforms.registration import Probe, show_the_same
from jsrdn.raster.georeference import DEGREES, Georeference
from jsrdn.raster.image import Image

MIN_SIDE = 16  # HR pixels
SLIVER = 1e-3  # of the smaller area: neighbouring tiles overlap by this through rounding alone


def located_images(records: list[Record]) -> set[Image]:
    """The images whose georeferencing can be believed. Patches often all carry their parent's."""
    first_at: dict[Georeference, Record] = {}
    believed = set()
    for record in records:
        if (place := record.image.georeference) and place.crs:
            first = first_at.setdefault(place, record)
            if first is record or _may_be_alike(first, record):
                believed.add(record.image)
    return believed


def _may_be_alike(first: Record, second: Record) -> bool:
    common = first.bounds.intersection(second.bounds)
    if min(common.width, common.height) < MIN_SIDE or first.image.bands != second.image.bands:
        return True  # no reason for doubt: several HR scenes may share one LR tile
    return show_the_same([Probe.of(first.image.read(w), second.image.read(w)) for w in common.probes(3, 64)])


def overlapping(records: list[Record], located: set[Image]) -> list[tuple[int, int]]:
    """The positions of the records that share ground, the earlier one first."""
    outlines = np.array(
        [
            r.image.georeference.outline(r.bounds, DEGREES)
            if r.image.georeference and r.image in located
            else None
            for r in records
        ],
        object,
    )
    pairs = shapely.STRtree(outlines).query(outlines, "intersects")
    pairs = pairs[:, pairs[0] < pairs[1]]
    common = shapely.area(shapely.intersection(*outlines[pairs]))
    return list(
        zip(*pairs[:, common > SLIVER * shapely.area(outlines[pairs]).min(axis=0)].tolist(), strict=True)
    )


def clashes(
    splits: dict[str, list[Record]], located: set[Image]
) -> list[tuple[tuple[str, Record], tuple[str, Record]]]:
    placed = [(name, record) for name, records in splits.items() for record in records]
    pairs = overlapping([record for _, record in placed], located)
    return [(placed[a], placed[b]) for a, b in pairs if placed[a][0] != placed[b][0]]
