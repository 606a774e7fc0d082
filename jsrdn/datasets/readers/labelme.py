"""labelme's JSON, which X-AnyLabeling writes too."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from jsrdn.datasets.readers.shapes import LabelFile, Shape, class_name
from jsrdn.errors import UserError, first_line
from jsrdn.utils.label_files import read_json


class _Shape(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    label: str
    points: list[tuple[FiniteFloat, FiniteFloat]] = Field(min_length=1)
    shape_type: str | None = None
    difficult: bool | None = False


class _File(BaseModel):
    shapes: list[_Shape]
    imagePath: str | None = None
    imageWidth: int | None = None
    imageHeight: int | None = None


def read_labelme(path: Path) -> LabelFile:
    try:
        content = _File.model_validate(read_json(path, b'"points"'))
    except ValidationError as error:
        raise UserError(f"{path} is not labelme's JSON: {first_line(error)}. Correct that entry.") from error
    shapes = []
    for number, shape in enumerate(content.shapes, 1):
        place, points = f"{path}, shape {number}", np.array(shape.points)
        if shape.shape_type == "circle":
            radius = np.linalg.norm(points[-1] - points[0])
            points = points[0] + np.array([[-radius], [radius]])
        elif shape.shape_type in ("rectangle", "mask"):
            points = np.array([points.min(axis=0), points.max(axis=0)])
        elif shape.shape_type not in (None, "polygon", "rotation", "oriented_rectangle"):
            raise UserError(
                f"{place} is a {shape.shape_type:.20}, which has no size. Draw a rectangle or a polygon."
            )
        shapes.append(Shape(points, class_name(shape.label.strip()), place, bool(shape.difficult)))
    return LabelFile(shapes, content.imagePath, (content.imageWidth or 0, content.imageHeight or 0))
