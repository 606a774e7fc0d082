"""Train, val and test for images without boxes: whole images if there are many, and else areas of each."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
import shapely
from scipy.cluster.hierarchy import DisjointSet

from jsrdn.datasets.records import Record
from jsrdn.datasets.splits import CUT_GRID, HELD_OUT_SHARE, deal, refuse_shared_scenes
from jsrdn.errors import UserError
from jsrdn.raster.aligned import AlignedImage
from jsrdn.raster.georeference import DEGREES, Georeference
from jsrdn.raster.image import Image
from jsrdn.raster.registration import Probe, show_the_same
from jsrdn.structures import Window

MANY_SCENES = 10
MIN_SIDE = 16  # HR pixels
PROBES, PROBE_SIDE = 16, 16
SLIVER = 1e-3  # of the smaller area: neighbouring tiles overlap by this through rounding alone
PAIR_RATIO = 1.7


def complete_areas(given: dict[str, list[Record]]) -> dict[str, list[Record]]:
    """Keeps the user's splits. Takes val from train if it is missing, and test if both are."""
    refuse_shared_scenes(given)
    located = _refuse_shared_ground(given)
    splits = dict(given)
    if "train" in splits and "val" not in splits:
        splits |= _hold_out(splits["train"], ["val"] if "test" in splits else ["val", "test"], located)
    return {name: splits[name] for name in ("train", "val", "test") if name in splits}


def with_scenes_by_ground(given: dict[str, list[Record]]) -> dict[str, list[Record]]:
    """Makes one scene of rasters that overlap, and refuses those that are in two splits."""
    located = _refuse_shared_ground(given)
    return {
        name: [
            replace(record, scene=scene)
            for scene, members in _scenes(records, _overlaps(records, located)).items()
            for record in members
        ]
        for name, records in given.items()
    }


def _refuse_shared_ground(given: dict[str, list[Record]]) -> set[Image]:
    """Returns the images that could be checked."""
    located = _located([record for records in given.values() for record in records])
    for (first, a), (second, b) in _clashes(given, located):
        raise UserError(
            f"{a.image.path} in {first} and {b.image.path} in {second} show the same ground, which would "
            "inflate the scores. Crop one, or give only train and it will be split for you."
        )
    return located


def _scenes(records: list[Record], overlaps: list[tuple[int, int]]) -> dict[str, list[Record]]:
    groups = DisjointSet(range(len(records)))
    for first, second in overlaps:
        groups.merge(first, second)
    return {records[min(group)].scene: [records[i] for i in sorted(group)] for group in groups.subsets()}


def _hold_out(records: list[Record], names: list[str], located: set[Image]) -> dict[str, list[Record]]:
    overlaps = _overlaps(records, located)
    for first, second in overlaps:
        _refuse_unmarked_pair(records[first].image, records[second].image)
    scenes = _scenes(records, overlaps)
    if len(scenes) >= MANY_SCENES:
        return deal(scenes, names, least=1)
    splits: dict[str, list[Record]] = {name: [] for name in ["train", *names]}
    for record in records:
        for name, area in zip(splits, _areas(record, len(names)), strict=False):
            if min(area.width, area.height) >= MIN_SIDE:
                splits[name].append(replace(record, region=area))
    # Where rasters overlap, one's held-out area may be another's training ground.
    leaked = {id(later) for _, (_, later) in _clashes(splits, located)}
    splits = {name: [record for record in part if id(record) not in leaked] for name, part in splits.items()}
    if empty := [name for name, part in splits.items() if not part]:
        why = (
            "overlap too much (merge them, for example with gdalwarp)"
            if leaked
            else "cover too little ground"
        )
        raise UserError(
            f"The images in {records[0].image.path.parent} {why} to split: {empty[0]} would be empty. "
            "Add images, or give the splits yourself (see data/README.md)."
        )
    return splits


def _refuse_unmarked_pair(*images: Image) -> None:
    fine, coarse = sorted(images, key=lambda image: image.gsd or 0)
    if fine.gsd and coarse.gsd and coarse.gsd > PAIR_RATIO * fine.gsd:
        raise UserError(
            f"{fine.path} and {coarse.path} show the same ground at {fine.gsd:.3g} and {coarse.gsd:.3g} m. "
            "To train on them as a pair, put them under one name into hr/ and lr/."
        )


def _areas(record: Record, held_out: int) -> list[Window]:
    """The far end of the longer side is held out, and halved the other way for val and test."""
    axis = int(record.bounds.height > record.bounds.width)
    areas = _cut(record, record.bounds, axis, 1 - held_out * HELD_OUT_SHARE)
    return areas if held_out == 1 or not areas else [areas[0], *_cut(record, areas[1], 1 - axis, 0.5)]


def _cut(record: Record, area: Window, axis: int, share: float) -> list[Window]:
    """Two windows with a gap between them, where `share` of the valid pixels lies before the second."""
    weights: dict[int, float] = defaultdict(float)
    for probe in area.probes(PROBES, PROBE_SIDE):
        weights[probe[axis]] += record.image.read(probe)[1].sum()
    totals = np.cumsum([0, *weights.values()])
    if not totals[-1]:
        return []
    start, end = area[axis], area[axis] + area[axis + 2]
    place = np.interp(share * totals[-1], totals, np.linspace(start, end, len(totals)))
    grid = math.lcm(CUT_GRID, record.image.scale if isinstance(record.image, AlignedImage) else 1)
    cut = min(max(round(place / grid) * grid, start), end)
    spans = (start, max(start, cut - grid)), (cut, end)
    if axis:
        return [area._replace(y=first, height=last - first) for first, last in spans]
    return [area._replace(x=first, width=last - first) for first, last in spans]


def _located(records: list[Record]) -> set[Image]:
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


def _overlaps(records: list[Record], located: set[Image]) -> list[tuple[int, int]]:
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


def _clashes(
    splits: dict[str, list[Record]], located: set[Image]
) -> list[tuple[tuple[str, Record], tuple[str, Record]]]:
    placed = [(name, record) for name, records in splits.items() for record in records]
    pairs = _overlaps([record for _, record in placed], located)
    return [(placed[a], placed[b]) for a, b in pairs if placed[a][0] != placed[b][0]]
