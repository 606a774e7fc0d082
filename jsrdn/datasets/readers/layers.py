"""Georeferenced images, each with a GeoJSON, GeoPackage or Shapefile of the same name."""

from collections.abc import Sequence
from pathlib import Path

from jsrdn.config.schema import DataSource
from jsrdn.datasets.readers.features import read_features, refuse_unchosen_classes
from jsrdn.datasets.readers.folder import Folder, by_split
from jsrdn.datasets.readers.kinds import LAYER, LAYER_SUFFIXES
from jsrdn.datasets.readers.shapes import classes_of, objects_of
from jsrdn.datasets.records import Record, SplitData
from jsrdn.datasets.splits.unlabelled import with_scenes_by_ground
from jsrdn.errors import UserError
from jsrdn.raster.image import Image

LAYOUTS = tuple(LAYER_SUFFIXES.values())
RESULT_ENDINGS = ("_sr", "_preview")


def read_layers(folder: Folder, settings: DataSource) -> SplitData | None:
    pairs = _pairs(folder)
    if not pairs:
        return None
    images, shapes, columns = {}, {}, {}
    for labels, path in pairs.items():
        with folder.findings.caught():
            image = _open(path, settings.rgb_bands)
            shapes[labels], columns[labels] = read_features(labels, image, settings.class_field)
            images[labels] = image
    everything = [shape for own in shapes.values() for shape in own]
    if not (settings.class_field or any(shape.name for shape in everything)):
        refuse_unchosen_classes(columns)
    classes, records = classes_of(everything), []
    for number, (labels, image) in enumerate(images.items(), 1):
        objects, name = objects_of(shapes[labels], classes, image), folder.name_of(image.path)
        records.append((folder.split_of(image.path), Record(image, objects, number, name, label_file=labels)))
    layout = LAYER_SUFFIXES.get(next(iter(pairs)).suffix.lower(), LAYOUTS[0])
    return SplitData(folder.root, layout, classes, with_scenes_by_ground(by_split(records)))


def _pairs(folder: Folder) -> dict[Path, Path]:
    """The image of each label file."""
    pairs: dict[Path, Path] = {}
    for labels in (path for path, kind in folder.label_files.items() if kind == LAYER):
        images = folder.images_named(labels.stem, labels)
        if not images:
            # Imagery often comes with a Shapefile of its outline.
            if labels.suffix.lower() == ".geojson":
                folder.findings.fault(
                    f"{labels} has no image of the same name beside it. Add the scene, or remove the file."
                )
        elif len(images) > 1:
            raise UserError(f"{labels} could label {images[0].name} or {images[1].name}. Keep one.")
        else:
            pairs[labels] = images[0]
    labelled: dict[Path, Path] = {}
    for labels, image in pairs.items():
        # One may be what `jsrdn predict` wrote, and the other its correction.
        if labelled.setdefault(image, labels) != labels:
            raise UserError(f"{labelled[image]} and {labels.name} both label {image.name}. Keep one.")
    stems = {image.with_suffix("") for image in labelled}
    for image in folder.images if pairs else ():
        stem, _, ending = image.stem.rpartition("_")
        # What `jsrdn predict` wrote beside the labels is no data.
        if image not in labelled and not (f"_{ending}" in RESULT_ENDINGS and image.parent / stem in stems):
            folder.findings.fault(
                f"{image} has no {image.stem}{next(iter(pairs)).suffix} beside it, so its objects would "
                "count as background. Add its labels (an empty layer if it has none), or remove it."
            )
    return pairs


def _open(path: Path, rgb_bands: Sequence[int] | None) -> Image:
    image = Image.open(path, all_bands=True).with_bands(rgb_bands) if rgb_bands else Image.open(path)
    return image.as_stored()  # georeferencing knows nothing of EXIF
