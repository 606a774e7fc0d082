"""The text labels of YOLO and COWC: one object a line, a class and then normalised coordinates."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from jsrdn.datasets.readers.folder import Folder
from jsrdn.datasets.readers.label_files import read_text, refuse_too_many_boxes
from jsrdn.errors import UserError
from jsrdn.raster.image import Image

# Unclipped boxes reach past 1, but never as far as coordinates in pixels or percent do.
MAX_NORMALISED = 1.5
LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|$)")
ROW_START = re.compile(rb"[\s\xef\xbb\xbf]*\d[\d.e+]*([ \t]+[-+\d.e]+){4}")


@dataclass(frozen=True)
class Row:
    place: str  # the file and line, for messages
    label: int
    values: list[float]

    def box(self, image: Image) -> list[float]:
        """The corners in pixels of `cx cy w h`, or of the box around a polygon."""
        if max(map(abs, self.values)) > MAX_NORMALISED:
            raise UserError(f"{self.place}: the coordinates are not in 0–1. Divide them by the image's size.")
        if len(self.values) == 4:
            x, y, width, height = self.values
            corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        else:
            xs, ys = self.values[::2], self.values[1::2]
            corners = [min(xs), min(ys), max(xs), max(ys)]
        x1, y1, x2, y2 = (min(max(value, 0), 1) for value in corners)
        if x2 <= x1 or y2 <= y1:
            raise UserError(f"{self.place}: the box is empty or outside the image. Correct or remove it.")
        return [x1 * image.width, y1 * image.height, x2 * image.width, y2 * image.height]


def read_rows(path: Path | None) -> Iterator[Row]:
    """No file means an image with no objects."""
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
        is_shape = len(values) >= 4 and len(values) % 2 == 0 and all(map(math.isfinite, values))
        if not (is_shape and label.is_integer()):
            raise UserError(
                f"{place}: cannot read {line.strip()[:60]!r}. Write a whole class number and four "
                "coordinates, with decimal points and spaces between them."
            )
        yield Row(place, int(label), values)


def refuse_lone_labels(folder: Folder, candidates: Iterable[Path], used: Iterable[Path | None]) -> None:
    """Their image may be there under another name, and would then count as background."""
    known = {path.resolve() for path in used if path}
    for path in candidates:
        if path.suffix.lower() == ".txt" and path.resolve() not in known:
            with path.open("rb") as file:
                if ROW_START.match(file.read(256)):
                    folder.findings.fault(
                        f"{path} has boxes, but no image has its name. Add the image, or remove the file."
                    )
