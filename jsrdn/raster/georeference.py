"""Where on the ground an image's pixels lie."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.warp
import shapely
from rasterio import Affine
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.io import DatasetReader
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer, from_gcps

from jsrdn.errors import UserError
from jsrdn.structures import Window

OUTLINE_POINTS = 16  # on each side, since a straight edge bends in another CRS
RPC_ERROR = 1e-4  # pixels
FINEST = 1e-3  # metres: a finer pixel is one of degrees that were taken for metres
DEGREE = 111_200  # metres of latitude
EQUATOR_RADIUS, ECCENTRICITY = 6_378_137, 0.081819191  # of WGS 84
MAX_PRJ_BYTES = 2**16


@dataclass(frozen=True)
class SensorModel:
    """Ground control points or RPCs, which place a scene that has no geotransform."""

    gcps: tuple[tuple[float, ...], ...] = ()  # row, column, x and y of each
    rpcs: tuple[tuple[str, str], ...] = ()  # as GDAL's metadata

    @property
    def height(self) -> float:
        """RPCs need the ground's height, and state its middle."""
        return float(dict(self.rpcs).get("HEIGHT_OFF", 0))

    def transformer(self) -> Any:
        if self.gcps:
            return GCPTransformer([GroundControlPoint(*point) for point in self.gcps])
        return RPCTransformer(RPC.from_gdal(dict(self.rpcs)), RPC_PIXEL_ERROR_THRESHOLD=RPC_ERROR)


