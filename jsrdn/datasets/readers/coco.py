"""COCO JSON, as written by CVAT, Roboflow, Label Studio and COCO itself."""

from collections import Counter, defaultdict
from itertools import compress
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from jsrdn.datasets.readers.folder import Folder, mentioned_split
from jsrdn.datasets.readers.kinds import COCO
from jsrdn.datasets.readers.shapes import Shape, class_name, numbers, open_labelled, turned
from jsrdn.datasets.records import Record, SplitData
from jsrdn.errors import UserError, first_line
from jsrdn.raster.image import Image
from jsrdn.structures import Objects, box_areas
from jsrdn.utils.label_files import read_json

# COCO's own download keeps these beside the boxes.
OTHER_TASKS = ("captions_", "person_keypoints_", "image_info_", "stuff_", "panoptic_")
BOX = rb'"image_id"\s*:\s*("[^"]*"|[^,}\s]+)'
MIN_BOXES_FOR_UNITS = 20  # with fewer, their units cannot be told from where they lie


class _Image(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None
    scene: str | None = None
    gsd: FiniteFloat | None = Field(None, gt=0)
    hard_negatives: tuple[tuple[FiniteFloat, FiniteFloat], ...] = ()


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool | None = False
    long: bool | None = False
    segmentation: Any = None
    attributes: Any = None  # CVAT's, among them the angle

    def shape(self, place: str) -> Shape:
        """CVAT gives the box before it is turned about its centre."""
        x, y, width, height = self.bbox
        angle = self.attributes.get("rotation") if isinstance(self.attributes, dict) else None
        return Shape(turned((x, y, x + width, y + height), numbers([angle or 0], place)[0]), None, place)

    def outline(self, place: str) -> Shape | None:
        """A segmentation that may be four corners."""
        match self.segmentation:
            case [list(ring)] if len(ring) in (8, 10):
                return Shape(numbers(ring, place).reshape(-1, 2), None, place)
        return None


class _Category(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: int
    name: Annotated[str, AfterValidator(class_name)]


class _File(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation] = []
    categories: list[_Category]


def read_coco(folder: Folder, train_labels: Path | None = None) -> SplitData | None:
    files = {"train": _given_file(train_labels)} if train_labels else _label_files(folder)
    if not files:
        return None
    # Classes are matched by name, since ids may differ between the files. Unused ones, such as
    # Roboflow's parent category, are left out.
    classes: list[str] = []
    for _, content in files.values():
        used = {annotation.category_id for annotation in content.annotations}
        names = (c.name for c in sorted(content.categories, key=lambda c: c.id) if c.id in used)
        classes = list(dict.fromkeys([*classes, *names]))
    splits, category_ids = {}, {}
    for split, (path, content) in files.items():
        labels = {c.id: classes.index(c.name) for c in content.categories if c.name in classes}
        uses = Counter(annotation.category_id for annotation in content.annotations)
        splits[split] = _records(folder, path, content, labels)
        # A parent category may share its child's name; the one with the boxes wins. A class that the
        # file doesn't list gets an id that means nothing else there.
        spare = max(category.id for category in content.categories) + 1 if content.categories else 0
        category_ids[split] = {label: spare + label for label in range(len(classes))}
        category_ids[split] |= {labels[own]: own for own in sorted(labels, key=lambda own: uses[own])}
    return SplitData(folder.root, "COCO", classes, splits, category_ids)


def _given_file(path: Path) -> tuple[Path, _File]:
    if not (path.is_file() and (content := _parse(path))):
        raise UserError(f"There is no COCO label file {path}. Correct the source's labels in the config.")
    return path, content


def _label_files(folder: Folder) -> dict[str, tuple[Path, _File]]:
    found: dict[str | None, list[tuple[Path, _File]]] = defaultdict(list)
    paths = [p for p in folder.files if p.suffix.lower() == ".json" and not p.name.startswith(OTHER_TASKS)]
    parsed = [(path, own) for path in paths if folder.name_of(path).count("/") <= 2 and (own := _parse(path))]
    if not parsed:  # an archive may have been unpacked some folders down
        deeper = (path for path in paths if folder.label_files.get(path) == COCO)
        parsed = [(path, own) for path in deeper if (own := _parse(path))]
    for path, content in parsed:
        # A word in the name of the folder around the only file says nothing of a split.
        words = folder.name_of(path).lower() if len(parsed) > 1 else path.name.lower()
        found[mentioned_split([words]) or folder.split_of(path)].append((path, content))
    # A file that names no split is the whole set, unless it only sits beside the splits made from it.
    unnamed = found.pop(None, [])
    if unnamed and "train" not in found:
        found["train"] = unnamed
    for split, members in found.items():
        if len(members) > 1:
            raise UserError(
                f"{members[0][0]} and {members[1][0]} could both be the {split} labels. "
                "Keep one file a split, with train, val or test in its name."
            )
    return {split: found[split][0] for split in ("train", "val", "test") if split in found}


def _parse(path: Path) -> _File | None:
    """None for JSON that is something else."""
    content = read_json(path, BOX)
    if not isinstance(content, dict) or not content.keys() & {"images", "annotations"}:
        return None
    try:
        return _File.model_validate(content)
    except ValidationError as error:
        raise UserError(
            f"{path} is not COCO detection labels: {first_line(error)}. Correct that entry."
        ) from error


def _records(folder: Folder, path: Path, content: _File, labels: dict[int, int]) -> list[Record]:
    # Ids are compared as text: some tools quote them in one list and not in the other.
    rows: dict[str, list[_Annotation]] = {str(entry.id): [] for entry in content.images}
    if len(rows) < len(content.images):
        raise UserError(f"{path} gives two images the same id. Make the ids unique.")
    if len({(c.id, c.name) for c in content.categories}) > len({c.id for c in content.categories}):
        raise UserError(f"{path} gives two categories the same id. Make the ids unique.")
    for index, annotation in enumerate(content.annotations):
        if str(annotation.image_id) not in rows or annotation.category_id not in labels:
            folder.findings.fault(
                f"{path}: annotations.{index} names image {annotation.image_id} and category "
                f"{annotation.category_id}, and one of them is not listed. List it, or remove the annotation."
            )
        else:
            rows[str(annotation.image_id)].append(annotation)

    def record_of(entry: _Image) -> Record:
        image, own = _open_image(folder, path, entry), rows[str(entry.id)]
        place = f"{path}: a box of {entry.file_name!r}"
        shapes = [row.shape(place) for row in own]
        corners = [
            (shape if len(shape.points) == 4 else row.outline(place) or shape).corners
            for row, shape in zip(own, shapes, strict=True)
        ]
        flags = [bool(row.iscrowd) for row in own], [bool(row.long) for row in own]
        objects = Objects.of(
            [shape.box for shape in shapes], [labels[row.category_id] for row in own], *flags, corners
        )
        visible = box_areas(image.bounds.clip(objects.boxes))
        shown = np.array([min(area, *row.bbox[2:]) > 0 for row, area in zip(own, visible, strict=True)], bool)
        for row in compress(own, ~shown):
            folder.findings.fault(
                f"{path}: the box {list(row.bbox)} is empty or outside {entry.file_name!r}. "
                "Correct or remove it."
            )
        return Record(
            image,
            objects[shown],
            entry.id,
            entry.scene or folder.name_of(image.path),
            gsd=entry.gsd,
            label_file=path,
            negatives=entry.hard_negatives,
        )

    records = folder.findings.each(record_of, content.images)
    if cause := _wrong_units(records):
        folder.findings.fault(f"{path}: {cause}. COCO boxes are x, y, width, height in pixels.")
    return records


def _wrong_units(records: list[Record]) -> str | None:
    if not any(record.objects for record in records):
        return None
    starts, ends = np.hsplit(np.vstack([record.objects.boxes for record in records]), 2)
    sizes = np.repeat([r.image.bounds[2:] for r in records], [len(r.objects) for r in records], axis=0)
    if max(starts.max(), (ends - starts).max()) <= 1:
        return "every box is within 0–1"
    if len(starts) >= MIN_BOXES_FOR_UNITS and ends.max() <= 101 and np.median(sizes) >= 250:
        return "every box is within 0–100, as if in percent"
    # Taken for a size, a far corner makes the box longer than its distance from the origin.
    if (
        (ends > 2 * starts).all()
        and (len(starts) >= MIN_BOXES_FOR_UNITS // 4)
        and (ends > sizes + 1).any(1).mean() > 0.2
    ):
        return "the boxes look like x1, y1, x2, y2"
    return None


def _open_image(folder: Folder, path: Path, entry: _Image) -> Image:
    subset = path.stem.removeprefix("instances_")
    top = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
    places = [top / subset, top / "images" / subset, top, top / "images", folder.root, folder.root / "images"]
    # Label Studio writes the path that the image had on its server.
    names = (entry.file_name, PureWindowsPath(entry.file_name).name)
    found = folder.find(*(place / name for name in names for place in places))
    if found is None:
        raise UserError(
            f"{path} lists {entry.file_name!r}, which is not in {top}. Add it, or remove the entry."
        )
    return open_labelled(found, (entry.width, entry.height), path)
