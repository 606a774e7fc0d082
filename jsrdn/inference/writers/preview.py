"""A picture of the whole result, small enough for any viewer."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from rasterio.enums import Resampling

from jsrdn.inference.scene import Scene
from jsrdn.raster.opening import opened
from jsrdn.structures import Window

LONGEST_SIDE = 2048
MID_TONE = 0.4
FOUND = (255, 214, 0)


def write_preview(
    path: Path, sr_tiff: Path, scene: Scene, corners: np.ndarray, stamp: str, areas: list[Window] | None
) -> None:
    """`corners` are in the scene's pixels. If `areas` are given, the rest of the SR image is empty."""
    bands = scene.scaling.bands
    with opened(sr_tiff) as file:
        zoom = min(1, LONGEST_SIDE / max(file.shape))
        height, width = (math.ceil(side * zoom) for side in file.shape)
        shown = np.ma.array(np.zeros((height, width, 3), scene.dtype), mask=True)
        for area in [Window(0, 0, file.width, file.height)] if areas is None else areas:
            part = shown[
                int(area.y * zoom) : math.ceil(area.bottom * zoom),
                int(area.x * zoom) : math.ceil(area.right * zoom),
            ]
            part[:] = file.read(
                [band + 1 for band in bands.rgb],
                window=((area.y, area.bottom), (area.x, area.right)),
                out_shape=(3, *part.shape[:2]),
                resampling=Resampling.average,
                masked=True,
            ).transpose(1, 2, 0)
    if scene.dtype == np.uint8:
        picture = shown.filled(0)
    else:
        low, high = np.array(bands.value_range)[list(bands.rgb)].T
        picture = _brightened(np.nan_to_num(((shown - low) / (high - low)).filled(0)).clip(0, 1))
    zooms = np.array([width / scene.image.width, height / scene.image.height])
    Image.fromarray(draw_boxes(picture, corners * zooms, FOUND)).save(
        path, "JPEG", quality=90, subsampling=0, comment=f"JSRDN run {stamp}"
    )


def preview_stamp(path: Path) -> str | None:
    """None for a file that JSRDN did not write."""
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib raises on a name that is too long)
        return None
    with suppress(OSError), path.open("rb") as file:
        return found[1].decode() if (found := re.search(rb"JSRDN run (\w+-\w+)", file.read(256))) else None
    return None


def draw_boxes(rgb: np.ndarray, corners: np.ndarray, colour: tuple[int, int, int]) -> np.ndarray:
    picture = Image.fromarray(rgb)
    pen = ImageDraw.Draw(picture)
    # On the pixels just inside each outline.
    inside = corners - np.sign(corners - corners.mean(axis=1, keepdims=True)) / 2
    for points in np.floor(inside).reshape(-1, 8).tolist():
        pen.polygon(points, outline=colour)
    return np.asarray(picture)


def _brightened(values: np.ndarray) -> np.ndarray:
    """Deep data is often linear in light, and then looks too dark."""
    median = np.median(values[values > 0]) if values.any() else MID_TONE
    gamma = max(0.5, math.log(MID_TONE) / math.log(min(median, MID_TONE)))
    return np.round(255 * values**gamma).astype(np.uint8)
