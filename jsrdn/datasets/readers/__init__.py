"""Recognising a folder's layout and reading it. One module a layout."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from jsrdn.config.schema import DataSource
from jsrdn.datasets.bands import measure_bands
from jsrdn.datasets.checks.damage import refuse_cut_files, refuse_unlike_pairs
from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.checks.leaks import (
    refuse_overlapping_tiles,
    refuse_repeats,
    refuse_shared_scenes,
    with_copies_together,
    without_leaks,
)
from jsrdn.datasets.checks.unread import refuse_false_backgrounds, report_skipped_rasters, report_unread_files
from jsrdn.datasets.readers.annotated import read_annotated
from jsrdn.datasets.readers.coco import read_coco
from jsrdn.datasets.readers.cowc import read_cowc_pairs, read_cowc_patches, read_cowc_scenes
from jsrdn.datasets.readers.folder import Folder
from jsrdn.datasets.readers.kinds import LAYER
from jsrdn.datasets.readers.label_kinds import with_label_kinds
from jsrdn.datasets.readers.layers import LAYOUTS as VECTOR_LAYOUTS
from jsrdn.datasets.readers.layers import read_layers
from jsrdn.datasets.readers.rasters import read_rasters
from jsrdn.datasets.readers.yolo import read_yolo
from jsrdn.datasets.records import SplitData
from jsrdn.datasets.splits.labelled import complete_splits, without_overlap
from jsrdn.datasets.splits.unlabelled import complete_areas
from jsrdn.datasets.transforms.resampling import resampled
from jsrdn.errors import UserError
from jsrdn.raster.fills import with_fills
from jsrdn.structures import longer_sides

# Each returns None for a folder that is not in its layout. Those with a label file of their own come
# first: a COCO or YOLO set may keep the file names of the COWC patches that it was made from.
READERS = (read_coco, read_yolo, read_cowc_pairs, read_cowc_patches, read_cowc_scenes)
SHORTEST_HR_OBJECT = 10  # pixels
SAMPLED_PAIRS = 32


def read_data(settings: DataSource, needs_boxes: bool = True, findings: Findings | None = None) -> SplitData:
    """The folder as training takes it: resampled, split if it is not, and with its value range measured."""
    findings = findings or Findings()
    data = read_folder(settings, needs_boxes, findings)
    if settings.resample:
        data = resampled(data, settings.resample)
    elif data.layout in VECTOR_LAYOUTS and (side := np.median(longer_sides(data.boxes))) < SHORTEST_HR_OBJECT:
        raise UserError(
            f"The objects in {data.root} are {side:.1f} pixels long, and this config would reduce them.\n"
            "For coarse scenes, run: jsrdn train finetune.py --init shipped, or jsrdn test without a config."
        )
    return with_measured_bands(split_data(data, findings, settings.overfit), settings)


def read_with_val(settings: DataSource) -> SplitData:
    """A labelled folder at its own resolution. One without a `val` is split as training would split it."""
    data = read_folder(settings, True, findings := Findings())
    return data if "val" in data.splits else split_data(data, findings)


def with_measured_bands(data: SplitData, settings: DataSource) -> SplitData:
    # The images of GIS layers have been opened with those three bands alone.
    return data.with_bands(measure_bands(data, None if data.layout in VECTOR_LAYOUTS else settings.rgb_bands))


def read_folder(
    settings: DataSource, needs_boxes: bool, findings: Findings, labels: Path | None = None
) -> SplitData:
    """Reads the labels and the images' headers, and makes the cheap checks. Unsplit data is all `train`.

    `labels` is a COCO file to read in the place of any that the folder has.
    """
    root = Path(settings.root)
    if root.is_file():
        raise UserError(f"{root} is a file. Give the folder that holds the images and their labels.")
    if not root.is_dir():
        raise UserError(
            f"There is no data folder {root}. Give one with --data; data/README.md says how to get COWC "
            "and how to bring your own images."
        )
    folder = Folder(root, findings)
    data = _with_other_labels(folder, labels) if labels else _read_layout(folder)
    # Without a detector, rasters keep all their bands, whatever lies beside them.
    if data is None and needs_boxes:
        data = read_annotated(folder) or read_layers(folder, settings)
    if data and not labels:
        refuse_false_backgrounds(folder, data)
    if data and not any(record.objects.count for record in data.records):
        raise UserError(f"{root} was read as {data.layout}, but no boxes were found. See data/README.md.")
    if data is None and needs_boxes:
        unread = next(map(_why_unread, folder.label_files.items()), "")
        raise UserError(
            f"{root} is in no known layout with boxes{unread}. Expected COCO, YOLO, Pascal VOC, DOTA, "
            "labelme, CVAT, COWC, or rasters with a GeoJSON, GeoPackage or Shapefile each.\n"
            "Without boxes, train an SR network alone, such as mcsrgan_compact.py (for check-data, give it "
            "as --config). One of data.sources takes boxes=False. See data/README.md."
        )
    if (data := data or read_rasters(folder)) is None:
        raise UserError(f"{root} holds no images (GeoTIFF, JPEG, PNG and others). See data/README.md.")
    refuse_twin_classes(data, findings)
    if findings.keep_going:  # these make no result wrong, so they stop no run
        report_skipped_rasters(folder)
        # A file with a fault would count as unread too.
        if data.classes and not (labels or findings.faults):
            report_unread_files(folder, data)
    data = refuse_cut_files(data, findings)
    if data.classes:  # rasters without boxes have theirs already, since pairs are matched as they are read
        data = data.mapped(lambda record: replace(record, image=with_fills(record.image)))
        data = with_label_kinds(data)
    data = data.with_gsd(settings.gsd)
    refuse_unlike_pairs(data, findings, limit=SAMPLED_PAIRS)
    return data


def split_data(data: SplitData, findings: Findings, overfit: int | None = None) -> SplitData:
    """Keeps the user's splits, makes those that are missing, and refuses leaks between them."""
    if overfit:
        busiest = sorted(without_overlap(data.split("train")), key=lambda record: -record.objects.count)
        splits = dict.fromkeys(("train", "val"), busiest[:overfit])
    else:
        refuse_repeats(data.splits, findings)
        refuse_shared_scenes(data.splits, findings)
        splits = (
            complete_splits(with_copies_together(data.splits))
            if data.classes
            else complete_areas(data.splits)
        )
        splits = without_leaks(splits, data.splits, findings)
        if "val" not in data.splits and not findings.keep_going:  # check-data looks at every image later
            refuse_overlapping_tiles(splits, data.splits)
    # A split that was taken from train has train's category ids.
    ids = {name: data.category_ids.get(name, data.category_ids.get("train", {})) for name in splits}
    return replace(data, splits=splits, category_ids=ids)


