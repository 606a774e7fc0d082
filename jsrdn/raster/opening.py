"""Opening a raster so that GDAL reads the file and its sidecars, and nothing that they point at."""

import html
import os
import re
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioError, RasterioIOError
from rasterio.io import DatasetReader, DatasetWriter

from jsrdn.errors import UserError, first_line
from jsrdn.raster.formats import drivers_for

GDAL_CACHE_BYTES = 64 * 2**20
READ_OPTIONS = {
    "GDAL_CACHEMAX": GDAL_CACHE_BYTES,
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # or the time is quadratic in a folder of patches
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # it returns noise for a truncated file instead of an error
    "GDAL_PAM_ENABLED": "YES",  # .aux.xml files count, also while a result is being written without them
}
LISTED_FILES = 1000  # GDAL itself gives up a listing there
ERDAS_TAG = b"EHFA_HEADER_TAG"
OVERVIEW_ITEM = "OVERVIEW_FILE"

_warnings_lock = threading.Lock()
# We read a file's alpha band ourselves, whatever its nodata value.
warnings.filterwarnings("ignore", category=NodataShadowWarning, module=r"jsrdn\.")


@contextmanager
def quietly() -> Iterator[None]:
    """For opening a file that may have no georeferencing. All threads share the warning filters."""
    with _warnings_lock, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        yield


@contextmanager
def opened(path: Path) -> Iterator[DatasetReader]:
    try:
        with rasterio.Env(**READ_OPTIONS), _open(path, drivers_for(path)) as file:
            yield file
    except (RasterioError, CPLE_BaseError) as error:
        reason = first_line(error.__cause__ or error)
        raise UserError(f"Cannot read the image {path}: {reason}. Replace or remove it.") from error


def created(path: Path, **profile: Any) -> DatasetWriter:
    """A new GeoTIFF."""
    with quietly():
        return rasterio.open(path.absolute(), "w", driver="GTiff", **profile)


def require_utf8_name(path: Path) -> None:
    if os.fsencode(path.absolute()).decode(errors="replace") != str(path.absolute()):
        shown = os.fsencode(path.absolute()).decode(errors="backslashreplace")
        raise UserError(f"The path {shown} is not valid UTF-8, which GDAL needs. Rename it.")


def source_files(file: DatasetReader, seen: set[str] | None = None) -> set[str]:
    """Everything that GDAL reads for an open raster. This also checks the sidecars of a VRT's sources."""
    seen = (seen or set()) | {file.name}
    for name in file.files:
        if name not in seen and file.driver == "VRT" and os.path.isfile(name):  # noqa: PTH113 (may be a URL)
            with suppress(RasterioIOError), _open(Path(name), None) as source:  # not all are rasters
                seen = source_files(source, seen)
        seen.add(name)
    return seen


def _open(path: Path, drivers: list[str] | None) -> DatasetReader:
    require_utf8_name(path)
    if not os.path.isfile(path):  # noqa: PTH113 (GDAL would take a broken link's target for an address)
        raise UserError(f"{path} is missing, or is a broken link. Restore or remove it.")
    siblings = _siblings(path)
    _check_sidecars(path, siblings)
    # Only from a listing does GDAL find sidecars whose names are in mixed case.
    listing = "FALSE" if siblings else "TRUE"
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=listing):
        with quietly():
            file = DatasetReader(str(path.absolute()), driver=drivers)
        if siblings:
            file.tags(ns="RPC")  # it looks for these only when asked
    # A TIFF can hold the item itself. GDAL follows it as soon as a mask is asked for.
    if file.get_tag_item(OVERVIEW_ITEM, "OVERVIEWS"):
        file.close()
        raise _overview_error(path)
    if file.driver == "HFA" and any(Path(name).parent != path.absolute().parent for name in file.files):
        file.close()
        raise UserError(f"{path} keeps a part of itself in another folder. Convert it with gdal_translate.")
    return file


def _siblings(path: Path) -> list[str]:
    """The other files whose names begin as this one's. None in a folder that is too large to list."""
    with suppress(OSError):
        folder = path.absolute().parent
        names = _listing(folder, folder.stat().st_mtime_ns).get(_first_word(path.name), [])
        return [name for name in names if name != path.name and name.lower().startswith(path.stem.lower())]
    return []


@lru_cache(maxsize=32)
def _listing(folder: Path, modified: int) -> dict[str, list[str]]:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in islice(entries, LISTED_FILES)]
    by_word = defaultdict(list)
    for name in names if len(names) < LISTED_FILES else ():
        by_word[_first_word(name)].append(name)
    return by_word


def _first_word(name: str) -> str:
    return re.split(r"\.|_rpc", name.lower(), maxsplit=1)[0]


def _check_sidecars(path: Path, siblings: list[str]) -> None:
    """GDAL opens these with every driver that it has, so one that is a VRT could fetch anything."""

    def sidecars(base: str, *endings: str) -> list[str]:
        names = {base + spelling for ending in endings for spelling in (ending, ending.upper())}
        names |= {name for name in siblings if name.lower() in {own.lower() for own in names}}
        found = list(filter(os.path.lexists, (str(path.parent / name) for name in names)))
        for broken in filterfalse(os.path.isfile, found):
            raise UserError(f"{broken} is a broken link, or no plain file. Remove it.")
        return found

    for sidecar in sidecars(path.name, ".msk", ".ovr"):
        try:
            _open(Path(sidecar), ["GTiff", "HFA"]).close()
            _refuse_false_erdas(sidecar)
        except RasterioIOError as error:
            raise UserError(f"{sidecar} is no TIFF, and could point at other files. Remove it.") from error
    for sidecar in sidecars(path.name, ".aux.xml"):
        if OVERVIEW_ITEM in html.unescape(Path(sidecar).read_text("latin-1")).upper():
            raise _overview_error(sidecar)
    for sidecar in (*sidecars(path.name, ".aux"), *sidecars(path.stem, ".aux")):
        _refuse_false_erdas(sidecar)


def _overview_error(file: object) -> UserError:
    return UserError(
        f"{file} names another file as overviews, which JSRDN does not follow. Remove its {OVERVIEW_ITEM}."
    )


def _refuse_false_erdas(sidecar: str) -> None:
    with Path(sidecar).open("rb") as file:
        head = file.read(len(ERDAS_TAG) + 1).upper()
    # Without the zero, other drivers read on and may find their own format.
    if head.startswith(ERDAS_TAG) and head != ERDAS_TAG + b"\0":
        raise UserError(f"{sidecar} is damaged, and could point at other files. Remove it.")
