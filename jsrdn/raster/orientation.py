"""The EXIF rotation of a picture, which viewers and labelling tools apply and GDAL does not."""

import struct
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags, Image, JpegImagePlugin

MAX_EXIF_BYTES = 2**20

# EXIF orientation → the steps from stored to upright pixels: transpose, mirror x, mirror y.
ORIENTATIONS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def exif_orientation(path: Path, driver: str) -> int:
    exif = Image.Exif()
    # A viewer shows a picture whose EXIF block is broken as it is stored.
    with suppress(SyntaxError, struct.error):
        if driver == "JPEG":
            # Not PIL.Image.open, which refuses large pictures although only the header is read.
            with JpegImagePlugin.JpegImageFile(path) as picture:
                exif = picture.getexif()
        elif driver in ("PNG", "WEBP"):
            exif.load(_exif_chunk(path, driver == "PNG"))
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    return orientation if orientation in ORIENTATIONS else 1


def _exif_chunk(path: Path, png: bool) -> bytes:
    """Pillow would decode all the pixels to reach a chunk that lies behind them."""
    with path.open("rb") as file:
        file.seek(8 if png else 12)
        while len(head := file.read(8)) == 8:
            size, name = struct.unpack(">I4s", head) if png else struct.unpack("<4sI", head)[::-1]
            if name.upper() == b"EXIF":
                return file.read(min(size, MAX_EXIF_BYTES))
            file.seek(size + (4 if png else size % 2), 1)  # past a checksum, or padding
    return b""
