"""YOLO folders: a data.yaml, and a `labels` tree that mirrors the `images` tree."""

import os
import re
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from jsrdn.datasets.readers.folder import SPLIT_WORDS, Folder
from jsrdn.datasets.readers.kinds import DOTA
from jsrdn.datasets.readers.label_rows import read_class_list, read_shapes, refuse_lone_labels
from jsrdn.datasets.readers.shapes import class_name, objects_of
from jsrdn.datasets.records import Record, SplitData
from jsrdn.errors import UserError, first_line
from jsrdn.limits import MAX_YAML_BYTES
from jsrdn.raster.formats import IMAGE_SUFFIXES
from jsrdn.raster.image import Image
from jsrdn.utils.label_files import read_bytes, read_text

DESCRIPTIONS = ("data.yaml", "data.yml", "dataset.yaml")
SPLIT_KEY = re.compile(rf"^\W*({'|'.join(SPLIT_WORDS)})\W*:".encode(), re.I | re.M)
CLASS_KEY = re.compile(rb"^\W*(names|nc)\W*:", re.I | re.M)


def read_yolo(folder: Folder) -> SplitData | None:
    if (path := _description(folder)) is None:
        return None
    content = _content(path)
    names, keypoint_values = _class_names(folder, path, content), _keypoint_values(path, content)
    classes = list(dict.fromkeys(names.values()))
    splits: dict[str, list[Record]] = {}
    listed: list[Path] = []
    for key, split in SPLIT_WORDS.items():
        entries = content.get(key)
        if entries in (None, "", "null", "~"):
            continue
        for entry in entries if isinstance(entries, list) else [entries]:
            base = _text(path, "path", content.get("path", ""))
            images = _listed_images(folder, path.parent, base, _text(path, key, entry))
            # Roboflow lists a test folder even where it exported none.
            if not images and split != "test":
                raise UserError(
                    f"{path} gives '{key}: {entry}', where there are no images. Correct the path."
                )
            records = splits.setdefault(split, [])
            listed += images
            for image in images:
                with folder.findings.caught():
                    records.append(_record(folder, image, len(records) + 1, names, keypoint_values))
    if not splits:
        raise UserError(f"{path} names no split. Add a line such as 'train: images/train'.")
    if not any(_labels(folder, image) for image in listed) and DOTA in folder.label_files.values():
        return None  # YOLOv5-OBB keeps DOTA's files beside its data.yaml
    _refuse_lone_labels(folder, listed)
    own_ids = {classes.index(name): number for number, name in names.items()}
    return SplitData(folder.root, "YOLO", classes, splits, dict.fromkeys(splits, own_ids))


def _description(folder: Folder) -> Path | None:
    """A file with a usual name, or else the only one that lists splits and classes."""
    if path := folder.find(*(folder.root / name for name in DESCRIPTIONS)):
        return path
    small = (
        p
        for p in folder.files
        if p.suffix.lower() in (".yaml", ".yml") and p.stat().st_size <= MAX_YAML_BYTES
    )
    found = [
        p
        for p in small
        if all(key.search(b"\n".join(p.read_bytes().splitlines())) for key in (SPLIT_KEY, CLASS_KEY))
    ]
    if len(found) > 1:
        raise UserError(f"{found[0]} and {found[1]} both describe a data set. Name the one to use data.yaml.")
    return next(iter(found), None)


def _content(path: Path) -> dict[str, Any]:
    try:
        # Everything as text: YAML would turn a class called `no` or `010` into something else.
        content = yaml.load(read_bytes(path, MAX_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UserError(
            f"{path} is not valid YAML: {' '.join(str(error).split())[:200]}. Correct it."
        ) from error
    return {key.lower(): value for key, value in content.items()} if isinstance(content, dict) else {}


def _keypoint_values(path: Path, content: dict[str, Any]) -> int:
    match content.get("kpt_shape"):
        case None:
            return 0
        case [str(count), "2" | "3" as each] if count.isdecimal():
            return int(count) * int(each)
    raise UserError(f"{path}: 'kpt_shape' must be the number of keypoints and 2 or 3, such as [4, 3].")


def _text(path: Path, key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise UserError(f"{path}: '{key}' holds a list or a map where a name belongs. Correct it.")
    return value


def _class_names(folder: Folder, path: Path, content: dict[str, Any]) -> dict[int, str]:
    names, count = content.get("names"), content.get("nc")
    if isinstance(names, str) and (listing := folder.find(*(path.parent / tail for tail in _tails(names)))):
        names = read_class_list(listing)
    elif not names and isinstance(count, str) and count.isdecimal() and len(count) < 6:
        names = list(map(str, range(int(count))))
    if not names or not isinstance(names, list | dict):
        raise UserError(f"{path} has no list of classes. Add a line such as 'names: [vehicle]'.")
    try:
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return dict(sorted((int(number), class_name(_text(path, "names", name))) for number, name in pairs))
    except ValueError as error:
        raise UserError(
            f"{path}: the keys of 'names' must be class numbers ({first_line(error)})."
        ) from error


def _tails(text: str) -> list[Path]:
    """A path and its ever shorter ends. Paths are often those of the machine that wrote the file."""
    parts = Path(text.strip().replace("\\", "/")).parts
    return [Path(*parts[start:]) for start in range(len(parts))]


def _listed_images(folder: Folder, home: Path, base: str, entry: str) -> list[Path]:
    base, entry = base.replace("\\", "/"), entry.replace("\\", "/")
    # Roboflow's paths start with a spurious `..`. A bare `images` would be every split at once.
    first, *shorter = _tails(entry.removeprefix("../")) or [Path()]
    for tail in (first, Path(base, entry), *(tail for tail in shorter if tail != Path("images"))):
        place = home / tail
        if os.path.isdir(place):  # noqa: PTH112 (pathlib raises on a name that is too long)
            return Folder(place, folder.findings).images
        if listing := folder.find(place):
            if listing.suffix.lower() in IMAGE_SUFFIXES:
                return [listing]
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


def _record(folder: Folder, path: Path, number: int, names: dict[int, str], keypoint_values: int) -> Record:
    image, labels = Image.open(path), _labels(folder, path)
    shapes = read_shapes(labels, image, names, "'names' of data.yaml", keypoint_values)
    objects = objects_of(shapes, list(dict.fromkeys(names.values())), image)
    return Record(image, objects, number, folder.name_of(path), label_file=labels)
