"""One GeoJSON file of labels, as QGIS saves it or `jsrdn predict` writes it."""

import json
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import rasterio
import shapely
from pydantic import BaseModel, ValidationError
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError
from shapely.errors import ShapelyError

from jsrdn.datasets.readers.label_files import read_json
from jsrdn.errors import UserError, first_line
from jsrdn.raster.georeference import DEGREES, Georeference
from jsrdn.raster.image import Image
from jsrdn.structures import box_areas

LABEL_KEYS = ("label", "class")
SIZE_KEY = "size"
LONGEST_POINT = 1000  # metres
FARTHEST = 1e9  # in any CRS's units


class _Feature(BaseModel):
    geometry: dict[str, Any] | None
    properties: dict[str, Any] | None = None


class _Collection(BaseModel):
    type: Literal["FeatureCollection"]
    features: list[_Feature]
    crs: Any = None


class Feature(NamedTuple):
    box: np.ndarray  # in the image's pixels
    label: str | None
    place: str  # for messages


def read_features(path: Path, image: Image) -> list[Feature]:
    """Those that show in the image. Each part of a multiple geometry is an object."""
    if not (image.georeference and (sides := image.pixel_sides)):
        raise UserError(
            f"{image.path} has no CRS, so {path.name} cannot be laid on it. Assign one with gdal_edit -a_srs."
        )
    try:
        content = _Collection.model_validate(read_json(path, b'"Feature"'))
    except ValidationError as error:
        raise UserError(
            f"{path} is no GeoJSON FeatureCollection: {first_line(error)}. Export the layer again."
        ) from error
    shapes, reaches, notes = [], [], []
    for number, feature in enumerate(content.features, 1):
        place = f"{path}, feature {number}"
        properties = {key.casefold(): value for key, value in (feature.properties or {}).items()}
        labels = (str(properties[key]).strip() for key in LABEL_KEYS if properties.get(key) is not None)
        label = next(filter(None, labels), None)
        for shape in _parts(feature.geometry, place):
            shapes.append(shape)
            reaches.append(_size(properties, place) / 2 if shape.geom_type == "Point" else 0)
            notes.append((label, place))
    if not shapes:
        return []
    points = _frame(content.crs, path).to(image.georeference, shapely.get_coordinates(shapes))
    starts = np.cumsum([0, *shapely.get_num_coordinates(shapes)[:-1]])
    boxes = np.hstack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)])
    boxes += np.outer(reaches, np.array([-1, -1, 1, 1]) / (sides * 2))
    # One layer often serves several tiles, so a feature elsewhere is no fault.
    inside = box_areas(image.bounds.clip(boxes)) > 0
    if not inside.any():
        raise UserError(
            f"No feature of {path} lies on {image.path.name}. Export the layer in WGS 84, longitude first; "
            "for an image without objects, save an empty layer."
        )
    return [Feature(boxes[index], *notes[index]) for index in np.flatnonzero(inside)]


def _parts(geometry: dict[str, Any] | None, place: str) -> list[shapely.Geometry]:
    if geometry is None:
        return []  # QGIS keeps the row of a feature whose vertices were deleted
    try:
        parts = [part for part in shapely.get_parts(shapely.geometry.shape(geometry)) if not part.is_empty]
    except (ShapelyError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{place} has a broken geometry: {first_line(error)}. Draw it again.") from error
    for part in parts:
        if part.geom_type not in ("Point", "Polygon"):
            raise UserError(
                f"{place} is a {part.geom_type}. Draw objects as polygons, or points with a size."
            )
        if not (np.abs(shapely.get_coordinates(part)) < FARTHEST).all():
            raise UserError(f"{place} has a vertex that is nowhere on Earth. Draw it again, or delete it.")
        if part.geom_type == "Polygon" and not part.envelope.area:
            raise UserError(f"{place} has no area. Draw it again, or delete it.")
    return parts


def _size(properties: dict[str, Any], place: str) -> float:
    try:
        if 0 < (size := float(properties[SIZE_KEY])) <= LONGEST_POINT:
            return size
    except (KeyError, TypeError, ValueError):
        pass
    raise UserError(
        f"{place} is a point with no usable '{SIZE_KEY}'. Give that field the object's length in metres, "
        "such as 4.5."
    )


def _frame(member: Any, path: Path) -> Georeference:
    """QGIS names the layer's CRS, as GeoJSON did before RFC 7946."""
    if member is None or "CRS84" in (text := json.dumps(member)):
        return DEGREES
    # Only a code is taken: GDAL would open any other name as a path or an address.
    if code := re.search(r'(EPSG|ESRI)[:/][\d.:/]*?(\d+)"', text):
        try:
            with rasterio.Env():
                return Georeference(Affine.identity(), CRS.from_authority(*code.groups()))
        except CRSError:
            pass
    raise UserError(f"{path} has the unknown CRS {text:.100}. Export the layer in WGS 84 (EPSG:4326).")
