"""Labels and rasters that lie in a data folder and were not read."""

import re
from pathlib import Path

from jsrdn.datasets.readers import kinds
from jsrdn.datasets.readers.folder import Folder
from jsrdn.datasets.records import SplitData
from jsrdn.limits import MAX_JSON_BYTES
from jsrdn.raster.formats import why_skipped

IMAGE_NAME = re.compile(
    rb"(?<![^\"'/\\,;>\n])[^\"'/\\,;<>\n]{1,200}\.(?:jpe?g|png|tiff?|bmp|webp|jp2)\b", re.I
)
HAS_BOX = {kinds.VOC: rb"<object", kinds.LABELME: rb'"points"', kinds.DOTA: rb"\d[ ,]+\d"}


def refuse_false_backgrounds(folder: Folder, data: SplitData) -> None:
    """An image that has no labels in the folder's format, while a file of its name has some."""
    bare = {record.image.path for record in data.records if not (record.objects or record.label_file)}
    for path, kind in folder.label_files.items() if bare else ():
        empty = [image for image in folder.images_named(path.stem, path) if image in bare]
        if empty and _has_boxes(path, kind, data):
            folder.findings.fault(
                f"{path} has labels that are not read, so {empty[0].name} would count as background. "
                f"Convert them to the format of the others ({data.layout}), or remove both files."
            )


def report_unread_files(folder: Folder, data: SplitData) -> None:
    """Labels of images that are in no split. The same labels in a second format do no harm."""
    images = {record.image.path for record in data.records}
    read = {record.label_file for record in data.records}
    for path, kind in folder.label_files.items():
        if path in read or not _has_boxes(path, kind, data):
            continue
        if not (subjects := folder.images_named(path.stem, path) or _mentioned(folder, path)):
            folder.findings.notes.append(
                f"{path} looks like labels, but names no image here, and is not read."
            )
        elif missed := [image for image in subjects if image not in images]:
            folder.findings.fault(
                f"{path} has labels that are not read, since {missed[0]} is in no split. "
                f"Add it to one in the format of the others ({data.layout}), or move it away."
            )


def report_skipped_rasters(folder: Folder) -> None:
    for path in folder.files:
        if why_skipped(path) and path.suffix.lower() not in kinds.LAYER_SUFFIXES:
            folder.findings.notes.append(f"{path} is skipped. To train on it, convert it to GeoTIFF.")


def _has_boxes(path: Path, kind: str, data: SplitData) -> bool:
    # COWC's own reader accounts for its text files, of which prepared pairs have copies.
    if kind == kinds.YOLO and data.layout.startswith("COWC"):
        return False
    return kind not in HAS_BOX or bool(re.search(HAS_BOX[kind], _start(path)))


def _mentioned(folder: Folder, path: Path) -> list[Path]:
    names = dict.fromkeys(name.decode(errors="replace").strip() for name in IMAGE_NAME.findall(_start(path)))
    return [image for name in names for image in folder.images_named(name, path)]


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, MAX_JSON_BYTES))
