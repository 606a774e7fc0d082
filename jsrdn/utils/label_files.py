"""The content of a label file, if it is within the limits."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from jsrdn.errors import UserError, first_line
from jsrdn.limits import MAX_BOXES, MAX_JSON_BYTES, MAX_TEXT_BYTES


def read_bytes(path: Path, limit: int) -> bytes:
    if path.stat().st_size > limit:
        raise UserError(
            f"{path} is over {limit // 2**20} MiB, the limit for such a file. Split it, or move it away."
        )
    return path.read_bytes()


def read_text(path: Path) -> str:
    try:
        return read_bytes(path, MAX_TEXT_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from error


def refuse_too_many_boxes(path: Path, count: int) -> None:
    if count > MAX_BOXES:
        raise UserError(
            f"{path} has more than {MAX_BOXES:,} boxes for one image. Cut the image into smaller ones."
        )


def read_xml(path: Path) -> ElementTree.Element:
    """The standard parser fetches no entity, and refuses one that expands out of proportion."""
    try:
        return ElementTree.fromstring(read_bytes(path, MAX_TEXT_BYTES).lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path} is not valid XML: {first_line(error)}. Export it again.") from error


def read_json(path: Path, box: bytes) -> Any:
    """`box` is a pattern that matches once a box, and alike for the boxes of one image.

    They are counted first, since parsing takes ten times the file's size in memory.
    """
    content, counts = read_bytes(path, MAX_JSON_BYTES), Counter[bytes]()
    for found in re.finditer(box, content):
        counts[found[0]] += 1
        refuse_too_many_boxes(path, counts[found[0]])
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid UTF-8 JSON: {first_line(error)}. Export it again.") from error
