"""The one way to read pixels: by window, upright, with a mask of valid pixels."""

import math
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from cachetools import LRUCache, cached
from rasterio.io import DatasetReader

from jsrdn.errors import UserError
from jsrdn.limits import MAX_BANDS, MAX_PIXELS
from jsrdn.raster.band_layout import BandLayout
from jsrdn.raster.formats import NAMED_ONLY, SEQUENTIAL_DRIVERS
from jsrdn.raster.georeference import Georeference
from jsrdn.raster.opening import opened, source_files
from jsrdn.raster.orientation import ORIENTATIONS, exif_orientation
from jsrdn.raster.resample import fill_holes
from jsrdn.structures import Window
from jsrdn.utils.files import digest

# Images up to this size are decoded whole, and kept while they fit in the cache.
SMALL_BYTES = 3 * 2048 * 2048
CACHE_BYTES = 256 * 2**20
# Past these, a compressed TIFF's strips are too large to decode again for every window.
STRIP_WIDTH, STRIP_PIXELS = 2**14, 2**22
FILL_CONTEXT = 16  # pixels


@dataclass(frozen=True)
class Image:
    """An image on disk. Sizes and windows are those of the upright picture."""

    path: Path
    width: int
    height: int
    layout: BandLayout
    georeference: Georeference | None
    gsd: float | None
    orientation: int
    sequential: bool  # reaching a window means decoding much of the file
    modified: int  # so that the caches tell a rewritten file from the old one
    scratch: str | None = field(default=None, kw_only=True)  # the folder of its temporary copy, if not shared

    @classmethod
    def open(cls, path: Path, all_bands: bool = False, named: bool = False) -> "Image":
        """Reads the header. The image has red, green and blue, or with `all_bands` those of the file.

        `named` says that the user chose this very file, so it may be one that points at others.
        """
        if path.suffix.lower() in NAMED_ONLY and not named:
            raise UserError(f"{path} can point at other files. Convert it to GeoTIFF with gdal_translate.")
        with opened(path) as file:
            if file.driver == "VRT":
                source_files(file)  # which checks their sidecars
            if not file.count:
                raise UserError(f"{path} holds several rasters or none. Take one out with gdal_translate.")
            if file.width * file.height > MAX_PIXELS:
                raise UserError(f"{path} has more than {MAX_PIXELS:,} pixels. Cut it into smaller scenes.")
            if file.count > MAX_BANDS:
                raise UserError(f"{path} has more than {MAX_BANDS} bands. Keep some with gdal_translate -b.")
            layout, georeference = BandLayout.of(file, all_bands), Georeference.of(file)
            orientation = exif_orientation(path, file.driver)
            height, width = file.shape[::-1] if ORIENTATIONS[orientation][0] else file.shape
            sequential = file.driver in SEQUENTIAL_DRIVERS or _has_large_strips(file)
            sides = georeference.pixel_sides(file.width / 2, file.height / 2) if georeference else None
        gsd = math.sqrt(math.prod(sides)) if sides else None
        return cls(
            path, width, height, layout, georeference, gsd, orientation, sequential, path.stat().st_mtime_ns
        )

    @property
    def bounds(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def bands(self) -> int:
        return len(self.layout.numbers)

    @property
    def pixel_sides(self) -> tuple[float, float] | None:
        """The width and height of the middle pixel in metres, if the file says."""
        return self.georeference.pixel_sides(self.width / 2, self.height / 2) if self.georeference else None

    @property
    def is_small(self) -> bool:
        return self.width * self.height * self.bands * self.layout.dtype.itemsize <= SMALL_BYTES

    def as_stored(self) -> "Image":
        """The same file with its EXIF rotation ignored."""
        size = (self.height, self.width) if ORIENTATIONS[self.orientation][0] else (self.width, self.height)
        return replace(self, width=size[0], height=size[1], orientation=1)

    def with_gsd(self, gsd: float | None) -> "Image":
        """Takes the user's metres a pixel where the file's units were only assumed."""
        if not (gsd and self.gsd and self.georeference and self.georeference.units_assumed):
            return self
        return replace(self, gsd=gsd, georeference=self.georeference.in_units_times(gsd / self.gsd))

    def with_bands(self, numbers: Sequence[int]) -> "Image":
        """The same file with these of its bands, counted from 1, whatever they are tagged as."""
        count = max(self.layout.numbers + self.layout.alpha)
        if self.layout.palette:
            raise UserError(f"{self.path} has a palette, so its bands cannot be chosen. Leave that out.")
        if missing := [number for number in numbers if not 1 <= number <= count]:
            raise UserError(f"{self.path} has no band {missing[0]}. Choose from 1 to {count}.")
        alpha = tuple(number for number in self.layout.alpha if number not in numbers)
        return replace(self, layout=replace(self.layout, numbers=tuple(numbers), rgb=None, alpha=alpha))

    def prepare(self) -> Path:
        """The file that windows are read from. Call before workers start, so that they share it."""
        if self.sequential and not self.is_small:
            return _tiled_copy(self)
        return self.path

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """H×W×C stored values and an H×W mask of the valid pixels, for a window inside the image."""
        if not self.is_small:
            return self.decode(window)
        pixels, valid = _decoded(self)
        area = window.slices_in(self.bounds)
        return pixels[area].copy(), valid[area].copy()

    def read_filled(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """`read`, with the nearest valid value in missing pixels, even if it lies a little outside."""
        wider = window.grown(FILL_CONTEXT).intersection(self.bounds)
        (pixels, known), inner = self.read(wider), window.slices_in(wider)
        if not known[inner].all():
            pixels = fill_holes(pixels, known) if known.any() else np.zeros_like(pixels)
        return pixels[inner], known[inner]

    def decode(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """`read`, past the cache."""
        transpose, mirror_x, mirror_y = ORIENTATIONS[self.orientation]
        x = self.width - window.right if mirror_x else window.x
        y = self.height - window.bottom if mirror_y else window.y
        stored = Window(y, x, window.height, window.width) if transpose else window._replace(x=x, y=y)
        pixels, valid = self._read_stored(stored)
        if transpose:
            pixels, valid = pixels.swapaxes(0, 1), valid.T
        steps = np.s_[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]
        return pixels[steps].copy(), valid[steps].copy()

    def _read_stored(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        with opened(self.prepare()) as file:
            return self.layout.read(file, ((window.y, window.bottom), (window.x, window.right)))


@cached(LRUCache(CACHE_BYTES, getsizeof=lambda pair: pair[0].nbytes + pair[1].nbytes), lock=threading.Lock())
def _decoded(image: Image) -> tuple[np.ndarray, np.ndarray]:
    return image.decode(image.bounds)


@contextmanager
def private_caches(image: Image) -> Iterator[Image]:
    """The image with decoded pixels and a temporary copy of its own, which go when the block ends."""
    with tempfile.TemporaryDirectory(prefix="jsrdn-") as folder:
        try:
            yield replace(image, scratch=folder)
        finally:
            cached_read: Any = _decoded
            with cached_read.cache_lock:
                for key in [key for key in cached_read.cache if key[0].scratch == folder]:
                    del cached_read.cache[key]


@cache
def _shared_scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="jsrdn-")


def _tiled_copy(image: Image) -> Path:
    name = digest(str(image.path.absolute()), image.modified)
    copy = Path(image.scratch or _shared_scratch().name, f"{name}.tif")
    if not copy.exists():
        try:
            with opened(image.path) as file:
                rasterio.shutil.copy(file, copy, "GTiff", tiled=True, bigtiff="IF_SAFER", sparse_ok=True)
        except BaseException:
            copy.unlink(missing_ok=True)
            raise
    return copy


def _has_large_strips(file: DatasetReader) -> bool:
    height, width = file.block_shapes[0]
    return bool(file.compression) and (width > STRIP_WIDTH or width * height > STRIP_PIXELS)
