"""Folders whose label files are matched to images by name: Pascal VOC, DOTA, labelme, CVAT, and bare YOLO."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from jsrdn.datasets.readers import kinds
from jsrdn.datasets.readers.cvat import read_cvat
from jsrdn.datasets.readers.dota import read_dota
from jsrdn.datasets.readers.folder import SPLIT_NAMES, Folder, by_split
from jsrdn.datasets.readers.label_rows import read_class_list, read_shapes
from jsrdn.datasets.readers.labelme import read_labelme
from jsrdn.datasets.readers.shapes import LabelFile, classes_of, objects_of, open_labelled
from jsrdn.datasets.readers.split_lists import listed_splits
from jsrdn.datasets.readers.voc import read_voc
from jsrdn.datasets.records import Record, SplitData
from jsrdn.datasets.splits.unlabelled import with_scenes_by_ground
from jsrdn.errors import UserError
from jsrdn.raster.image import Image

CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
# Where two formats cover as many images, the first is read. Those with corners and names come first.
PARSERS: dict[str, Callable[[Path], list[LabelFile]]] = {
    kinds.CVAT: read_cvat,
    kinds.DOTA: lambda path: [read_dota(path)],
    kinds.LABELME: lambda path: [read_labelme(path)],
    kinds.VOC: lambda path: [read_voc(path)],
    kinds.YOLO: lambda path: [LabelFile([])],  # its rows are read once the image's size is known
}


def read_annotated(folder: Folder) -> SplitData | None:
    """None if there are no such labels, or if GIS layers cover as many images."""
    if (kind := _commonest_kind(folder)) is None or kind == kinds.LAYER:
        return None
    names = _class_list(folder) if kind == kinds.YOLO else []
    found: dict[Path, tuple[Path | None, Image, LabelFile]] = {}
    for path in _label_paths(folder, kind):
        with folder.findings.caught():
            for labels in PARSERS[kind](path):
                image = open_labelled(_image_of(folder, path, labels, kind), labels.size, path)
                if kind == kinds.YOLO:
                    labels = LabelFile(
                        read_shapes(path, image, dict(enumerate(names)), "the list of classes")
                    )
                if found.setdefault(image.path, (path, image, labels))[2] is not labels:
                    raise UserError(f"{path} and {found[image.path][0]} both label {image.path}. Keep one.")
    # YOLO tools write no file for an image without objects. The others' users may not have come to it yet.
    bare = [path for path in folder.images if path not in found]
    if kind == kinds.YOLO:
        places = {path.parent for path in found}
        found |= dict(
            folder.findings.each(
                lambda p: (p, (None, Image.open(p), LabelFile([]))), (p for p in bare if p.parent in places)
            )
        )
    if left_out := [path for path in bare if path not in found]:
        folder.findings.notes.append(
            f"{len(left_out):,} images have no label file and are left out, such as {left_out[0]}."
        )
    classes = classes_of([shape for _, _, labels in found.values() for shape in labels.shapes], names)
    listed, records = listed_splits(folder), []
    in_folders = any(own and folder.split_of(own) for own, _, _ in found.values())
    for number, (own, image, labels) in enumerate((found[path] for path in sorted(found)), 1):
        split = listed.get(image.path) or SPLIT_NAMES.get(labels.subset.lower())
        split = split or folder.split_of(image.path) or (folder.split_of(own) if own else None)
        if (listed or (not own and in_folders)) and not split:
            continue  # the check for unread labels reports it, if it has any
        with folder.findings.caught():
            objects, name = objects_of(labels.shapes, classes, image), folder.name_of(image.path)
            records.append((split, Record(image, objects, number, name, gsd=labels.gsd, label_file=own)))
    ids = {label: names.index(name) for label, name in enumerate(classes) if name in names}
    splits = with_scenes_by_ground(by_split(records))
    return SplitData(folder.root, kind, classes, splits, dict.fromkeys(splits, ids))


def _commonest_kind(folder: Folder) -> str | None:
    labelled: dict[str, set[Path]] = defaultdict(set)
    for path, kind in folder.label_files.items():
        labelled[kind].update(folder.images_named(path.stem, path))
    if kinds.CVAT in labelled:
        return kinds.CVAT
    present = [kinds.LAYER] * bool(labelled.get(kinds.LAYER)) + [kind for kind in PARSERS if kind in labelled]
    return max(present, key=lambda kind: len(labelled[kind]), default=None)


def _label_paths(folder: Folder, kind: str) -> list[Path]:
    """Also the files that are too empty or too broken to show their kind, but have an image's name."""
    known = {path for path, own in folder.label_files.items() if own == kind}
    if kind == kinds.CVAT:
        return sorted(known)
    taken: dict[Path, Path] = {}
    for path in sorted(known):
        for image in folder.images_named(path.stem, path):
            if (other := taken.setdefault(image, path)).parent != path.parent:
                raise UserError(
                    f"{other.parent} and {path.parent} both hold labels of {image.name}. Keep one."
                )
    suffix, homes = next(iter(known)).suffix.lower(), {path.parent.name for path in known}

    def is_among_them(path: Path) -> bool:
        images = folder.images_named(path.stem, path) if path.suffix.lower() == suffix else []
        at_home = path.parent.name in homes or path.parent.name.lower() in SPLIT_NAMES
        # GIS programs keep x.tif.xml beside x.tif.
        return any(
            (at_home or image.parent == path.parent) and image.name != path.stem and image not in taken
            for image in images
        )

    return [path for path in folder.files if path in known or is_among_them(path)]


def _image_of(folder: Folder, path: Path, labels: LabelFile, kind: str) -> Path:
    """Files get renamed, so a label file's own name counts before the one that it holds."""
    stated = PureWindowsPath(labels.image_name or "")
    by_stem = [] if kind == kinds.CVAT else folder.images_named(path.stem, path)
    near = path
    if kind == kinds.CVAT:  # its names are paths, within a folder for each subset
        near = path.parent.joinpath(labels.subset, *stated.parts[bool(stated.anchor) :])
    by_name = folder.images_named(stated.name, near) if len(by_stem) != 1 else []
    images = [image for image in by_stem if image in by_name] or by_stem or by_name
    if not images:
        wanted = f"the image {stated.name!r}" if stated.name else "an image of its name"
        raise UserError(
            f"{path} has boxes, but {wanted} is not in {folder.root}. Add the image, or remove its labels."
        )
    if len(images) > 1:
        raise UserError(f"{path} could label {images[0]} or {images[1]}. Keep one, or rename it.")
    return images[0]


def _class_list(folder: Folder) -> list[str]:
    lists = {path: read_class_list(path) for path in folder.files if path.name.lower() in CLASS_LISTS}
    first = next(iter(lists), None)
    if first and (other := next((path for path in lists if lists[path] != lists[first]), None)):
        raise UserError(
            f"{first} and {other} list different classes. Renumber the labels, and keep one list."
        )
    return lists[first] if first else []
