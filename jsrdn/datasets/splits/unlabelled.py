"""Train, val and test for images without boxes: whole images if there are many, and else areas of each."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from jsrdn.datasets.records import Record
from jsrdn.datasets.splits.labelled import CUT_GRID, HELD_OUT_SHARE, assign_scenes
from jsrdn.datasets.splits.overlap import MIN_SIDE, clashes, located_images, overlapping
from jsrdn.datasets.transforms.alignment import AlignedImage
from jsrdn.errors import UserError
from jsrdn.raster.image import Image
from jsrdn.structures import Window

MANY_SCENES = 10
PROBES, PROBE_SIDE = 16, 16
PAIR_RATIO = 1.7


def complete_areas(given: dict[str, list[Record]]) -> dict[str, list[Record]]:
    """Keeps the user's splits. Takes val from train if it is missing, and test if both are."""
    splits = dict(given)
    if "train" in splits and "val" not in splits:
        splits |= _hold_out(splits["train"], ["val"] if "test" in splits else ["val", "test"])
    return {name: splits[name] for name in ("train", "val", "test") if name in splits}


def with_scenes_by_ground(given: dict[str, list[Record]]) -> dict[str, list[Record]]:
    """Makes one scene of rasters that overlap."""
    return {
        name: [
            replace(record, scene=scene)
            for scene, members in _scenes(records, overlapping(records, located_images(records))).items()
            for record in members
        ]
        for name, records in given.items()
    }


def _scenes(records: list[Record], overlaps: list[tuple[int, int]]) -> dict[str, list[Record]]:
    groups = DisjointSet(range(len(records)))
    for first, second in overlaps:
        groups.merge(first, second)
    return {records[min(group)].scene: [records[i] for i in sorted(group)] for group in groups.subsets()}


def _hold_out(records: list[Record], names: list[str]) -> dict[str, list[Record]]:
    located = located_images(records)
    overlaps = overlapping(records, located)
    for first, second in overlaps:
        _refuse_unmarked_pair(records[first].image, records[second].image)
    scenes = _scenes(records, overlaps)
    if len(scenes) >= MANY_SCENES:
        return assign_scenes(scenes, names, minimum=1)
    splits: dict[str, list[Record]] = {name: [] for name in ["train", *names]}
    for record in records:
        for name, area in zip(splits, _areas(record, len(names)), strict=False):
            if min(area.width, area.height) >= MIN_SIDE:
                splits[name].append(replace(record, region=area))
    # Where rasters overlap, one's held-out area may be another's training ground.
    leaked = {id(later) for _, (_, later) in clashes(splits, located)}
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
