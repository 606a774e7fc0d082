"""The SR image on disk, written window by window."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, Resampling
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader, DatasetWriter

from jsrdn import __version__
from jsrdn.errors import UserError, first_line
from jsrdn.inference.job import Job, TileSink
from jsrdn.inference.scene import Scene
from jsrdn.inference.tiling import TiledPass, TileResult
from jsrdn.raster.band_layout import COLOURS
from jsrdn.raster.formats import PICTURE_SUFFIXES
from jsrdn.raster.georeference import enlarged_georeferencing
from jsrdn.raster.opening import GDAL_CACHE_BYTES, created, opened, quietly
from jsrdn.raster.sparse import block_extent
from jsrdn.structures import Window
from jsrdn.utils.environment import thread_count

SYNTHESISED_TAG = "JSRDN_SYNTHESISED"
MODEL_TAG = "JSRDN_MODEL"
RUN_TAG = "JSRDN_RUN"
BLOCK = 256
# Past both, filling the empty blocks and making overviews would take longer than the work on the data.
SPARSE_PIXELS, SPARSE_SHARE = 2**26, 1 / 16


def image_suffix(scene: Scene) -> str:
    """A plain picture stays one."""
    image = scene.image
    plain = not image.georeference and image.path.suffix.lower() in PICTURE_SUFFIXES
    return ".png" if plain and image.bands in (1, 3) and scene.dtype in (np.uint8, np.uint16) else ".tif"


def sparse_areas(tiled: TiledPass) -> list[Window] | None:
    """The parts of a huge and nearly empty SR image that have data. None for any other image."""
    scene, areas = tiled.scene, [core.enlarged(tiled.scale) for core, _ in tiled.tiles]
    pixels = scene.image.width * scene.image.height * tiled.scale**2
    few = sum(area.width * area.height for area in areas) < SPARSE_SHARE * pixels
    return areas if few and pixels > SPARSE_PIXELS else None


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    options = {"GDAL_CACHEMAX": GDAL_CACHE_BYTES, "GDAL_TIFF_INTERNAL_MASK": True, "GDAL_PAM_ENABLED": False}
    options["GDAL_NUM_THREADS"] = thread_count()  # for compression and overviews
    try:
        with rasterio.Env(**options):
            yield
    except (RasterioError, CPLE_BaseError) as error:
        reason = first_line(error.__cause__ or error)
        raise UserError(f"Cannot write {path.name}: {reason}. Check the free space.") from error


@contextmanager
def tiff_writer(path: Path, job: Job, model_name: str, stamp: str) -> Iterator[TileSink]:
    assert job.image_pass is not None
    scene, scale = job.scene, job.image_pass.scale
    bands, sparse = list(range(1, scene.image.bands + 1)), sparse_areas(job.image_pass)
    # Alpha stays alpha. PNG has no other mask.
    alpha = scene.needs_mask and (bool(scene.image.layout.alpha) or image_suffix(scene) == ".png")

    def write(tile: TileResult) -> None:
        window, values, valid = job.core_image(tile)
        area = (window.y, window.bottom), (window.x, window.right)
        layers = values.transpose(2, 0, 1)
        if alpha:
            opaque = 255 if scene.dtype.kind == "f" else np.iinfo(scene.dtype).max
            layers = np.concatenate([layers, valid[None] * np.array(opaque, scene.dtype)])
        file.write(layers, window=area)
        if scene.needs_mask and not alpha:
            file.write_mask(valid, window=area)

    with _writing(path):
        with created(
            path, count=len(bands) + alpha, sparse_ok=sparse is not None, **_profile(job.image_pass)
        ) as file:
            _describe_bands(file, scene, alpha)
            words = f"Fine detail is synthesised, not observed: enlarged {scale}x by JSRDN {__version__}."
            tags = {SYNTHESISED_TAG: words, MODEL_TAG: model_name, RUN_TAG: stamp}
            file.update_tags(**tags, TIFFTAG_IMAGEDESCRIPTION=f"{words} Model: {model_name}")
            yield write
            if scene.needs_mask and not (alpha or job.image_pass.tiles):
                file.write_mask(np.zeros((1, 1), bool), window=((0, 1), (0, 1)))  # or it would have no mask
            if sparse is None:
                levels = max(1, math.ceil(math.log2(max(file.shape) / BLOCK)))
                file.build_overviews([2**level for level in range(1, levels + 1)], Resampling.average)
        _require_blocks(path, whole=sparse is None)


def _profile(tiled: TiledPass) -> dict[str, Any]:
    scene, scale, image = tiled.scene, tiled.scale, tiled.scene.image
    with opened(image.path) as source:
        georeferencing = enlarged_georeferencing(source, scale)
    # Each tile then fills whole blocks, and none is compressed twice.
    block = math.gcd(tiled.side * scale, BLOCK)
    return {
        "width": image.width * scale,
        "height": image.height * scale,
        "dtype": scene.dtype,
        "nodata": scene.nodata,
        **georeferencing,
        # Stated, or GDAL takes any fourth 8-bit band for alpha.
        "photometric": "RGB" if image.bands == 3 and scene.scaling.bands.rgb == (0, 1, 2) else "MINISBLACK",
        "tiled": True,
        "blockxsize": block,
        "blockysize": block,
        "compress": "deflate",
        "zlevel": 2,
        "predictor": 3 if scene.dtype.kind == "f" else 2,
        "bigtiff": "IF_SAFER",
    }


def _describe_bands(file: DatasetWriter, scene: Scene, alpha: bool) -> None:
    layout = scene.image.layout
    with opened(scene.image.path) as source:
        for name, spare in (("descriptions", None), ("units", None), ("scales", 1), ("offsets", 0)):
            own = [getattr(source, name)[number - 1] for number in layout.numbers]
            if not layout.palette and any(value != spare for value in own):
                setattr(file, name, own + [spare] * alpha)
        colours = [source.colorinterp[number - 1] for number in layout.numbers]
    tags = list(file.colorinterp)
    if tags[0] != ColorInterp.red and set(COLOURS) <= set(colours):
        tags[: len(colours)] = [colour if colour in COLOURS else ColorInterp.undefined for colour in colours]
    if alpha:
        tags[-1] = ColorInterp.alpha
    file.colorinterp = tags


def _reopened(path: Path, level: int | None = None) -> DatasetReader:
    with quietly():
        return rasterio.open(path.absolute(), overview_level=level)


def _require_blocks(path: Path, whole: bool) -> None:
    """GDAL only logs a failure to write as it closes a file, and reads a lost block as black."""
    with _reopened(path) as file:
        levels: list[int | None] = [None, *range(max(1, len(file.overviews(1))))]
    if not whole:
        # No block can be told from one that was left out, but a disk that lost one is still full.
        path.with_suffix(".probe").write_bytes(bytes(BLOCK**2 * 64))
        return
    for level in levels:
        with _reopened(path, level) as file:
            for (row, column), _ in file.block_windows(1):
                offset, size = block_extent(file, 1, column, row)
                if not size or offset + size > path.stat().st_size:
                    raise RasterioError("a part of it did not reach the disk")


def copy_to_png(tiff: Path, png: Path) -> None:
    """A PNG cannot be written by window, but can be copied row by row."""
    with _writing(png):
        rasterio.shutil.copy(
            tiff.absolute(), png.absolute(), driver="PNG", zlevel=3, write_metadata_as_text=True
        )
        with png.open("rb") as file:
            file.seek(-8, 2)
            if not file.read().startswith(b"IEND"):
                raise RasterioError("its end did not reach the disk")


def sr_tags(path: Path) -> dict[str, str] | None:
    """The tags of an SR image that JSRDN wrote. None for any other file."""
    with suppress(UserError, OSError):  # a bad input is reported in its turn
        if path.is_file():
            with opened(path) as file:
                return tags if SYNTHESISED_TAG in (tags := file.tags()) else None
    return None
