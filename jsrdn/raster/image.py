"""The one way to read pixels: by window, upright, as 8-bit RGB with a mask of valid pixels."""

import math
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
import rasterio.warp
from cachetools import LRUCache, cached
from PIL import ExifTags, JpegImagePlugin
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from jsrdn.errors import UserError, first_line
from jsrdn.structures import Window

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".jp2"}
MAX_PIXELS = 10**10
# Images up to this size are decoded whole, and kept while they fit in the cache.
SMALL_PIXELS = 2048 * 2048
CACHE_BYTES = 256 * 2**20
# Formats that GDAL can open. Leaving out VRT and the like keeps a file from pointing at other paths.
DRIVERS = ["JPEG", "PNG", "GTiff", "BMP", "WEBP", "JP2OpenJPEG"]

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
    try:
        with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=2**26, **options):
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with DatasetReader(str(path.absolute()), driver=DRIVERS) as file:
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
    gsd: float | None
    orientation: int
    sequential: bool  # reaching a row means decoding every row above it
    modified: int  # so that the caches tell a rewritten file from the old one

    @classmethod
    def open(cls, path: Path) -> "Image":
        """Reads the header alone."""
        with opened(path) as file:
            if file.width * file.height > MAX_PIXELS:
                raise UserError(f"{path} has more than {MAX_PIXELS:,} pixels. Cut it into smaller scenes.")
            _colour_bands(file)
            orientation = _exif_orientation(path) if file.driver == "JPEG" else 1
            height, width = file.shape[::-1] if _ORIENTATIONS[orientation][0] else file.shape
            sequential = file.driver in ("JPEG", "PNG", "WEBP")
            gsd = _metres_a_pixel(file)
        return cls(path, width, height, gsd, orientation, sequential, path.stat().st_mtime_ns)

    @property
    def bounds(self) -> Window:
        return Window(0, 0, self.width, self.height)

    def as_stored(self) -> "Image":
        """The same file with its EXIF rotation ignored."""
        size = (self.height, self.width) if _ORIENTATIONS[self.orientation][0] else (self.width, self.height)
        return replace(self, width=size[0], height=size[1], orientation=1)

    def prepare(self) -> Path:
        """The file that windows are read from. Call before workers start, so that they share it."""
        if self.sequential and self.width * self.height > SMALL_PIXELS:
            return _tiled_copy(self)
        return self.path

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """H×W×3 pixels and an H×W mask of the valid ones, for a window inside the image."""
        if self.width * self.height > SMALL_PIXELS:
            return self._decode(window)
        pixels, valid = _decoded(self)
        area = window.slices_in(self.bounds)
        return pixels[area].copy(), valid[area].copy()

    def _decode(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        transpose, mirror_x, mirror_y = _ORIENTATIONS[self.orientation]
        x = self.width - window.right if mirror_x else window.x
        y = self.height - window.bottom if mirror_y else window.y
        rows, columns = (y, y + window.height), (x, x + window.width)
        stored = (columns, rows) if transpose else (rows, columns)
        with opened(self.prepare()) as file:
            bands = _colour_bands(file)
            pixels = file.read(bands, window=stored).transpose(1, 2, 0)
            if file.colorinterp[0] == ColorInterp.palette:
                palette = np.zeros((256, 3), np.uint8)
                for index, colour in file.colormap(1).items():
                    palette[index] = colour[:3]
                pixels = palette[pixels[..., 0]]
            elif (bits := int(file.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8))) < 8:
                pixels = np.round(pixels * (255 / (2**bits - 1))).astype(np.uint8)
            if MaskFlags.all_valid in file.mask_flag_enums[bands[0] - 1]:
                valid = np.ones(pixels.shape[:2], bool)
            else:
                valid = file.read_masks(bands, window=stored).any(axis=0)
                pixels = pixels * valid[..., None]
        if transpose:
            pixels, valid = pixels.swapaxes(0, 1), valid.T
        steps = np.s_[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]
        return pixels[steps].copy(), valid[steps].copy()


@cached(LRUCache(CACHE_BYTES, getsizeof=lambda pair: pair[0].nbytes + pair[1].nbytes))
def _decoded(image: Image) -> tuple[np.ndarray, np.ndarray]:
    return image._decode(image.bounds)


@cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="jsrdn-")


@cache
def _tiled_copy(image: Image) -> Path:
    copy = Path(tempfile.mkdtemp(dir=_scratch_folder().name)) / f"{image.path.stem}.tif"
    with opened(image.path) as file:
        rasterio.shutil.copy(file, copy, driver="GTiff", tiled=True, bigtiff="IF_SAFER")
    return copy


def _colour_bands(file: DatasetReader) -> list[int]:
    """The band numbers of red, green and blue."""
    if set(file.dtypes) != {"uint8"}:
        raise UserError(
            f"{file.name} holds {file.dtypes[0]} values, and their range is unknown. "
            "Convert it to 8 bits, for example with gdal_translate -ot Byte -scale LOW HIGH."
        )
    tags = list(file.colorinterp)
    rgb = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    if all(colour in tags for colour in rgb):
        return [tags.index(colour) + 1 for colour in rgb]
    bands = [number for number, tag in enumerate(tags, 1) if tag != ColorInterp.alpha]
    if len(bands) not in (1, 3):
        raise UserError(
            f"{file.name} has {len(bands)} bands and does not say which are red, green and blue. "
            "Keep those three, for example with gdal_translate -b 3 -b 2 -b 1."
        )
    return bands if len(bands) == 3 else bands * 3


def _exif_orientation(path: Path) -> int:
    # Not PIL.Image.open, which refuses large pictures although only the header is read.
    with JpegImagePlugin.JpegImageFile(path) as picture:
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    return orientation if orientation in _ORIENTATIONS else 1


def _metres_a_pixel(file: DatasetReader) -> float | None:
    if not file.crs or not (file.crs.is_projected or file.crs.is_geographic) or file.transform.is_identity:
        return None
    row, column = file.height // 2, file.width // 2
    xs, ys = file.xy([row, row, row + 1], [column, column + 1, column])
    # Earth-centred coordinates are true metres, whatever the units and the stretch of the CRS.
    centre, east, south = zip(*rasterio.warp.transform(file.crs, "EPSG:4978", xs, ys, [0] * 3), strict=True)
    return math.sqrt(math.dist(centre, east) * math.dist(centre, south))
