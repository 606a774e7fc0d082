"""The one way to read pixels: by window, upright, with a mask of valid pixels."""

import math
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from cachetools import LRUCache, cached
from PIL import ExifTags, JpegImagePlugin
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from jsrdn.errors import UserError, first_line
from jsrdn.limits import MAX_BANDS, MAX_PIXELS
from jsrdn.raster.band_layout import BandLayout
from jsrdn.raster.georeference import Georeference
from jsrdn.raster.resample import fill_holes
from jsrdn.structures import Window

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".jp2"}
# Images up to this size are decoded whole, and kept while they fit in the cache.
SMALL_BYTES = 3 * 2048 * 2048
CACHE_BYTES = 256 * 2**20
GDAL_CACHE_BYTES = 64 * 2**20
# Formats that GDAL can open. Leaving out VRT and the like keeps a file from pointing at other paths.
DRIVERS = ["JPEG", "PNG", "GTiff", "BMP", "WEBP", "JP2OpenJPEG"]
VRT_SUFFIX = ".vrt"
# Past these, a compressed TIFF's strips are too large to decode again for every window.
STRIP_WIDTH, STRIP_PIXELS = 2**14, 2**22
FILL_CONTEXT = 16  # pixels

# EXIF orientation → the steps from stored to upright pixels: transpose, mirror x, mirror y.
_ORIENTATIONS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


@contextmanager
def opened(path: Path) -> Iterator[DatasetReader]:
    # Listing the folder on each open is quadratic in a folder of patches. PNG's whole-image
    # shortcut returns noise for a truncated file instead of an error.
    options = {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE", "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO"}
    drivers = ["VRT"] if path.suffix.lower() == VRT_SUFFIX else DRIVERS
    try:
        with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES, **options):
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with DatasetReader(str(path.absolute()), driver=drivers) as file:
                yield file
    except (RasterioError, CPLE_BaseError) as error:
        reason = first_line(error.__cause__ or error)
        raise UserError(f"Cannot read the image {path}: {reason}. Replace or remove it.") from error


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

    @classmethod
    def open(cls, path: Path, all_bands: bool = False, vrt: bool = False) -> "Image":
        """Reads the header. The image has red, green and blue, or with `all_bands` those of the file.

        Allow `vrt` only for a file that the user chose, not for one that a data set names.
        """
        if path.suffix.lower() == VRT_SUFFIX and not vrt:
            raise UserError(f"{path} is a VRT, which points at other files. Convert it with gdal_translate.")
        with opened(path) as file:
            if file.width * file.height > MAX_PIXELS:
                raise UserError(f"{path} has more than {MAX_PIXELS:,} pixels. Cut it into smaller scenes.")
            if file.count > MAX_BANDS:
                raise UserError(f"{path} has more than {MAX_BANDS} bands. Keep some with gdal_translate -b.")
            layout, georeference = BandLayout.of(file, all_bands), Georeference.of(file)
            orientation = _exif_orientation(path) if file.driver == "JPEG" else 1
            height, width = file.shape[::-1] if _ORIENTATIONS[orientation][0] else file.shape
            sequential = file.driver in ("JPEG", "PNG", "WEBP", "JP2OpenJPEG") or _has_large_strips(file)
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
    def _small(self) -> bool:
        return self.width * self.height * self.bands * self.layout.dtype.itemsize <= SMALL_BYTES

    def as_stored(self) -> "Image":
        """The same file with its EXIF rotation ignored."""
        size = (self.height, self.width) if _ORIENTATIONS[self.orientation][0] else (self.width, self.height)
        return replace(self, width=size[0], height=size[1], orientation=1)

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
        if self.sequential and not self._small:
            return _tiled_copy(self)
        return self.path

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """H×W×C stored values and an H×W mask of the valid pixels, for a window inside the image."""
        if not self._small:
            return self.decode(window)
        pixels, valid = _decoded(self)
        area = window.slices_in(self.bounds)
        return pixels[area].copy(), valid[area].copy()

    def read_filled(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """`read`, with the nearest valid value in missing pixels, even if it lies a little outside."""
        pixels, valid = self.read(window)
        if valid.all():
            return pixels, valid
        wider = window.grown(FILL_CONTEXT).intersection(self.bounds)
        pixels, known = self.read(wider)
        filled = fill_holes(pixels, known) if known.any() else np.zeros_like(pixels)
        return filled[window.slices_in(wider)], valid

    def decode(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """`read`, past the cache."""
        transpose, mirror_x, mirror_y = _ORIENTATIONS[self.orientation]
        x = self.width - window.right if mirror_x else window.x
        y = self.height - window.bottom if mirror_y else window.y
        rows, columns = (y, y + window.height), (x, x + window.width)
        stored = (columns, rows) if transpose else (rows, columns)
        with opened(self.prepare()) as file:
            pixels, valid = self.layout.read(file, stored)
        if transpose:
            pixels, valid = pixels.swapaxes(0, 1), valid.T
        steps = np.s_[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]
        return pixels[steps].copy(), valid[steps].copy()


@cached(LRUCache(CACHE_BYTES, getsizeof=lambda pair: pair[0].nbytes + pair[1].nbytes))
def _decoded(image: Image) -> tuple[np.ndarray, np.ndarray]:
    return image.decode(image.bounds)


@cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="jsrdn-")


@cache
def _tiled_copy(image: Image) -> Path:
    copy = Path(tempfile.mkdtemp(dir=_scratch_folder().name)) / f"{image.path.stem}.tif"
    with opened(image.path) as file:
        rasterio.shutil.copy(file, copy, driver="GTiff", tiled=True, bigtiff="IF_SAFER")
    return copy


def clear_image_caches() -> None:
    """Frees the decoded pixels and the temporary copies of every image."""
    _decoded.cache_clear()
    _tiled_copy.cache_clear()
    if _scratch_folder.cache_info().currsize:
        for folder in Path(_scratch_folder().name).iterdir():
            shutil.rmtree(folder)


def _has_large_strips(file: DatasetReader) -> bool:
    height, width = file.block_shapes[0]
    return bool(file.compression) and (width > STRIP_WIDTH or width * height > STRIP_PIXELS)


def _exif_orientation(path: Path) -> int:
    # Not PIL.Image.open, which refuses large pictures although only the header is read.
    with JpegImagePlugin.JpegImageFile(path) as picture:
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    return orientation if orientation in _ORIENTATIONS else 1
