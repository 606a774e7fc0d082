"""Where on the ground an image's pixels lie."""

import math
from dataclasses import dataclass

import numpy as np
import rasterio
import rasterio.warp
import shapely
from rasterio import Affine
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.io import DatasetReader

from jsrdn.structures import Window

OUTLINE_POINTS = 16  # on each side, since a straight edge bends in another CRS


@dataclass(frozen=True)
class Georeference:
    """Points are N×2 arrays of x and y in pixels, with (0, 0) at the first pixel's outer corner."""

    transform: Affine
    crs: CRS | None = None

    @classmethod
    def of(cls, file: DatasetReader) -> "Georeference | None":
        if file.transform.is_identity or file.transform.is_degenerate:
            return None
        on_earth = file.crs and (file.crs.is_projected or file.crs.is_geographic)
        return cls(file.transform, file.crs if on_earth else None)

    def finer(self, across: float, down: float | None = None) -> "Georeference":
        return Georeference(self.transform @ Affine.scale(1 / across, 1 / (down or across)), self.crs)

    def to(self, other: "Georeference", points: np.ndarray) -> np.ndarray:
        """The same ground in `other`'s pixels: not finite where its CRS doesn't reach."""
        xs, ys = self.transform @ tuple(points.T)
        if self.crs and other.crs and self.crs != other.crs:
            try:
                with rasterio.Env():  # or GDAL prints the error as well
                    xs, ys = map(np.array, rasterio.warp.transform(self.crs, other.crs, xs, ys))
            except CPLE_BaseError:
                return np.full(points.shape, np.nan)
        with np.errstate(invalid="ignore"):
            return np.column_stack(~other.transform @ (xs, ys))

    def outline(self, window: Window, frame: "Georeference") -> shapely.Geometry:
        """The ground of `window` in the pixels of `frame`."""
        box = shapely.box(*window.corners)
        points = self.to(frame, shapely.get_coordinates(box.segmentize(max(window[2:]) / OUTLINE_POINTS)))
        return shapely.make_valid(shapely.Polygon(points)) if np.isfinite(points).all() else shapely.Polygon()

    def pixel_sides(self, x: float, y: float) -> tuple[float, float] | None:
        """The width and height of the pixel there, in metres."""
        if not self.crs:
            return None
        xs, ys = self.transform @ (np.array([x, x + 1, x]), np.array([y, y, y + 1]))
        # Earth-centred coordinates are true metres, whatever the units and the stretch of the CRS.
        centre, east, south = zip(
            *rasterio.warp.transform(self.crs, "EPSG:4978", xs, ys, [0] * 3), strict=True
        )
        return math.dist(centre, east), math.dist(centre, south)


DEGREES = Georeference(Affine.identity(), CRS.from_epsg(4326))  # its pixels are longitude and latitude
