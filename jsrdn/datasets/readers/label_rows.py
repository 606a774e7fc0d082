"""The text labels of YOLO and COWC: one object a line, a class and then normalised coordinates."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jsrdn.datasets.readers.folder import Folder
from jsrdn.datasets.readers.kinds import YOLO, label_kind
from jsrdn.datasets.readers.shapes import Shape, class_name
from jsrdn.errors import UserError
from jsrdn.raster.image import Image
from jsrdn.utils.label_files import read_text, refuse_too_many_boxes

# Unclipped boxes reach past 1, but never as far as coordinates in pixels or percent do.
MAX_NORMALISED = 1.5
LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|$)")


@dataclass(frozen=True)
class Row:
    place: str  # the file and line, for messages
    label: int
    values: list[float]

    def shape(self, image: Image, name: str | None = None) -> Shape:
        """In pixels, from `cx cy w h` or from a polygon."""
        if max(map(abs, self.values)) > MAX_NORMALISED:
            raise UserError(f"{self.place}: the coordinates are not in 0–1. Divide them by the image's size.")
        points = np.reshape(self.values, (-1, 2))
        if len(points) == 2:
            points = points[0] + np.array([[-0.5], [0.5]]) * points[1].clip(0)
        return Shape(points * (image.width, image.height), name, self.place)


def read_rows(path: Path | None, keypoint_values: int = 0) -> Iterator[Row]:
    """No file means an image with no objects. Keypoints behind a box are dropped."""
    if path is None:
        return
    rows = 0
    for number, (line,) in enumerate(map(re.Match.groups, LINE.finditer(read_text(path))), 1):
        if not line.strip():
            continue
        refuse_too_many_boxes(path, rows := rows + 1)
        place = f"{path}, line {number}"
        try:
            label, *values = map(float, line.split())
        except ValueError:
            label, values = math.nan, []
        if len(values) == 4 + keypoint_values or _has_visibility_flags(values):
            values = values[:4]
        is_shape = len(values) >= 4 and len(values) % 2 == 0 and all(map(math.isfinite, values))
        if not (is_shape and label.is_integer()):
            raise UserError(
                f"{place}: cannot read {line.strip()[:60]!r}. Write a whole class number and four "
                "coordinates, with decimal points and spaces between them."
            )
        yield Row(place, int(label), values)


def read_shapes(
    path: Path | None, image: Image, names: Mapping[int, str], listed_in: str, keypoint_values: int = 0
) -> list[Shape]:
    """`listed_in` says where the `names` come from. Without any, classes are named by their numbers."""
    rows = list(read_rows(path, keypoint_values))
    for row in rows:
        if names and row.label not in names:
            raise UserError(f"{row.place}: class {row.label} is not in {listed_in}. Add it there.")
    return [row.shape(image, names.get(row.label, str(row.label))) for row in rows]


def read_class_list(path: Path) -> list[str]:
    return [class_name(line.strip()) for line in read_text(path).strip().splitlines()]


def _has_visibility_flags(values: list[float]) -> bool:
    """Every third value of keypoints is 0, 1 or 2. A polygon's may be 0 or 1 too, but come in pairs."""
    flags = set(values[6::3])
    return (
        len(values) % 3 == 1 and bool(flags) and flags <= {0, 1, 2} and (2 in flags or len(values) % 2 == 1)
    )


def refuse_lone_labels(folder: Folder, candidates: Iterable[Path], used: Iterable[Path | None]) -> None:
    """Their image may be there under another name, and would then count as background."""
    known = {path.resolve() for path in used if path}
    for path in candidates:
        if path.suffix.lower() == ".txt" and path.resolve() not in known and label_kind(path) == YOLO:
            folder.findings.fault(
                f"{path} has boxes, but no image has its name. Add the image, or remove the file."
            )
