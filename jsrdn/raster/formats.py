"""Which files are images, and which of GDAL's drivers may open each."""

import os
from pathlib import Path

# These read nothing but the file and its sidecars, and are told apart by their content.
_DRIVERS = ["JPEG", "PNG", "GTiff", "BMP", "WEBP", "JP2OpenJPEG", "HFA", "NITF", "GIF", "PNM"]
PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".webp", ".gif", ".pnm", ".ppm", ".pgm"}
_RAW_SUFFIXES = {".img", ".bil", ".bip", ".bsq"}  # may be bare pixels, with a .hdr beside them
IMAGE_SUFFIXES = (
    PICTURE_SUFFIXES
    | _RAW_SUFFIXES
    | {".tif", ".tiff", ".gtiff", ".geotiff", ".btf", ".jp2", ".j2k", ".jpx", ".ntf", ".nitf", ".nsf"}
)

# A file of these formats can point at other files or at URLs, or is often no image. The user must name it.
NAMED_ONLY = {
    ".vrt": ["VRT"],
    ".gpkg": ["GPKG"],
    ".mbtiles": ["MBTiles"],
    ".nc": ["netCDF"],
    ".h5": ["HDF5Image"],
    ".pix": ["PCIDSK"],
    ".ers": ["ERS"],
    ".rst": ["RST"],
    ".sdat": ["SAGA"],
}
_HEADED_SUFFIXES = {"", ".dat", ".raw"}  # rasters only if they have a .hdr
# rasterio comes with no driver for these.
UNREADABLE_SUFFIXES = {
    ".ecw",
    ".sid",
    ".heic",
    ".heif",
    ".avif",
    ".jxl",
    ".dng",
    ".hdf",
    ".kea",
    ".psd",
    ".exr",
}
SEQUENTIAL_DRIVERS = ("JPEG", "PNG", "WEBP", "JP2OpenJPEG", "GIF")


def drivers_for(path: Path) -> list[str]:
    suffix = path.suffix.lower()
    return NAMED_ONLY.get(suffix) or _DRIVERS + ["ENVI", "EHdr"] * (
        suffix in _RAW_SUFFIXES or suffix in _HEADED_SUFFIXES
    )


def why_skipped(path: Path) -> str | None:
    """For a file in a folder that looks like a raster, but is not taken for an image."""
    suffix = path.suffix.lower()
    if suffix in UNREADABLE_SUFFIXES:
        return "JSRDN cannot read this format. Convert it to GeoTIFF"
    if suffix == ".vrt":
        return "a VRT can point at any file or URL, so it is read only where you name it"
    if suffix in NAMED_ONLY or (suffix in _HEADED_SUFFIXES and os.path.isfile(f"{path.with_suffix('')}.hdr")):  # noqa: PTH113
        return "if it is a raster, name it as an input, or convert it to GeoTIFF"
    return None
