"""DOTA's text labels: four corners in pixels, a class, and whether the object is difficult."""

import re
from pathlib import Path

from jsrdn.datasets.readers.shapes import LabelFile, Shape, class_name, numbers
from jsrdn.utils.label_files import read_text, refuse_too_many_boxes

HEADER = ("imagesource:", "gsd:")


def read_dota(path: Path) -> LabelFile:
    shapes: list[Shape] = []
    gsd = None
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        if stated := re.fullmatch(r"gsd: *(\d*\.?\d+)", line):
            gsd = float(stated[1]) or None
        if not line or line.lower().startswith(HEADER):
            continue
        refuse_too_many_boxes(path, len(shapes) + 1)
        place, (*coordinates, rest) = (
            f"{path}, line {number}",
            (re.split(r"[\s,]+", line, maxsplit=8) + [""] * 8)[:9],
        )
        words = rest.replace(",", " ").split()
        difficult = len(words) > 1 and words[-1].isdecimal() and words.pop() != "0"
        shapes.append(
            Shape(numbers(coordinates, place).reshape(4, 2), class_name(" ".join(words)), place, difficult)
        )
    return LabelFile(shapes, gsd=gsd)
