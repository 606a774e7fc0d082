"""Train, val and test that share no ground. A split depends on the data alone, never on the seed."""

import hashlib
import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from jsrdn.datasets.records import Record, SplitData
from jsrdn.errors import UserError
from jsrdn.structures import Window

HELD_OUT_SHARE = 0.15  # for each of val and test
MIN_GAP = 32  # pixels between the areas of two splits; more where a box is longer
CUT_GRID = 12  # a multiple of every scale, so that an area starts on the LR grid


def complete_splits(given: dict[str, list[Record]]) -> dict[str, list[Record]]:
    """Keeps the user's splits. Takes val from train if it is missing, and test if both are."""
    splits = {name: records for name, records in given.items() if records}
    if "train" in splits and "val" not in splits:
        splits |= _hold_out(splits["train"], ["val"] if "test" in splits else ["val", "test"])
    return {
        name: records if name == "train" else without_overlap(records)
        for name in ("train", "val", "test")
        if (records := splits.get(name))
    }


def _by_scene(records: list[Record]) -> dict[str, list[Record]]:
    scenes = defaultdict(list)
    for record in records:
        scenes[record.scene].append(record)
    return scenes


def assign_scenes(scenes: dict[str, list[Record]], names: list[str], minimum: int) -> dict[str, list[Record]]:
    """Each of `names` gets its share of the scenes, at least `minimum`, and train gets the rest."""
    splits: dict[str, list[Record]] = {name: [] for name in ["train", *names]}
    # Hashing mixes the places, which sort together by name.
    order = sorted(scenes, key=lambda scene: hashlib.sha256(scene.encode(errors="replace")).digest())
    each = max(minimum, round(len(order) * HELD_OUT_SHARE))
    for position, scene in enumerate(order):
        turn = position // each if each else len(names)
        splits[names[turn] if turn < len(names) else "train"] += scenes[scene]
    return splits


def _hold_out(records: list[Record], names: list[str]) -> dict[str, list[Record]]:
    scenes = _by_scene(records)
    splits: dict[str, list[Record]] = {name: [] for name in ["train", *names]}
    labelled = {scene: own for scene, own in scenes.items() if any(record.objects.count for record in own)}
    if len(labelled) > len(names):
        # Scenes with and without objects are dealt apart, so that each split has some to find.
        bare = assign_scenes(
            {scene: own for scene, own in scenes.items() if scene not in labelled}, names, minimum=0
        )
        splits = {name: part + bare[name] for name, part in assign_scenes(labelled, names, minimum=1).items()}
    else:
        for members in scenes.values():
            for name, part in zip(splits, _split_by_area(members, len(splits)), strict=True):
                splits[name] += part
    if empty := [name for name, part in splits.items() if not any(r.objects.count for r in part)]:
        raise UserError(
            f"The images in {records[0].image.path.parent} cover too little ground to split: {empty[0]} "
            "would have no objects. Add scenes, or give the splits yourself (see data/README.md)."
        )
    return splits


def _split_by_area(records: list[Record], parts: int) -> list[list[Record]]:
    """Cuts one scene across its longer side, with a gap that no object can bridge."""
    sides = np.concatenate([r.objects.boxes[:, 2:] - r.objects.boxes[:, :2] for r in records])
    gap = max(MIN_GAP, math.ceil(sides.max(initial=0)))
    if len(records) == 1:
        return [[area] if area else [] for area in _cut_image(records[0], parts, gap)]
    if any(record.origin is None for record in records):
        raise UserError(
            f"The images of scene '{records[0].scene}' cannot be split, since their positions are unknown. "
            "Add scenes (three will do), or give the splits yourself."
        )
    starts = np.array([record.origin for record in records])
    ends = starts + np.array([(record.image.width, record.image.height) for record in records])
    axis = int(np.argmax(ends.max(axis=0) - starts.min(axis=0)))
    starts, ends = starts[:, axis], ends[:, axis]
    free = np.ones(len(records), bool)
    held_out = []
    for _ in range(parts - 1):
        # From the far end, each held-out split takes its share; patches that straddle the cut are dropped.
        ranked = np.sort(starts[free])[::-1]
        cut = ranked[: math.ceil(len(records) * HELD_OUT_SHARE)].min(initial=ends.max())
        held_out.append(free & (starts >= cut))
        free = free & (ends <= cut - gap)
    return [[records[index] for index in np.flatnonzero(part)] for part in [free, *held_out[::-1]]]


def _cut_image(record: Record, parts: int, gap: int) -> list[Record | None]:
    width, height = record.image.width, record.image.height
    length = max(width, height)
    shares = [0, *(1 - HELD_OUT_SHARE * later for later in range(parts - 1, 0, -1))]
    starts = [int(length * share) // CUT_GRID * CUT_GRID for share in shares]
    areas: list[Record | None] = []
    for start, end in zip(starts, [*(start - gap for start in starts[1:]), length], strict=True):
        size = end - start
        region = Window(start, 0, size, height) if width >= height else Window(0, start, width, size)
        own = record.objects
        # An object with its centre in the gap belongs to no split: what shows of it is not scored.
        objects = replace(own, crowd=own.crowd | ~region.holds_centres(own.boxes))
        areas.append(replace(record, region=region, objects=objects.clipped(region)) if size > 0 else None)
    return areas


def without_overlap(records: list[Record]) -> list[Record]:
    """Drops patches that overlap an earlier one of their scene, so that an object is scored once."""
    cell = max(max(record.image.width, record.image.height) for record in records)
    taken: dict[tuple[str, int, int], list[Window]] = defaultdict(list)
    kept = []
    for record in sorted(records, key=lambda record: record.origin or (0, 0)):
        if record.origin is not None:
            ground = Window(*record.origin, record.image.width, record.image.height)
            x, y = ground.x // cell, ground.y // cell
            near = [w for dx in (-1, 0, 1) for dy in (-1, 0, 1) for w in taken[record.scene, x + dx, y + dy]]
            if any(min(ground.intersection(other)[2:]) > 0 for other in near):
                continue
            taken[record.scene, x, y].append(ground)
        kept.append(record)
    return kept


def pooled(data: SplitData, name: str) -> SplitData:
    """All records as one split. Those of several are numbered anew, since their ids may repeat."""
    records = without_overlap(data.records)
    if len(data.splits) > 1:
        records = [replace(record, image_id=number) for number, record in enumerate(records, 1)]
    return replace(
        data, splits={name: records}, category_ids={name: next(iter(data.category_ids.values()), {})}
    )
