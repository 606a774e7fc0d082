"""Telling label files from other files by a look at their two ends."""

import re
from pathlib import Path

YOLO, DOTA, VOC, LABELME, CVAT, COCO, LAYER, UNKNOWN = (
    "YOLO",
    "DOTA",
    "Pascal VOC",
    "labelme",
    "CVAT XML",
    "COCO",
    "GIS layer",
    "unknown",
)
LAYER_SUFFIXES = {".geojson": "GeoJSON", ".gpkg": "GeoPackage", ".shp": "Shapefile"}
END_BYTES = 2**15

_NUMBER = r"[-+]?[\d.]+(?:e[-+]?\d+)?"
_PATTERNS = {
    ".txt": {
        DOTA: rf"\A\s*(imagesource:|gsd:|({_NUMBER}[ \t,]+){{8}}[^-+\d\s.,])",
        YOLO: rf"\A\s*\d[\d.e+]*([ \t]+{_NUMBER}){{4}}",
        UNKNOWN: rf"\A\s*([a-z_]+ +|\(|[^\n]+\.(jpe?g|png|tiff?) (?=\d+,))?({_NUMBER}[ \t,;()]+){{4}}",
    },
    ".xml": {
        CVAT: r"<annotations[\s>]",
        VOC: r"<annotation[\s>]",
        UNKNOWN: r"<\w*(object|bndbox|box)[\s>]",
    },
    ".json": {
        LABELME: r'"(shapes|imagePath|imageData)"\s*:',
        LAYER: r'"FeatureCollection"',
        COCO: r'"category_id"\s*:',
        UNKNOWN: r'"(rectanglelabels|polygonlabels|regions|objects|annotations|boxes|box2d|xmin|bbox|rings)"',
    },
    ".csv": {
        UNKNOWN: r"\A[^\n]*(x_?min|bbox|\bx1\b|rectanglelabels|region_shape)"
        r"|\A[^\n,]+\.(jpe?g|png|tiff?),[^\n]*\d,\d"
    },
    ".kml": {UNKNOWN: r"<Placemark.*<Placemark"},
}


def label_kind(path: Path) -> str | None:
    """None for a file that holds no labels, as far as can be told."""
    suffix = path.suffix.lower()
    if suffix in LAYER_SUFFIXES:
        return LAYER
    if suffix not in _PATTERNS or not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(END_BYTES)
        file.seek(max(END_BYTES, path.stat().st_size - END_BYTES))
        # Without its zero bytes, UTF-16 looks like the rest.
        text = (start + file.read()).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff").decode("latin-1")
    if '"stac_version"' in text:
        return None  # a catalogue entry, which has a bbox too
    return next((kind for kind, own in _PATTERNS[suffix].items() if re.search(own, text, re.I | re.S)), None)
