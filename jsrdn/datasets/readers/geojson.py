"""Georeferenced images, each with a GeoJSON file of the same name."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from jsrdn.datasets.readers.features import Feature, read_features
from jsrdn.datasets.readers.folder import SPLIT_WORDS, Folder
from jsrdn.datasets.records import Record, SplitData
from jsrdn.datasets.splits.unlabelled import with_scenes_by_ground
from jsrdn.errors import UserError
from jsrdn.raster.image import Image
from jsrdn.structures import Objects

LAYOUT = "GeoJSON"
SUFFIX = ".geojson"
DEFAULT_CLASS = "vehicle"
RESULT_ENDINGS = ("_sr", "_preview")


def read_geojson(folder: Folder, rgb_bands: Sequence[int] | None) -> SplitData | None:
    pairs = _pairs(folder)
    if not pairs:
        return None
    images, features = {}, {}
    for labels, path in pairs.items():
        with folder.findings.caught():
            image = _open(path, rgb_bands)
            features[labels], images[labels] = read_features(labels, image), image
    classes = _classes([feature for own in features.values() for feature in own])
    splits: dict[str | None, list[Record]] = defaultdict(list)
    for number, (labels, image) in enumerate(images.items(), 1):
        own, name = features[labels], folder.name_of(image.path)
        objects = Objects.of([f.box for f in own], [classes.index(f.label or classes[0]) for f in own])
        words = (SPLIT_WORDS.get(part.casefold()) for part in PurePosixPath(name).parent.parts)
        splits[next(filter(None, words), None)].append(
            Record(image, objects.clipped(image.bounds), number, name)
        )
    if None in splits and len(splits) > 1:
        raise UserError(
            f"{splits[None][0].image.path} lies beside the splits' folders. Move it into train, val or test."
        )
    named = {name or "train": records for name, records in splits.items()}
    return SplitData(folder.root, LAYOUT, classes, with_scenes_by_ground(named))


def _pairs(folder: Folder) -> dict[Path, Path]:
    """The image of each label file."""
    label_files = [path for path in folder.files if path.suffix.lower() == SUFFIX]
    if not label_files:
        return {}
    pairs: dict[Path, Path] = {}
    for image in folder.images:
        stem, _, ending = image.stem.rpartition("_")
        if labels := folder.find(image.with_suffix(SUFFIX)):
            if pairs.setdefault(labels.resolve(), image) != image:
                raise UserError(
                    f"{labels} could label {pairs[labels.resolve()].name} or {image.name}. Keep one."
                )
        # What `jsrdn predict` wrote beside the labels is no data.
        elif not (f"_{ending}" in RESULT_ENDINGS and folder.find(image.with_name(stem + SUFFIX))):
            folder.findings.fault(
                f"{image} has no {image.stem}{SUFFIX} beside it, so its objects would count as background. "
                "Add its labels (an empty layer if it has none), or remove it."
            )
    found = {path: pairs.get(path.resolve()) for path in label_files}
    for lone in (path for path, image in found.items() if image is None):
        folder.findings.fault(
            f"{lone} has no image of the same name beside it. Add the scene, or remove the file."
        )
    return {path: image for path, image in found.items() if image}


def _open(path: Path, rgb_bands: Sequence[int] | None) -> Image:
    image = Image.open(path, all_bands=True).with_bands(rgb_bands) if rgb_bands else Image.open(path)
    return image.as_stored()  # georeferencing knows nothing of EXIF


def _classes(features: list[Feature]) -> list[str]:
    """A feature that was added in QGIS often has an empty label, which one class leaves in no doubt."""
    classes = sorted({feature.label for feature in features if feature.label}) or [DEFAULT_CLASS]
    if len(classes) > 1 and (bare := next((feature for feature in features if not feature.label), None)):
        raise UserError(f"{bare.place} has no 'label', and could be any of {', '.join(classes)}. Fill it in.")
    return classes
