"""Telling from a file's index, without decoding it, which of its windows are blank."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import product
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

import shapely
from rasterio.enums import Interleaving
from rasterio.io import DatasetReader

from jsrdn.raster.image import Image
from jsrdn.raster.opening import opened
from jsrdn.structures import Window

READ_SIDE = 1024
BLANK_COMPRESSION = 20  # a blank block shrinks by more than this


def alike_windows(image: Image) -> list[list[Window]]:
    """Windows that partition the image, in groups that hold the same. Reading the first of each is enough."""
    windows = image.bounds.cut(READ_SIDE)
    keys: list[Hashable] = list(windows)
    if type(image) is Image and not image.is_small and image.orientation == 1:
        path = image.prepare()
        with opened(path) as file:
            if file.driver == "VRT":
                keys = _vrt_keys(path, windows)
            elif file.driver == "GTiff":
                with path.open("rb") as raw:
                    keys = [_tiff_key(file, raw, window) for window in windows]
    groups = defaultdict(list)
    for key, window in zip(keys, windows, strict=True):
        groups[key].append(window)
    return list(groups.values())


def _tiff_key(file: DatasetReader, raw: BinaryIO, window: Window) -> Hashable:
    """The bytes of the one block that fills the window in each band, or else the window itself."""
    key = []
    for band in file.indexes if file.interleaving == Interleaving.band else [1]:
        blocks = _blocks(file, raw, band, window)
        if (first := next(blocks)) is None or any(block != first for block in blocks):
            return window
        key.append(first)
    return tuple(key)


def _blocks(file: DatasetReader, raw: BinaryIO, band: int, window: Window) -> Iterator[bytes | None]:
    """Empty for a block that was never written, and None for one that is too large to be blank."""
    height, width = file.block_shapes[0]
    columns = range(window.x // width, (window.right - 1) // width + 1)
    for column, row in product(columns, range(window.y // height, (window.bottom - 1) // height + 1)):
        offset, size = block_extent(file, band, column, row)
        raw.seek(offset)
        yield raw.read(size) if size * BLANK_COMPRESSION < width * height * file.count else None


def block_extent(file: DatasetReader, band: int, column: int, row: int) -> tuple[int, int]:
    """Where a TIFF's block starts, and its bytes. Both are 0 if it was never written."""
    offset, size = (
        file.get_tag_item(f"BLOCK_{key}_{column}_{row}", "TIFF", band) for key in ("OFFSET", "SIZE")
    )
    return int(offset or 0), int(size or 0)


def _vrt_keys(path: Path, windows: list[Window]) -> list[Hashable]:
    """None for the windows that no source of a plain mosaic reaches."""
    try:
        root = ElementTree.parse(path).getroot()
        rectangles = [
            [float(node.findall("DstRect")[0].attrib[key]) for key in ("xOff", "yOff", "xSize", "ySize")]
            for node in root.iterfind("VRTRasterBand/*")
            if node.tag.endswith("Source")
        ]
    except (ElementTree.ParseError, LookupError, ValueError):
        return list(windows)
    if not rectangles:
        return list(windows)
    sources = shapely.STRtree(
        [shapely.box(x, y, x + width, y + height) for x, y, width, height in rectangles]
    )
    return [window if len(sources.query(shapely.box(*window.corners))) else None for window in windows]