@dataclass(frozen=True)
class Georeference:
    """Points are N×2 arrays of x and y in pixels, with (0, 0) at the first pixel's outer corner."""

    transform: Affine  # to the ground, or with a sensor model to that model's pixels
    crs: CRS | None = None  # only one that lies on Earth
    sensor: SensorModel | None = None
    units: tuple[float, float] | None = None  # without a CRS, the metres in a unit of x and of y
    units_assumed: bool = False
    doubt: str | None = None  # why the file's CRS is not believed

    @classmethod
    def of(cls, file: DatasetReader) -> "Georeference | None":
        (gcps, gcp_crs), crs, sensor = file.gcps, stated_crs(file), None
        transform = file.transform if has_geotransform(file) else None
        if gcps and not (transform and crs):
            sensor, crs = SensorModel(tuple((p.row, p.col, p.x, p.y) for p in gcps)), gcp_crs or crs
        elif not (transform and crs) and (rpcs := stated_rpcs(file)):
            sensor, crs = SensorModel(rpcs=tuple(rpcs.to_gdal().items())), DEGREES.crs
        elif not transform:
            return None
        place, middle = (
            cls(Affine.identity() if sensor else file.transform, None, sensor),
            np.divide(file.shape[::-1], 2),
        )
        try:
            x, y = place._ground(middle[None])[:, 0]
            if crs and (crs.is_projected or crs.is_geographic):
                sides = replace(place, crs=crs).pixel_sides(*middle)
                if sides and all(FINEST < side < math.inf for side in sides):
                    return replace(place, crs=crs)
                raise ValueError
        except (CPLE_BaseError, ValueError):
            name = "control points or RPCs" if sensor else f"CRS ({crs!s:.40})"
            return replace(place, doubt=f"its {name} and its coordinates don't fit together")
        if crs:
            return replace(place, units=(crs.units_factor[1],) * 2)
        sides = replace(place, units=(1, 1)).pixel_sides(*middle) or (1, 1)
        if max(sides) < FINEST and abs(x) <= 360 and abs(y) < 90:
            return replace(place, units=(DEGREE * math.cos(math.radians(y)), DEGREE), units_assumed=True)
        # Some programs write pixels of 1 around the origin for a picture that has no place.
        counts_pixels = np.allclose(sides, 1) and max(abs(x), abs(y)) <= max(file.shape)
        return place if counts_pixels else replace(place, units=(1, 1), units_assumed=True)

    def finer(self, across: float, down: float | None = None) -> "Georeference":
        return replace(self, transform=self.transform @ Affine.scale(1 / across, 1 / (down or across)))

    def in_units_times(self, factor: float) -> "Georeference":
        assert self.units is not None
        return replace(self, units=(self.units[0] * factor, self.units[1] * factor), units_assumed=False)

    def _ground(self, points: np.ndarray) -> np.ndarray:
        """2×N coordinates in the CRS."""
        xs, ys = self.transform @ tuple(points.T)
        if self.sensor:
            with rasterio.Env(), self.sensor.transformer() as transformer:
                xs, ys = transformer.xy(ys, xs, np.full(len(xs), self.sensor.height), offset="ul")
        return np.array([xs, ys], float)

    def _pixels(self, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        if self.sensor:
            with rasterio.Env(), self.sensor.transformer() as transformer:
                ys, xs = transformer.rowcol(xs, ys, np.full(len(xs), self.sensor.height), op=np.positive)
        with np.errstate(invalid="ignore"):
            return np.column_stack(~self.transform @ (np.asarray(xs), np.asarray(ys)))

    def to(self, other: "Georeference", points: np.ndarray) -> np.ndarray:
        """The same ground in `other`'s pixels: not finite where its CRS doesn't reach."""
        try:
            xs, ys = self._ground(points)
            if self.crs and other.crs and self.crs != other.crs:
                with rasterio.Env():  # or GDAL prints the error as well
                    xs, ys = map(np.array, rasterio.warp.transform(self.crs, other.crs, xs, ys))
            return other._pixels(xs, ys)
        except CPLE_BaseError:
            return np.full(points.shape, np.nan)

    def nearest_turn(self, pixels: np.ndarray, window: Window) -> np.ndarray:
        """The same ground as near to `window` as it can be, since a grid in degrees may run past 180°."""
        if self.sensor or not (self.crs and self.crs.is_geographic):
            return pixels
        middle = self._ground(np.reshape(window.corners, (2, 2)))[0].mean()
        xs, ys = self._ground(pixels)
        return self._pixels(wrapped(xs, middle), ys)

    def in_metres(self, shapes: np.ndarray) -> np.ndarray:
        """N×K×2 points as metres east and north of each shape's first. With a CRS, north is true north."""
        if self.units:
            ground = self._ground(shapes.reshape(-1, 2)).T.reshape(shapes.shape)
            return (ground - ground[:, :1]) * self.units
        degrees = self.to(DEGREES, shapes.reshape(-1, 2)).reshape(shapes.shape)
        latitudes = np.radians(degrees[:, :1, 1])
        # The ellipsoid's radii along the parallel and the meridian.
        flattening = 1 - ECCENTRICITY**2 * np.sin(latitudes) ** 2
        radii = (
            np.dstack([np.cos(latitudes), (1 - ECCENTRICITY**2) / flattening])
            / np.sqrt(flattening)[..., None]
        )
        return EQUATOR_RADIUS * radii * np.radians(wrapped(degrees - degrees[:, :1]))

    def outline(self, window: Window, frame: "Georeference") -> shapely.Geometry:
        """The ground of `window` in the pixels of `frame`."""
        box = shapely.box(*window.corners)
        points = self.to(frame, shapely.get_coordinates(box.segmentize(max(window[2:]) / OUTLINE_POINTS)))
        return shapely.make_valid(shapely.Polygon(points)) if np.isfinite(points).all() else shapely.Polygon()

    def pixel_sides(self, x: float, y: float) -> tuple[float, float] | None:
        """The width and height of the pixel there, in metres."""
        if not (self.crs or self.units):
            return None
        place = self
        if self.sensor and self.sensor.gcps:
            # GDAL's curve through a few rough points can have any slope between them.
            place = Georeference(
                from_gcps([GroundControlPoint(*own) for own in self.sensor.gcps]) @ self.transform
            )
        ground = place._ground(np.array([[x, y], [x + 1, y], [x, y + 1]]))
        if self.units:
            centre, east, south = ground.T * self.units
        else:
            # Earth-centred coordinates are true metres, whatever the units and the stretch of the CRS.
            centre, east, south = np.transpose(
                rasterio.warp.transform(self.crs, "EPSG:4978", *ground, [0] * 3)
            )
        return math.dist(centre, east), math.dist(centre, south)


DEGREES = Georeference(Affine.identity(), CRS.from_epsg(4326))  # its pixels are longitude and latitude


def has_geotransform(file: DatasetReader) -> bool:
    return not (file.transform.is_identity or file.transform.is_degenerate)


def prj_file(path: Path) -> Path | None:
    return next(filter(os.path.isfile, (path.with_suffix(suffix) for suffix in (".prj", ".PRJ"))), None)


def stated_crs(file: DatasetReader) -> CRS | None:
    """The file's, or else that of a .prj beside its world file, which GDAL reads for few formats."""
    if file.crs or not has_geotransform(file) or not (prj := prj_file(Path(file.name))):
        return file.crs or None
    try:
        with prj.open(encoding="utf-8-sig", errors="replace") as text:
            return CRS.from_wkt(text.read(MAX_PRJ_BYTES).strip())  # any other form may name a URL
    except CRSError as error:
        raise UserError(f"{prj} holds no CRS in WKT. Save it again, or remove it.") from error


def stated_rpcs(file: DatasetReader) -> RPC | None:
    try:
        return file.rpcs
    except (KeyError, ValueError):
        return None  # GDAL has no use for an incomplete set either


def enlarged_georeferencing(file: DatasetReader, scale: int) -> dict[str, Any]:
    """All that places `file`, as the keywords that create a raster with `scale` times its pixels a side."""
    profile: dict[str, Any] = {}
    (gcps, gcp_crs), crs = file.gcps, stated_crs(file)
    # A GeoTIFF holds a geotransform or control points, and not both.
    if gcps and not (has_geotransform(file) and crs):
        points = [
            GroundControlPoint(p.row * scale, p.col * scale, p.x, p.y, p.z, str(n))
            for n, p in enumerate(gcps, 1)
        ]
        profile = {"gcps": points, "crs": gcp_crs or crs or CRS()}
    elif has_geotransform(file):
        profile = {"transform": file.transform @ Affine.scale(1 / scale), "crs": crs}
    if rpcs := stated_rpcs(file):
        values = rpcs.to_dict()
        for axis in ("line", "samp"):
            values[f"{axis}_off"] = (values[f"{axis}_off"] + 0.5) * scale - 0.5  # RPCs count pixel centres
            values[f"{axis}_scale"] *= scale
        profile["rpcs"] = RPC(**values)
    return profile


def wrapped(longitudes: np.ndarray, near: np.ndarray | float = 0) -> np.ndarray:
    """Moved by whole turns to within 180° of `near`."""
    return near + (longitudes - near + 180) % 360 - 180
