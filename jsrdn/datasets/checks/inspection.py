"""The checks that read every pixel, and what is odd in a data set without being wrong."""

from collections.abc import Callable, Iterator

import numpy as np

from jsrdn.datasets.checks.damage import refuse_unlike_pairs
from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.checks.landmarks import LandmarkIndex, Landmarks, find_landmarks
from jsrdn.datasets.records import Record, SplitData, subsample
from jsrdn.structures import box_areas, longer_sides
from jsrdn.utils.progress import SILENT, Progress

READ_SIDE = 2048
INDEXED_IMAGES = 500  # of each held-out split; an index takes 0.4 MB for each
SHORTEST = 2  # LR pixels


def inspect(data: SplitData, scale: int, findings: Findings, progress: Progress = SILENT) -> None:
    for name in data.splits:
        with findings.caught():
            data.split(name, with_boxes=bool(data.classes))
    refuse_unlike_pairs(data, findings)
    split_of = {id(record): name for name, records in data.splits.items() for record in records}
    held_out = {
        name: subsample(records, INDEXED_IMAGES) for name, records in data.splits.items() if name != "train"
    }
    indexed = findings.each(lambda r: (r, _landmarks(r)), (r for part in held_out.values() for r in part))
    index, told = LandmarkIndex([landmarks for _, landmarks in indexed]), set()
    known = {id(record): landmarks for record, landmarks in indexed}
    for done, record in enumerate(records := data.records):
        progress.update("reading", done + 1, len(records), "images")
        with findings.caught():
            _read_whole(record, scale)
            own = split_of[id(record)]
            # Parts of one scene were cut apart by their positions.
            others = np.array(
                [split_of[id(r)] != own and r.scene != record.scene for r, _ in indexed], np.bool
            )
            if not others.any():
                continue
            if (found := index.find(known.get(id(record)) or _landmarks(record), others)) is not None:
                other = indexed[found][0]
                if (pair := frozenset((id(record), id(other)))) not in told:
                    told.add(pair)
                    findings.fault(
                        f"{record.image.path} in {own} and {other.image.path} in {split_of[id(other)]} show "
                        "the same ground, which would inflate the scores. Keep a place in one split."
                    )
    findings.notes += [
        f"Only {len(part)} of the {len(data.splits[name])} images in {name} were sought in other splits."
        for name, part in held_out.items()
        if len(part) < len(data.splits[name])
    ]
    findings.notes += _notes_on_boxes(data, scale) if data.classes else []


def _landmarks(record: Record) -> Landmarks:
    return find_landmarks(record.image, record.bounds)


def _read_whole(record: Record, scale: int) -> None:
    record.prepare(getattr(record.image, "scale", scale))
    for image, bounds in (
        (record.image, record.bounds),
        *([(record.lr, record.lr.bounds)] if record.lr else []),
    ):
        for window in bounds.cut(READ_SIDE):
            image.read(window)


def _notes_on_boxes(data: SplitData, scale: int) -> Iterator[str]:
    oddities: dict[str, Callable[[Record], int | np.integer]] = {
        "repeat another box exactly": lambda r: len(r.objects) - len(np.unique(r.objects.boxes, axis=0)),
        "lie mostly outside their image": lambda r: np.count_nonzero(
            2 * box_areas(r.image.bounds.clip(r.objects.boxes)) < box_areas(r.objects.boxes)
        ),
        f"are under {SHORTEST} pixels long after reduction": lambda r: np.count_nonzero(
            longer_sides(r.objects.boxes) < SHORTEST * scale
        ),
    }
    for words, count in oddities.items():
        if found := [(record, number) for record in data.records if (number := count(record))]:
            yield f"{sum(n for _, n in found):,} boxes {words}, the first in {found[0][0].image.path}."
    for name, records in data.splits.items():
        present = {label for record in records for label in record.objects.labels.tolist()}
        if absent := [label for index, label in enumerate(data.classes) if index not in present]:
            yield f"{name} has no box of: {', '.join(absent)}."
