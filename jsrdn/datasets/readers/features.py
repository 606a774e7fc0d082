"""One GIS layer of labels, as QGIS saves it or `jsrdn predict` writes it."""

import re
from pathlib import Path

import numpy as np
import shapely
from rasterio import Affine

from jsrdn.datasets.readers.shapes import Shape, class_name
from jsrdn.errors import UserError, suggest
from jsrdn.raster.georeference import DEGREES, Georeference
from jsrdn.raster.image import Image
from jsrdn.structures import box_areas
from jsrdn.vector.layer import Layer, read_layer

CLASS_FIELDS = ("label", "class", "class_name", "classname", "category")  # the first that is filled in counts
NO_FIELD = "none"
CLASS_LIKE = re.compile("class|label|cat|type|kind|code")  # the name of a field of numbers
SIZE_FIELD = "size"
LONGEST_POINT = 1000  # metres
FARTHEST = 1e9  # in any CRS's units
LEVEL = 1e-3  # as a slope: what rounding leaves of none

Columns = dict[str, list[str]]  # each field's values as text, by its name in lower case


def read_features(path: Path, image: Image, class_field: str | None) -> tuple[list[Shape], Columns]:
    """Those that show in the image, and the layer's fields. Each part of a multiple geometry is an object."""
    layer, place = read_layer(path), image.georeference
    if not (place and (sides := image.pixel_sides) and (place.crs or not _is_on_earth(layer))):
        raise UserError(
            f"{image.path} has no usable CRS, so {path.name} cannot be laid on it. "
            "Assign one with gdal_edit -a_srs."
        )
    columns = {name.casefold(): list(map(_text, values)) for name, values in layer.fields.items()}
    names = _names(columns, len(layer.geometries), class_field, path)
    parts, rows = shapely.get_parts(layer.geometries, return_index=True)
    parts, rows = parts[~shapely.is_empty(parts)], rows[~shapely.is_empty(parts)]
    if not len(parts):
        return [], columns
    places = [f"{path}, feature {row + 1}" for row in rows]
    outlines = [_outline(part, own) for part, own in zip(parts, places, strict=True)]
    # A layer that names no CRS was drawn on the image.
    frame = Georeference(Affine.identity(), layer.crs if _is_on_earth(layer) else None)
    pixels = place.nearest_turn(frame.to(place, np.vstack(outlines)), image.bounds)
    ends, shapes = np.cumsum([len(own) for own in outlines])[:-1], []
    for points, row, own in zip(np.split(pixels, ends), rows, places, strict=True):
        if point := len(points) == 1:
            points = points + np.array([[-0.5], [0.5]]) * _size(columns, row, own) / sides
        shapes.append(Shape(points, names[row], own, point=point))
    # One layer often serves several tiles, so a feature elsewhere is no fault.
    inside = box_areas(image.bounds.clip(np.array([shape.box for shape in shapes]))) > 0
    if not inside.any():
        raise UserError(
            f"No feature of {path} lies on {image.path.name}. Check the layer's CRS, which in GeoJSON is "
            "WGS 84, longitude first; for an image without objects, save an empty layer."
        )
    # A rectangle tool draws level in the map's CRS, which may be the image's, the layer's or a web map's.
    views = [[shape.points for shape in shapes], outlines]
    if place.crs:
        views.append(np.split(place.to(DEGREES, pixels), ends))
    return [
        shapes[index]._replace(upright=any(_is_level(view[index]) for view in views))
        for index in np.flatnonzero(inside)
    ], columns


def refuse_unchosen_classes(layers: dict[Path, Columns]) -> None:
    """For labels without a class: another field with a few repeated values may hold it."""
    for field in dict.fromkeys(field for columns in layers.values() for field in columns):
        values = [value for columns in layers.values() for value in columns.get(field, []) if value]
        kinds = sorted(set(values))
        is_text = any(re.search(r"[^\W\d_]{2}", kind) for kind in kinds)
        if 1 < len(kinds) <= len(values) / 2 + 1 and (is_text or CLASS_LIKE.search(field)):
            path = next(path for path in layers if field in layers[path])
            raise UserError(
                f"{path} has no field 'label', but its field {field!r} holds {', '.join(kinds):.60}.\n"
                f"If those are classes, give --class-field {field} (data.class_field). "
                f"For one class, give --class-field {NO_FIELD}."
            )


def _is_level(ring: np.ndarray) -> bool:
    steps = np.abs(np.diff(ring, axis=0))
    return bool((steps.min(axis=1) <= LEVEL * steps.max(axis=1)).all())


def _is_on_earth(layer: Layer) -> bool:
    return bool(layer.crs and (layer.crs.is_projected or layer.crs.is_geographic))


def _text(value: object) -> str:
    if isinstance(value, float | np.floating):  # also whole numbers, in a field with an empty row
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else class_name(value).strip()


def _names(columns: Columns, count: int, chosen: str | None, path: Path) -> list[str | None]:
    if chosen and chosen != NO_FIELD and count and chosen.casefold() not in columns:
        raise UserError(f"{path} has no field {chosen!r}. {suggest(chosen, columns)}")
    fields = [] if chosen == NO_FIELD else [chosen.casefold()] if chosen else CLASS_FIELDS
    filled = [columns[field] for field in fields if any(columns.get(field, ()))]
    return [next((own[row] for own in filled if own[row]), None) for row in range(count)]


def _outline(part: shapely.Geometry, place: str) -> np.ndarray:
    if part.geom_type not in ("Point", "Polygon"):
        raise UserError(f"{place} is a {part.geom_type}. Draw objects as polygons, or points with a size.")
    points = shapely.get_coordinates(getattr(part, "exterior", part))
    if not (np.abs(points) < FARTHEST).all():
        raise UserError(f"{place} has a vertex that is nowhere on Earth. Draw it again, or delete it.")
    if part.geom_type == "Polygon" and not part.envelope.area:
        raise UserError(f"{place} has no area. Draw it again, or delete it.")
    # A triangle's ring has four points, which are not four corners.
    return points[:3] if len(points) == 4 else points


def _size(columns: Columns, row: int, place: str) -> float:
    try:
        if 0 < (size := float(columns[SIZE_FIELD][row])) <= LONGEST_POINT:
            return size
    except (KeyError, ValueError):
        pass
    raise UserError(
        f"{place} is a point with no usable '{SIZE_FIELD}'. Give that field the object's length in metres, "
        "such as 4.5."
    )
