"""The same image or ground in two splits, which inflates every score."""

import filecmp
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.checks.landmarks import LandmarkIndex, find_landmarks
from jsrdn.datasets.records import Record, subsample
from jsrdn.datasets.splits.overlap import clashes, located_images
from jsrdn.errors import UserError

PEEK_BYTES = 2**14
PLAIN_SIDE = 1024
SOUGHT_TILES = 256  # of train: a set that was cut with overlap shows it in a sample

Splits = dict[str, list[Record]]
Placed = tuple[str, Record]  # with the name of its split


def refuse_shared_scenes(splits: Splits, findings: Findings) -> None:
    owners: dict[object, str] = {}
    told: set[object] = set()
    for name, records in splits.items():
        for record in records:
            for kind, key in (("image", record.image.path.resolve()), ("scene", record.scene)):
                if owners.setdefault(key, name) != name and not told & {key, record.scene}:
                    told |= {key, record.scene}
                    findings.fault(
                        f"The {kind} '{key}' is in both {owners[key]} and {name}, which would inflate the "
                        "scores. Keep it in one split, or give only train and it will be split for you."
                    )


def refuse_repeats(splits: Splits, findings: Findings) -> None:
    """In train, listing an image twice is a way to see it more often."""
    for name in ("val", "test"):
        for path, count in Counter(record.image.path for record in splits.get(name, [])).items():
            if count > 1:
                findings.fault(
                    f"{name} lists {path} {count} times, and would score it as often. List it once."
                )


def with_copies_together(given: Splits) -> Splits:
    """Before train is dealt out: an image's copies join its scene."""
    if "val" in given or "train" not in given:
        return given
    copies = _copies({str(number): [record] for number, record in enumerate(given["train"])})
    scenes = {id(copy): first.scene for (_, first), (_, copy) in copies if copy.origin is None}
    return given | {"train": [replace(r, scene=scenes.get(id(r), r.scene)) for r in given["train"]]}


def without_leaks(splits: Splits, given: Splits, findings: Findings) -> Splits:
    """Copies and overlaps are refused between the `given` splits, and dropped from those made of them."""
    given_as = {record.image.path: name for name, records in given.items() for record in records}
    located = located_images([record for records in splits.values() for record in records])
    leaks: dict[int, tuple[Placed, Placed, str]] = {}
    for pairs, cause in ((clashes(splits, located), "show the same ground"), (_copies(splits), "are copies")):
        leaks |= {id(later[1]): (earlier, later, cause) for earlier, later in pairs}
    for (first, a), (second, b), cause in leaks.values():
        if given_as[a.image.path] != given_as[b.image.path]:
            findings.fault(
                f"{a.image.path} in {first} and {b.image.path} in {second} {cause}, which would inflate "
                "the scores. Remove one, or give only train and it will be split for you."
            )
        else:
            findings.notes.append(f"{b.image.path} is left out of {second}: it and {a.image.path} {cause}.")
    kept = {name: [record for record in part if id(record) not in leaks] for name, part in splits.items()}
    if empty := [name for name, part in kept.items() if not part]:
        raise UserError(
            f"Every image of {empty[0]}, such as {splits[empty[0]][0].image.path}, repeats one of "
            "another split. Add images of other places."
        )
    return kept


def refuse_overlapping_tiles(splits: Splits, given: Splits) -> None:
    """Among the images that were dealt out whole, with nothing but their pixels to say where they lie."""
    dealt = {record.image.path for record in given.get("train", [])}

    def unplaced(records: list[Record]) -> list[Record]:
        whole = (r for r in records if r.image.path in dealt and r.origin is None and not r.region)
        return [r for r in whole if not (r.image.georeference and r.image.georeference.crs)]

    parts = {name: unplaced(records) for name, records in splits.items()}
    held_out = [
        (name, r) for name in parts if name != "train" for r in subsample(parts[name], SOUGHT_TILES // 4)
    ]
    if not held_out:
        return
    placed = held_out + [("train", record) for record in subsample(parts["train"], SOUGHT_TILES)]
    landmarks = [find_landmarks(r.image, r.bounds) for _, r in placed]
    index = LandmarkIndex(landmarks[: len(held_out)])
    for (name, record), own in zip(placed, landmarks, strict=True):
        if (found := index.find(own, np.array([other != name for other, _ in held_out]))) is not None:
            raise UserError(
                f"{record.image.path} and {held_out[found][1].image.path} show the same ground, and have no "
                "georeferencing, so JSRDN cannot split them.\n"
                "Give the splits yourself, by place (see data/README.md)."
            )


def _copies(splits: Splits) -> Iterator[tuple[Placed, Placed]]:
    """Only files that agree in their size and their middle are compared whole."""
    seen: dict[tuple[int, int], dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for name, records in splits.items():
        for record in records:
            alike = seen[_peek(record.image.path)]
            if alike and _is_plain(record):
                continue
            for other, earlier in ((other, r) for other, own in alike.items() if other != name for r in own):
                paths = earlier.image.path, record.image.path
                shared = min(earlier.bounds.intersection(record.bounds)[2:]) > 0
                if shared and paths[0] != paths[1] and filecmp.cmp(*paths, shallow=False):
                    yield (other, earlier), (name, record)
                    break
            alike[name].append(record)


def _peek(path: Path) -> tuple[int, int]:
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(0, size - PEEK_BYTES) // 2)
        return size, zlib.crc32(file.read(PEEK_BYTES))


def _is_plain(record: Record) -> bool:
    """Blank tiles are all alike, and give nothing away."""
    pixels, _ = record.image.read(record.bounds.probes(1, PLAIN_SIDE)[0])
    return bool((pixels == pixels[0, 0]).all())
