"""An HR image as it lies over its LR partner. LR is never resampled: a model meets it as it is."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from rasterio import Affine
from scipy.interpolate import RectBivariateSpline

from jsrdn.errors import UserError
from jsrdn.raster.georeference import Georeference
from jsrdn.raster.image import Image
from jsrdn.raster.resample import fill_holes
from jsrdn.raster.views import ImageView
from jsrdn.structures import Window

LATTICE = 64  # HR pixels between the points that are projected exactly
LANCZOS_REACH = 5
MIN_OVERLAP = 8  # LR pixels
SCALE_TOLERANCE = 0.02
# Reprojecting a raster changes its pixels' size a little, and in degrees their shape too.
SCALE_TOLERANCE_ACROSS_CRS = 0.12


@dataclass(frozen=True)
class Correction:
    """LR shows a thing `shift` LR pixels right of and below where HR puts it, as gain × HR + offset."""

    shift: tuple[float, ...] = (0.0, 0.0)
    gain: tuple[float, ...] = (1.0,)
    offset: tuple[float, ...] = (0.0,)


@dataclass(frozen=True)
class AlignedImage(ImageView):
    """Has LR's extent, type and radiometry, with `scale` times as many pixels a side."""

    frames: tuple[Georeference, Georeference]  # of LR, and of the source
    scale: int
    correction: Correction = Correction()

    def decode(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        xs, ys = self._source_points(window)
        left, top = (math.floor(values.min()) - LANCZOS_REACH for values in (xs, ys))
        right, bottom = (math.ceil(values.max()) + LANCZOS_REACH for values in (xs, ys))
        needed = Window(left, top, right - left, bottom - top).intersection(self.source.bounds)
        if not (needed.width and needed.height):
            return np.zeros((*xs.shape, self.bands), self.layout.dtype), np.zeros(xs.shape, bool)
        pixels, known = self.source.read(needed)
        maps = (xs - needed.x).astype(np.float32), (ys - needed.y).astype(np.float32)
        valid = cv2.remap(known.astype(np.float32), *maps, cv2.INTER_LINEAR) > 0.9
        # The widest kernel, since a softer target would make every score look better.
        bands = [
            cv2.remap(band.astype(np.float32), *maps, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)
            for band in fill_holes(pixels, known).transpose(2, 0, 1)
        ]
        gain, offset = np.array([self.correction.gain, self.correction.offset], np.float32)
        # The kernel rings beside bright edges, but must not invent negative light.
        floor = 0 if pixels.min() >= 0 else -np.inf
        values = (np.maximum(np.dstack(bands), floor) * gain + offset) * valid[..., None]
        return (values.round().clip(0, 255).astype(np.uint8) if self.layout.eight_bit else values), valid

    def _source_points(self, window: Window) -> list[np.ndarray]:
        """For each pixel of the window, the source's column and row, counted as OpenCV does."""
        nodes = window.reduced(LATTICE)
        rows = LATTICE * np.arange(nodes.y, nodes.bottom + 1)
        columns = LATTICE * np.arange(nodes.x, nodes.right + 1)
        points = np.dstack(np.meshgrid(columns, rows)).reshape(-1, 2) / self.scale - self.correction.shift
        there = self.frames[0].to(self.frames[1], points).reshape(len(rows), len(columns), 2) - 0.5
        centres = np.arange(window.y, window.bottom) + 0.5, np.arange(window.x, window.right) + 0.5
        return [RectBivariateSpline(rows, columns, there[..., axis], kx=1, ky=1)(*centres) for axis in (0, 1)]


def align_pair(hr: Image, lr: Image) -> tuple[AlignedImage, Window]:
    """HR on LR's grid by their georeferencing, or else by their sizes, and the LR pixels that it covers."""
    pair = f"{hr.path} and {lr.path}"
    if hr.bands != lr.bands:
        raise UserError(
            f"{pair} differ in band count: {hr.bands} and {lr.bands}. "
            "Keep the same bands in both, for example with gdal_translate -b 1 -b 2 -b 3."
        )
    if hr.georeference and lr.georeference:
        frames = lr.georeference, hr.georeference
        common = _common_pixels(hr.georeference.outline(hr.bounds, lr.georeference), lr.bounds, pair)
        scale = _scale_on_the_ground(*frames, common, pair)
    else:
        scale = round(hr.width / lr.width)
        if scale < 2 or max(abs(hr.width - scale * lr.width), abs(hr.height - scale * lr.height)) >= scale:
            raise UserError(
                f"{pair} have no whole-number scale of 2 or more: they are {hr.width}×{hr.height} and "
                f"{lr.width}×{lr.height}. Crop or resize one of them, or georeference both."
            )
        frames, common = (Georeference(Affine.scale(scale)), Georeference(Affine.identity())), lr.bounds
    image = AlignedImage.of(
        hr,
        width=lr.width * scale,
        height=lr.height * scale,
        layout=replace(lr.layout, rgb=lr.layout.rgb or hr.layout.rgb),
        georeference=lr.georeference.finer(scale) if lr.georeference else None,
        gsd=lr.gsd / scale if lr.gsd else hr.gsd,
        frames=frames,
        scale=scale,
    )
    return image, common


def _common_pixels(outline: shapely.Geometry, bounds: Window, pair: str) -> Window:
    common = outline.intersection(shapely.box(0, 0, bounds.width, bounds.height))
    if common.area:
        left, top, right, bottom = map(round, common.bounds)
        if min(right - left, bottom - top) >= MIN_OVERLAP:
            return Window(left, top, right - left, bottom - top)
    by = f" by {MIN_OVERLAP} LR pixels or more" if common.area else ""
    raise UserError(f"{pair} do not overlap{by}. Pair rasters of the same ground, and check their CRS.")


def _scale_on_the_ground(lr: Georeference, hr: Georeference, common: Window, pair: str) -> int:
    x, y = common.x + common.width / 2, common.y + common.height / 2
    centre, *neighbours = lr.to(hr, np.array([[x, y], [x + 1, y], [x, y + 1]]))
    across, down = (math.dist(centre, neighbour) for neighbour in neighbours)
    mean = math.sqrt(across * down)
    ratios, tolerance = (
        ([across, down], SCALE_TOLERANCE) if lr.crs == hr.crs else ([mean], SCALE_TOLERANCE_ACROSS_CRS)
    )
    scale = round(mean)
    if scale < 2 or any(abs(ratio / scale - 1) > tolerance for ratio in ratios):
        raise UserError(
            f"{pair} have no whole-number scale of 2 or more: an LR pixel is {across:.2f} × {down:.2f} HR "
            "pixels. Resample HR to a half, a third or a quarter of LR's pixel size with gdalwarp -tr."
        )
    return scale
