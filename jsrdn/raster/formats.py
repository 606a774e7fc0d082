"""Which files are images, and which of GDAL's drivers may open each."""

from pathlib import Path

# These read nothing but the file and its sidecars, and are told apart by their content.
_DRIVERS = ["JPEG", "PNG", "GTiff", "BMP", "WEBP", "JP2OpenJPEG", "HFA", "NITF", "GIF", "PNM"]
PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".webp", ".gif", ".ppm", ".pgm"}
_RAW_SUFFIXES = {".img", ".bil", ".bip", ".bsq"}  # may be bare pixels, with a .hdr beside them
IMAGE_SUFFIXES = PICTURE_SUFFIXES | _RAW_SUFFIXES | {".tif", ".tiff", ".jp2", ".j2k", ".ntf", ".nitf", ".nsf"}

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
    ".dat": ["ENVI"],
}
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
    return NAMED_ONLY.get(suffix) or _DRIVERS + ["ENVI", "EHdr"] * (suffix in _RAW_SUFFIXES)


def why_skipped(path: Path) -> str | None:
    """For a file in a folder that looks like a raster, but is not taken for an image."""
    suffix = path.suffix.lower()
    if suffix in UNREADABLE_SUFFIXES:
        return "JSRDN cannot read this format. Convert it to GeoTIFF"
    if suffix == ".vrt":
        return "a VRT can point at any file or URL, so it is read only where you name it"
    if suffix in NAMED_ONLY and (suffix != ".dat" or path.with_suffix(".hdr").exists()):
        return "if it is a raster, name it as an input, or convert it to GeoTIFF"
    return None
