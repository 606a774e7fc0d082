"""A file of hard negatives: where a model took something for an object, in images of any layout."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from jsrdn.config.schema import Share
from jsrdn.datasets.records import Record, SplitData
from jsrdn.errors import UserError, first_line
from jsrdn.utils.files import path_ends
from jsrdn.utils.label_files import read_text


class Negatives(BaseModel):
    version: Literal[1] = 1
    # By the end of its path, an image's points, in shares of its sides.
    images: dict[str, list[tuple[Share, Share]]]


def negatives_of(found: Iterable[tuple[Record, np.ndarray]], root: Path) -> Negatives:
    """From points in each record's pixels."""
    images: dict[str, list[tuple[float, float]]] = {}
    for record, points in found:
        # From the root, since two sources may each have an images/1.jpg.
        parts = Path(os.path.relpath(record.image.path, root)).parts
        key = "/".join(part for part in parts if part != os.pardir)
        for x, y in (points / record.image.bounds[2:]).clip(0, 1).round(3).tolist():
            images.setdefault(key, []).append((x, y))
    return Negatives(images=images)


def with_negatives(data: SplitData, path: Path) -> SplitData:
    try:
        images = Negatives.model_validate_json(read_text(path)).images
    except (OSError, ValidationError) as error:
        raise UserError(
            f"Cannot read data.hard_negatives, {path}: {first_line(error)}. Make it with mine_negatives.py."
        ) from error

    keys: dict[Path, str] = {}
    files: dict[str, Path] = {}
    for image in (record.image.path for record in data.split("train")):
        if key := next((end for end in path_ends(image) if end in images), None):
            if (other := files.setdefault(key, image)) != image:
                raise UserError(
                    f"'{key}' in {path} may be {other} or {image}. Mine it again with this config."
                )
            keys[image] = key
    if images and not keys:
        raise UserError(f"{path} names no training image of {data.root}. Mine it again with this config.")

    def with_own(record: Record) -> Record:
        width, height = record.image.bounds[2:]
        more = ((x * width, y * height) for x, y in images.get(keys.get(record.image.path, ""), []))
        return replace(record, negatives=(*record.negatives, *more))

    return data.mapped(with_own)
