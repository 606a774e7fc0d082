"""YOLO folders: a data.yaml, and a `labels` tree that mirrors the `images` tree."""

import os
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from jsrdn.datasets.readers.folder import Folder
from jsrdn.datasets.readers.label_files import read_bytes, read_text
from jsrdn.datasets.readers.label_rows import read_rows, refuse_lone_labels
from jsrdn.datasets.records import Record, SplitData
from jsrdn.errors import UserError, first_line
from jsrdn.limits import MAX_YAML_BYTES
from jsrdn.raster.image import Image
from jsrdn.structures import Objects

DESCRIPTIONS = ("data.yaml", "data.yml", "dataset.yaml")
SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "test": "test"}


def read_yolo(folder: Folder) -> SplitData | None:
    path = folder.find(*(folder.root / name for name in DESCRIPTIONS))
    if path is None:
        return None
    try:
        # Everything as text: YAML would turn a class called `no` or `010` into something else.
        content = yaml.load(read_bytes(path, MAX_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UserError(
            f"{path} is not valid YAML: {' '.join(str(error).split())[:200]}. Correct it."
        ) from error
    names = _class_names(path, content)
    classes = list(dict.fromkeys(names.values()))
    labels = {number: classes.index(name) for number, name in names.items()}
    splits: dict[str, list[Record]] = {}
    listed: list[Path] = []
    for key, split in SPLIT_KEYS.items():
        entries = content.get(key)
        if entries in (None, "", "null", "~"):
            continue
        for entry in entries if isinstance(entries, list) else [entries]:
            images = _listed_images(
                folder, _text(path, "path", content.get("path", "")), _text(path, key, entry)
            )
            # Roboflow lists a test folder even where it exported none.
            if not images and split != "test":
                raise UserError(
                    f"{path} gives '{key}: {entry}', where there are no images. Correct the path."
                )
            records = splits.setdefault(split, [])
            listed += images
            for image in images:
                with folder.findings.caught():
                    records.append(_record(folder, image, len(records) + 1, labels))
    if not splits:
        raise UserError(f"{path} names no split. Add a line such as 'train: images/train'.")
    _refuse_lone_labels(folder, listed)
    own_ids = {label: number for number, label in labels.items()}
    return SplitData(folder.root, "YOLO", classes, splits, dict.fromkeys(splits, own_ids))


def _text(path: Path, key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise UserError(f"{path}: '{key}' holds a list or a map where a name belongs. Correct it.")
    return value


def _class_names(path: Path, content: Any) -> dict[int, str]:
    names = content.get("names") if isinstance(content, dict) else None
    if not names or not isinstance(names, list | dict):
        raise UserError(f"{path} has no list of classes. Add a line such as 'names: [vehicle]'.")
    try:
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return dict(sorted((int(number), _text(path, "names", name)) for number, name in pairs))
    except ValueError as error:
        raise UserError(
            f"{path}: the keys of 'names' must be class numbers ({first_line(error)})."
        ) from error


def _tails(text: str) -> list[Path]:
    """A path and its ever shorter ends. Paths are often those of the machine that wrote the file."""
    parts = Path(text.strip().replace("\\", "/")).parts
    return [Path(*parts[start:]) for start in range(len(parts))]


def _listed_images(folder: Folder, base: str, entry: str) -> list[Path]:
    base, entry = base.replace("\\", "/"), entry.replace("\\", "/")
    # Roboflow's paths start with a spurious `..`. A bare `images` would be every split at once.
    first, *shorter = _tails(entry.removeprefix("../")) or [Path()]
    for tail in (first, Path(base, entry), *(tail for tail in shorter if tail != Path("images"))):
        place = folder.root / tail
        if os.path.isdir(place):  # noqa: PTH112 (pathlib raises on a name that is too long)
            return Folder(place, folder.findings).images
        if listing := folder.find(place):
            lines = filter(str.strip, read_text(listing).splitlines())
            return folder.findings.each(partial(_listed_image, folder, listing), lines)
    return []


def _listed_image(folder: Folder, listing: Path, line: str) -> Path:
    if path := folder.find(*(base / tail for tail in _tails(line) for base in (listing.parent, folder.root))):
        return path
    raise UserError(f"{listing} lists {line.strip()!r}, which does not exist. Add it, or remove the line.")


def _mirrored(image: Path) -> Path:
    parts = list(image.with_suffix(".txt").parts)
    if depths := [depth for depth, part in enumerate(parts[:-1]) if part.lower() == "images"]:
        parts[depths[-1]] = "labels"
    return Path(*parts)


def _labels(folder: Folder, image: Path) -> Path | None:
    return folder.find(_mirrored(image), image.with_suffix(".txt"))


def _refuse_lone_labels(folder: Folder, listed: list[Path]) -> None:
    """Only where the splits' labels lie. An image that no split lists may keep its own."""
    beside = {folder.name_of(image.parent).casefold() for image in listed}
    trees = {folder.name_of(_mirrored(image).parent).casefold() for image in listed} - beside

    def is_among_them(path: Path) -> bool:
        parents = [str(parent) for parent in PurePosixPath(folder.name_of(path).casefold()).parents]
        return parents[0] in beside or not trees.isdisjoint(parents)

    candidates = filter(is_among_them, folder.files)
    refuse_lone_labels(folder, candidates, (_labels(folder, image) for image in {*listed, *folder.images}))


def _record(folder: Folder, path: Path, number: int, labels: dict[int, int]) -> Record:
    image, rows = Image.open(path), list(read_rows(_labels(folder, path)))
    for row in rows:
        if row.label not in labels:
            raise UserError(f"{row.place}: class {row.label} is not in 'names' of data.yaml. Add it there.")
    objects = Objects.of([row.box(image) for row in rows], [labels[row.label] for row in rows])
    return Record(image, objects, number, folder.name_of(path))
