"""One layer of a GIS file, read by GDAL, which must not follow anything that the file points at."""

import json
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pyogrio
import rasterio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS
from rasterio.errors import CRSError
from shapely.errors import ShapelyError

from jsrdn.errors import UserError, first_line
from jsrdn.limits import MAX_BOXES, MAX_JSON_BYTES
from jsrdn.utils.label_files import read_bytes, read_json

# GDAL chooses a driver by a file's content, and some drivers fetch whatever the file names.
SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}
# While QGIS has a GeoPackage open, its saved edits are in the second file.
PARTS = {".gpkg": (".gpkg", ".gpkg-wal"), ".shp": (".shp", ".shx", ".dbf", ".prj", ".cpg")}


class Layer(NamedTuple):
    geometries: np.ndarray  # shapely's, or None for a row without one
    fields: dict[str, np.ndarray]
    crs: CRS | None


def read_layer(path: Path) -> Layer:
    """Tables without geometries, such as QGIS's styles in a GeoPackage, are passed over."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of repeated ids and the like
            return _read_file(path) if path.suffix.lower() in SIGNATURES else _read_geojson(path)
    except (DataSourceError, DataLayerError, CRSError, ShapelyError, UnicodeError) as error:
        raise UserError(f"Cannot read the layer {path}: {first_line(error)}. Export it again.") from error


def _read(source: str | bytes, path: Path, layer: str | None = None) -> Layer:
    about, _, shapes, columns = pyogrio.raw.read(
        source, layer, force_2d=True, max_features=MAX_BOXES + 1, datetime_as_string=True
    )
    if shapes is None:
        raise UserError(f"{path} has no layer with geometries. Export it again.")
    if len(shapes) > MAX_BOXES:
        raise UserError(f"{path} has more than {MAX_BOXES:,} features. Cut it into smaller files.")
    with rasterio.Env():
        crs = CRS.from_user_input(about["crs"]) if about["crs"] else None
    # A GeoPackage without a CRS has a placeholder.
    crs = crs if crs and "Undefined" not in crs.wkt[:40] else None
    return Layer(
        shapely.from_wkb(shapes, on_invalid="fix"), dict(zip(about["fields"], columns, strict=True)), crs
    )


def _read_file(path: Path) -> Layer:
    suffix = path.suffix.lower()
    parts = {}
    for ending in PARTS[suffix]:
        spellings = (path.with_name(path.stem + own) for own in (ending, ending.upper()))
        if part := path if ending == suffix else next(filter(Path.exists, spellings), None):
            parts[ending] = read_bytes(part, MAX_JSON_BYTES)
    if not parts[suffix].startswith(SIGNATURES[suffix]):
        raise UserError(f"{path} is no {suffix} file. Export the layer again.")
    if suffix == ".shp" and (lost := [ending for ending in (".shx", ".dbf") if ending not in parts]):
        raise UserError(f"{path} has no {path.stem}{lost[0]} beside it. Copy all the files of that name.")
    # From a copy, since pyogrio takes a path with a "!" in it for another file.
    with TemporaryDirectory(prefix="jsrdn-") as folder:
        for ending, content in parts.items():
            Path(folder, f"layer{ending}").write_bytes(content)
        copy = str(Path(folder, f"layer{suffix}"))
        layers = [layer for layer, geometry in pyogrio.list_layers(copy) if geometry]
        if len(layers) > 1:
            raise UserError(f"{path} has the layers {', '.join(layers)}. Merge them, or keep one.")
        return _read(copy, path, next(iter(layers), None))


def _read_geojson(path: Path) -> Layer:
    content = read_json(path, b'"Feature"')
    features = content.get("features") if isinstance(content, dict) else None
    if not isinstance(features, list) or not all(isinstance(feature, dict) for feature in features):
        raise UserError(f"{path} is no GeoJSON FeatureCollection. Export the layer again.")
    # Only a CRS's name is passed on: GDAL would fetch one that is given as a link, at any depth.
    name = _crs_name(content.get("crs"), path)
    plain = [
        {
            "type": "Feature",
            "properties": own.get("properties"),
            "geometry": _without_crs(own.get("geometry")),
        }
        for own in features
    ]
    member = {"crs": {"type": "name", "properties": {"name": name}}} if name else {}
    layer = _read(json.dumps({"type": "FeatureCollection", **member, "features": plain}).encode(), path)
    # GDAL takes an unknown CRS for WGS 84, and a geometry that it cannot read for none.
    is_wgs84 = layer.crs and layer.crs.to_epsg() in (4326, 4979)
    if name and is_wgs84 and not any(code in name.upper() for code in ("CRS84", "4326", "4979")):
        raise UserError(f"{path} has the unknown CRS {name!r:.100}. Export the layer in WGS 84 (EPSG:4326).")
    for number, (own, shape) in enumerate(zip(plain, layer.geometries, strict=True), 1):
        if own["geometry"] and (
            shape is None or shapely.get_num_coordinates(shape) < _vertices(own["geometry"])
        ):
            raise UserError(f"{path}, feature {number} has a broken geometry. Draw it again.")
    return layer


def _crs_name(member: Any, path: Path) -> str | None:
    match member:
        case None:
            return None
        case {"properties": {"name": str(name)}}:
            return name
        case {"type": "EPSG", "properties": {"code": code}}:
            return f"EPSG:{code}"
    raise UserError(
        f"{path} has the unknown CRS {json.dumps(member):.100}. Export the layer in WGS 84 (EPSG:4326)."
    )


def _without_crs(geometry: Any) -> Any:
    match geometry:
        case {"type": kind, "geometries": list(members)}:
            return {"type": kind, "geometries": list(map(_without_crs, members))}
        case dict():
            return {key: geometry.get(key) for key in ("type", "coordinates")}
    return geometry


def _vertices(node: Any) -> int:
    """In GeoJSON's nested lists."""
    if isinstance(node, dict):
        return _vertices(node.get("geometries") or node.get("coordinates"))
    if not isinstance(node, list):
        return 0
    nested = [member for member in node if isinstance(member, list | dict)]
    return sum(map(_vertices, nested)) if nested else int(bool(node))
