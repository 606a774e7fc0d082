"""Cars Overhead With Context: detection patches, prepared HR/LR pairs, and whole scenes with dots."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from jsrdn.datasets.readers.folder import Folder
from jsrdn.datasets.readers.label_rows import read_rows, refuse_lone_labels
from jsrdn.datasets.readers.shapes import DEFAULT_CLASS, objects_of
from jsrdn.datasets.records import Record, SplitData
from jsrdn.errors import UserError
from jsrdn.raster.image import Image
from jsrdn.raster.opening import opened
from jsrdn.structures import Objects
from jsrdn.utils.label_files import refuse_too_many_boxes

GSD = 0.15
CAR_BOX = 32
BACKGROUND = 0  # classes 1–4 are kinds of vehicle, and are merged
PATCH_NAME = re.compile(r"(?P<scene>.+)\.(?P<i>\d+)\.(?P<j>\d+)")
DOTS_SUFFIX = "_annotated_cars.png"
DOT_ROWS = 512  # read at a time


def _data(folder: Folder, layout: str, records: list[Record]) -> SplitData | None:
    return SplitData(folder.root, layout, [DEFAULT_CLASS], {"train": records}) if records else None


def _labels(folder: Folder, image: Path) -> Path | None:
    return folder.find(image.with_suffix(".txt"))


def _patch(folder: Folder, path: Path, number: int, lr: Image | None = None) -> Record:
    image, labels = Image.open(path), _labels(folder, path)
    shapes = [
        # COWC gives a box's height before its width.
        replace(
            row, values=[*row.values[:2], *row.values[:1:-1]] if len(row.values) == 4 else row.values
        ).shape(image)
        for row in read_rows(labels)
        if row.label != BACKGROUND
    ]
    record = Record(
        image, objects_of(shapes, [DEFAULT_CLASS], image), number, path.stem, lr, label_file=labels
    )
    if name := PATCH_NAME.fullmatch(path.stem):
        origin = (int(name["i"]) * (image.width // 2), int(name["j"]) * (image.height // 2))
        return replace(record, scene=name["scene"], origin=origin, usual_gsd=GSD)
    return record


def read_cowc_patches(folder: Folder) -> SplitData | None:
    paths = [path for path in folder.images if PATCH_NAME.fullmatch(path.stem)]
    # Other pictures have dots and numbers in their names too, and patches may have been labelled anew.
    if not any(_labels(folder, path) for path in paths) and (
        folder.label_files or not any(path.suffix.lower() == ".jpg" for path in paths)
    ):
        return None
    if (
        len(sets := {part for path in paths for part in path.parts if part.startswith("DetectionPatches")})
        > 1
    ):
        raise UserError(f"{folder.root} holds {' and '.join(sorted(sets))}. Give one of them as --data.")
    named = (path for path in folder.files if PATCH_NAME.fullmatch(path.stem))
    refuse_lone_labels(folder, named, (_labels(folder, path) for path in paths))
    records = folder.findings.each(lambda item: _patch(folder, item[1], item[0]), enumerate(paths, 1))
    return _data(folder, "COWC patches", records)


def _pair_side(folder: Folder, side: str) -> dict[str, Path]:
    """The images under HR/x4 or LR/x4 by name. Subfolders are random splits, and are pooled."""
    found: dict[str, Path] = {}
    for path in folder.images:
        is_member = f"/{side}/x4/" in f"/{folder.name_of(path).lower()}" and not path.stem.endswith(".check")
        if is_member and found.setdefault(path.stem, path) != path:
            raise UserError(f"{path} and {found[path.stem]} have the same name. Remove one of them.")
    return found


def read_cowc_pairs(folder: Folder) -> SplitData | None:
    hr, lr = _pair_side(folder, "hr"), _pair_side(folder, "lr")
    if not any(_labels(folder, path) for path in hr.values()):
        return None
    places = {path.parent for path in hr.values()}
    beside = (path for path in folder.files if path.parent in places)
    refuse_lone_labels(folder, beside, (_labels(folder, path) for path in hr.values()))
    records = []
    for number, name in enumerate(sorted(hr), 1):
        with folder.findings.caught():
            if lr and name not in lr:
                raise UserError(
                    f"{hr[name]} has no image of the same name under LR/x4. Add it, or remove this one."
                )
            records.append(_patch(folder, hr[name], number, Image.open(lr[name]) if lr else None))
    return _data(folder, "COWC pairs", records)


def _dot_centres(path: Path, scene: Image) -> np.ndarray:
    centres = []
    with opened(path) as file:
        if file.shape != (scene.height, scene.width) or file.count < 3:
            raise UserError(f"{path} must be an RGBA image of the size of {scene.path}. Download it again.")
        for top in range(0, file.height, DOT_ROWS):
            bands = file.read(window=((top, min(top + DOT_ROWS, file.height)), (0, file.width)))
            # Stray pixels of low alpha are no cars.
            rows, columns = np.nonzero((bands[0] > 127) & (bands[3] > 127 if file.count > 3 else True))
            centres.append(np.column_stack([columns, rows + top]))
            refuse_too_many_boxes(path, sum(map(len, centres)))
    return np.concatenate(centres)


def _scene(folder: Folder, number: int, dots: Path) -> Record:
    expected = dots.with_name(dots.name[: -len(DOTS_SUFFIX)] + ".png")
    if (path := folder.find(expected)) is None:
        raise UserError(f"{dots} has no scene beside it. Add {expected.name}, or remove the labels.")
    image = Image.open(path)
    centres = _dot_centres(dots, image)
    objects = Objects.of(np.hstack([centres - CAR_BOX / 2, centres + CAR_BOX / 2])).clipped(image.bounds)
    return Record(image, objects, number, path.stem, usual_gsd=GSD)


def read_cowc_scenes(folder: Folder) -> SplitData | None:
    dots = (path for path in folder.images if path.name.lower().endswith(DOTS_SUFFIX))
    records = folder.findings.each(lambda item: _scene(folder, *item), enumerate(dots, 1))
    return _data(folder, "COWC scenes", records)
