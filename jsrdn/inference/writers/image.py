"""The SR image on disk, written window by window."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetWriter

from jsrdn import __version__
from jsrdn.errors import UserError, first_line
from jsrdn.inference.job import Job, TileSink
from jsrdn.inference.scene import Scene
from jsrdn.inference.tiling import TiledPass, TileResult
from jsrdn.raster.band_layout import COLOURS
from jsrdn.raster.image import GDAL_CACHE_BYTES, opened
from jsrdn.utils.environment import thread_count

SYNTHESISED_TAG = "JSRDN_SYNTHESISED"
MODEL_TAG = "JSRDN_MODEL"
BLOCK = 256
PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".webp"}


def image_suffix(scene: Scene) -> str:
    """A plain picture stays one."""
    image = scene.image
    plain = not image.georeference and image.path.suffix.lower() in PICTURE_SUFFIXES
    return ".png" if plain and image.bands in (1, 3) and scene.dtype in (np.uint8, np.uint16) else ".tif"


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    options = {"GDAL_CACHEMAX": GDAL_CACHE_BYTES, "GDAL_TIFF_INTERNAL_MASK": True, "GDAL_PAM_ENABLED": False}
    options["GDAL_NUM_THREADS"] = thread_count()  # for compression and overviews
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.Env(**options),
        ):
            yield
    except (RasterioError, CPLE_BaseError) as error:
        reason = first_line(error.__cause__ or error)
        raise UserError(f"Cannot write {path.name}: {reason}. Check the free space.") from error


@contextmanager
def tiff_writer(path: Path, job: Job, model_name: str) -> Iterator[TileSink]:
    assert job.image_pass is not None
    scene, scale = job.scene, job.image_pass.scale
    bands = list(range(1, scene.image.bands + 1))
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
        with rasterio.open(path, "w", count=len(bands) + alpha, **_profile(job.image_pass)) as file:
            _describe_bands(file, scene, alpha)
            words = f"Fine detail is synthesised, not observed: enlarged {scale}x by JSRDN {__version__}."
            tags = {SYNTHESISED_TAG: words, MODEL_TAG: model_name}
            file.update_tags(**tags, TIFFTAG_IMAGEDESCRIPTION=f"{words} Model: {model_name}")
            yield write
            levels = max(1, math.ceil(math.log2(max(file.shape) / BLOCK)))
            file.build_overviews([2**level for level in range(1, levels + 1)], Resampling.average)
        _require_every_block(path)


def _profile(tiled: TiledPass) -> dict[str, Any]:
    scene, scale, image = tiled.scene, tiled.scale, tiled.scene.image
    with opened(image.path) as source:
        crs = source.crs
    # Each tile then fills whole blocks, and none is compressed twice.
    block = math.gcd(tiled.side * scale, BLOCK)
    return {
        "driver": "GTiff",
        "width": image.width * scale,
        "height": image.height * scale,
        "dtype": scene.dtype,
        "nodata": scene.nodata,
        **(
            {"crs": crs, "transform": image.georeference.finer(scale).transform} if image.georeference else {}
        ),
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


def _require_every_block(path: Path) -> None:
    """GDAL only logs a failure to write as it closes a file, and reads a lost block as black."""
    with rasterio.open(path) as file:
        levels: list[int | None] = [None, *range(max(1, len(file.overviews(1))))]
    for level in levels:
        with rasterio.open(path, overview_level=level) as file:
            for (row, column), _ in file.block_windows(1):
                offset, size = (
                    int(file.get_tag_item(f"BLOCK_{key}_{column}_{row}", "TIFF", 1) or 0)
                    for key in ("OFFSET", "SIZE")
                )
                if not size or offset + size > path.stat().st_size:
                    raise RasterioError("a part of it did not reach the disk")


def copy_to_png(tiff: Path, png: Path) -> None:
    """A PNG cannot be written by window, but can be copied row by row."""
    with _writing(png):
        rasterio.shutil.copy(tiff, png, driver="PNG", zlevel=3, write_metadata_as_text=True)
        with png.open("rb") as file:
            file.seek(-8, 2)
            if not file.read().startswith(b"IEND"):
                raise RasterioError("its end did not reach the disk")


def is_sr_image(path: Path) -> bool:
    try:
        with opened(path) as file:
            return SYNTHESISED_TAG in file.tags()
    except UserError:
        return False  # it will be reported in its turn
