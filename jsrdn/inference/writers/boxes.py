"""Boxes on disk: GeoJSON where the scene has a place on Earth, and else JSON in its pixels."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from jsrdn.errors import UserError
from jsrdn.inference.job import Job
from jsrdn.inference.measuring import MEASURES
from jsrdn.raster.formats import PICTURE_SUFFIXES
from jsrdn.raster.georeference import DEGREES, Georeference, wrapped
from jsrdn.raster.image import Image
from jsrdn.structures import Detections, xywh

DEGREE_DIGITS = 8  # about a millimetre
CHUNK = 4096  # boxes


def box_suffix(image: Image) -> str:
    return ".geojson" if image.georeference and image.georeference.crs else ".json"


def placement_note(image: Image) -> str | None:
    """What the user should know of the boxes' coordinates."""
    place = image.georeference
    if place and place.crs and place.sensor and place.sensor.rpcs:
        return f"its RPCs place the boxes as if the ground were level at {place.sensor.height:.0f} m"
    if (place and place.crs) or (not place and image.path.suffix.lower() in PICTURE_SUFFIXES):
        return None
    return f"{(place and place.doubt) or 'it has no CRS on Earth'}, so its boxes are in pixels"


def write_boxes(path: Path, job: Job, found: Detections, classes: list[str], about: dict[str, Any]) -> None:
    """`about` says where GeoJSON came from."""
    parts = (found.select(np.s_[first : first + CHUNK]) for first in range(0, len(found.scores), CHUNK))
    image = job.scene.image
    if image.georeference and image.georeference.crs:
        features = (
            {"type": "Feature", "properties": own, "geometry": _geometry(ring)}
            for part in parts
            for ring, own in zip(
                _rings(part.outlines, image.georeference, image.path),
                _properties(part, job, classes),
                strict=True,
            )
        )
        head = f'{{"type": "FeatureCollection", "jsrdn": {json.dumps(about)}, "features": '
        _write_list(path, features, head, "}")
    else:
        items = (
            place | own
            for part in parts
            for place, own in zip(_in_pixels(part), _properties(part, job, classes), strict=True)
        )
        _write_list(path, items)


def _properties(found: Detections, job: Job, classes: list[str]) -> Iterator[dict[str, Any]]:
    measures = job.measure(found)
    measures[:, 2] = measures[:, 2].round(1) % 180
    for score, label, row in zip(
        found.scores.tolist(), found.labels, measures.round(2).tolist(), strict=True
    ):
        known = {name: value for name, value in zip(MEASURES, row, strict=True) if not math.isnan(value)}
        yield {"score": round(score, 4), "label": classes[label], **known}


def _in_pixels(found: Detections) -> Iterator[dict[str, Any]]:
    for box, corners in zip(found.boxes, found.outlines.round(3).tolist(), strict=True):
        yield {"bbox": np.round(xywh(box), 3).tolist()} | (
            {} if found.corners is None else {"corners": corners}
        )


def _write_list(path: Path, items: Iterable[Any], head: str = "", tail: str = "") -> None:
    """Item by item, since a large scene's boxes would take far more memory as Python objects."""
    with path.open("w", encoding="utf-8") as file:
        file.write(f"{head}[")
        for index, item in enumerate(items):
            file.write(f"{',' * bool(index)}\n{json.dumps(item, allow_nan=False)}")
        file.write(f"\n]{tail}\n")


def _geometry(ring: list[list[float]]) -> dict[str, Any]:
    """One that crosses the antimeridian is cut in two there (RFC 7946)."""
    if all(abs(longitude) <= 180 for longitude, _ in ring):
        return {"type": "Polygon", "coordinates": [ring]}
    moved = (shapely.Polygon(np.add(ring, (turn, 0))) for turn in (0, -360, 360))
    parts = (outline.intersection(shapely.box(-180, -90, 180, 90)) for outline in moved)
    rings = (shapely.get_coordinates(shapely.geometry.polygon.orient(part)) for part in parts if part.area)
    return {"type": "MultiPolygon", "coordinates": [[own.round(DEGREE_DIGITS).tolist()] for own in rings]}


def _rings(corners: np.ndarray, frame: Georeference, source: Path) -> list[list[list[float]]]:
    """Closed, anticlockwise, longitude first (RFC 7946)."""
    rings = frame.to(DEGREES, corners.reshape(-1, 2)).reshape(-1, 4, 2)[:, [0, 3, 2, 1, 0]]
    if not np.isfinite(rings).all():
        raise UserError(f"{source} reaches beyond what its CRS covers. Check its georeferencing.")
    # A box on the antimeridian must not span the globe.
    rings[..., 0] = wrapped(rings[..., 0], near=wrapped(rings[:, :1, 0]))
    along, across = rings[:, 1] - rings[:, 0], rings[:, 2] - rings[:, 1]
    clockwise = along[:, 0] * across[:, 1] < along[:, 1] * across[:, 0]
    rings[clockwise] = rings[clockwise, ::-1]
    return rings.round(DEGREE_DIGITS).tolist()