def _read_layout(folder: Folder) -> SplitData | None:
    return next(filter(None, (reader(folder) for reader in READERS)), None)


def _with_other_labels(folder: Folder, labels: Path) -> SplitData | None:
    """Without the images that the folder's own labels hold out."""
    data, quiet, own = read_coco(folder, labels), Folder(folder.root, Findings()), None
    with suppress(UserError):  # they may be the very labels that are to be replaced
        own = _read_layout(quiet) or read_annotated(quiet)
    if not (data and own):
        return data
    held_out = {record.image.path for split in ("val", "test") for record in own.splits.get(split, [])}
    train = [record for record in data.records if record.image.path not in held_out]
    if count := len(data.records) - len(train):
        folder.findings.notes.append(
            f"{count} images of {labels} are left out: {folder.root} holds them out."
        )
    return replace(data, splits={"train": train})


def _why_unread(file: tuple[Path, str]) -> str:
    path, kind = file
    return (
        f", and {path} is named after no image"
        if kind == LAYER
        else f", and the labels in {path} cannot be read"
    )


def refuse_twin_classes(data: SplitData, findings: Findings) -> None:
    first_of: dict[str, str] = {}
    for name in data.classes:
        if (first := first_of.setdefault(" ".join(name.split()).casefold(), name)) != name:
            findings.fault(
                f"{data.root} has the classes {first!r} and {name!r}, which differ only in case or spaces. "
                "Give them one name, or two that differ."
            )
