"""The data of a config: one folder, or several `data.sources` as one set."""

import os
from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from jsrdn.config.schema import DataSettings, DataSource, Source
from jsrdn.datasets.bands import measure_bands
from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.checks.leaks import refuse_repeats, refuse_shared_scenes, without_leaks
from jsrdn.datasets.negatives import with_negatives
from jsrdn.datasets.readers import (
    read_data,
    read_folder,
    refuse_twin_classes,
    split_data,
    with_measured_bands,
)
from jsrdn.datasets.records import SPLITS, Record, SplitData
from jsrdn.datasets.transforms.resampling import for_resolutions, resampled
from jsrdn.errors import UserError
from jsrdn.structures import Objects
from jsrdn.utils.files import path_ends

MAX_GSD_RATIO = 2  # between labelled sources that are taken as they are


def read_sources(settings: DataSettings, needs_boxes: bool, findings: Findings | None = None) -> SplitData:
    """As `read_data`. Each source keeps its own splits, and nothing that one holds out is trained on."""
    findings = findings or Findings()
    read = _read_joined if settings.used_sources or settings.resolutions else read_data
    data = read(settings, needs_boxes, findings)
    return with_negatives(data, Path(settings.hard_negatives)) if settings.hard_negatives else data


def _read_joined(settings: DataSettings, needs_boxes: bool, findings: Findings) -> SplitData:
    if settings.overfit:
        raise UserError("data.overfit takes one folder as it is. Remove data.sources and data.resolutions.")
    sources = settings.used_sources or {"": Source(root="", share=1, boxes=needs_boxes)}
    folders: dict[object, SplitData] = {}  # several sources may read one
    parts = {}
    for name, source in sources.items():
        folder, labels = _folder_of(source, settings), Path(source.labels) if source.labels else None
        if source.root and not Path(folder.root).is_dir():
            raise UserError(f"There is no folder {folder.root}. Correct --data, or data.sources.{name}.root.")
        if (key := (folder.model_dump_json(), source.boxes, labels)) not in folders:
            folders[key] = read_folder(folder, source.boxes, findings, labels)
        parts[name] = with_measured_bands(_as_source(folders[key], name, source, settings, findings), folder)
    if not (settings.resolutions or settings.resample):
        _refuse_mixed_resolutions(parts)
    scored = [name for name, source in sources.items() if source.val and (source.boxes or not needs_boxes)]
    if not scored:
        raise UserError("No source can validate. Keep one in data.sources that has boxes and val=True.")
    if not any(parts[name].splits.get("val") for name in scored):
        parts[scored[0]] = split_data(parts[scored[0]], findings)
    data = _joined(_without_held_out_scenes(parts, findings), Path(settings.root))
    refuse_twin_classes(data, findings)
    splits = without_leaks(data.splits, data.splits, findings)
    splits = {
        split: [record for record in records if split == "train" or record.source in scored]
        for split, records in splits.items()
    }
    data = replace(data, splits={split: records for split, records in splits.items() if records})
    alike = len({len(part.bands) for part in parts.values()}) == 1
    # Evened crops are each measured on their own, so their files may differ in depth and units.
    if len(parts) > 1 and not (alike and settings.values_for(bool(data.classes)) == "evened"):
        data = data.with_bands(measure_bands(data, [band + 1 for band in data.bands.rgb]))
    return data


def _refuse_mixed_resolutions(parts: dict[str, SplitData]) -> None:
    """Every source would count as HR, and the model's resolution would be that of none."""
    known = sorted((part.gsd, name) for name, part in parts.items() if part.classes and part.gsd)
    if known and known[-1][0] > MAX_GSD_RATIO * known[0][0]:
        raise UserError(
            f"The pixels of data.sources.{known[0][1]} are {known[0][0]:.2g} m and those of {known[-1][1]} "
            f"are {known[-1][0]:.2g} m. Set data.resolutions to train on both: see docs/sources.md."
        )


def held_out_scenes(data: SplitData) -> set[str]:
    """Those of val and test that the labels name. A scene that is only a file's name says nothing."""
    records = (record for split in ("val", "test") for record in data.splits.get(split, []))
    return {record.scene for record in records if not record.image.path.match(record.scene)}


def is_of_scenes(path: Path, scenes: Collection[str]) -> bool:
    """Whether this is the picture that crops of one of those scenes were cut from."""
    return any(end in scenes for end in path_ends(path.with_suffix("")))


def _folder_of(source: Source, settings: DataSettings) -> DataSource:
    own = {key: getattr(source, key) or getattr(settings, key) for key in ("gsd", "rgb_bands", "class_field")}
    return DataSource(root=str(Path(settings.root, source.root)), **own)


def _as_source(
    data: SplitData, name: str, source: Source, settings: DataSettings, findings: Findings
) -> SplitData:
    data = _without_excluded(data, name, source.exclude)
    if "train" not in data.splits:
        raise UserError(f"{data.root} has nothing to train on. Remove data.sources.{name}.")
    refuse_repeats(data.splits, findings)
    refuse_shared_scenes(data.splits, findings)
    data = data.mapped(lambda record: replace(record, source=name))
    if not source.boxes:
        data = replace(data.mapped(lambda record: replace(record, objects=Objects())), classes=[])
    elif source.box_margin:
        loosened = [_loosened(record, source.box_margin) for record in data.split("train")]
        data = replace(data, splits=data.splits | {"train": loosened})
    if settings.resolutions:
        data = for_resolutions(data, settings.resolutions)
    elif settings.resample:
        data = resampled(data, settings.resample)
    return data


def _without_excluded(data: SplitData, name: str, patterns: list[str]) -> SplitData:
    def matches(record: Record, pattern: str) -> bool:
        below = Path(os.path.relpath(record.image.path, data.root)).as_posix()
        return fnmatch(f"/{below}", f"*/{pattern}")

    for pattern in patterns:
        # A misspelt pattern would train on what the user meant to keep out.
        if not any(matches(record, pattern) for record in data.records):
            raise UserError(f"data.sources.{name}.exclude: no image in {data.root} matches '{pattern}'.")
    splits = {
        split: [record for record in records if not any(matches(record, each) for each in patterns)]
        for split, records in data.splits.items()
    }
    return replace(data, splits={split: records for split, records in splits.items() if records})


def _loosened(record: Record, metres: float) -> Record:
    if record.gsd is None:
        raise UserError(f"{record.image.path} states no resolution, which box_margin needs. Give a gsd.")
    across, down = record.image.pixel_sides or (record.gsd, record.gsd)
    grown = record.objects.grown(metres / across, metres / down)
    return replace(record, objects=grown[(grown.boxes[:, 2:] - grown.boxes[:, :2]).min(axis=1) > 0])


def _without_held_out_scenes(parts: dict[str, SplitData], findings: Findings) -> dict[str, SplitData]:
    scenes, kept = {name: held_out_scenes(part) for name, part in parts.items()}, {}
    for name, part in parts.items():
        others = set[str]().union(*(own for other, own in scenes.items() if other != name))
        train = [
            record
            for record in part.split("train")
            if not (record.scene in others or is_of_scenes(record.image.path, others))
        ]
        if not train:
            raise UserError(f"Other sources hold out every scene of {part.root}. Remove data.sources.{name}.")
        if count := len(part.split("train")) - len(train):
            findings.notes.append(f"{count} images of {name} are left out: another source holds them out.")
        kept[name] = replace(part, splits=part.splits | {"train": train})
    return kept


def _joined(parts: dict[str, SplitData], root: Path) -> SplitData:
    """Classes are matched by name, unless each source has one: "car" in one set is "vehicle" in the next."""
    first = next(iter(parts.values()))
    if len(parts) == 1:
        return first
    classes = list(dict.fromkeys(name for part in parts.values() for name in part.classes))
    single = all(len(part.classes) <= 1 for part in parts.values())
    splits: dict[str, list[Record]] = {split: [] for split in SPLITS}
    for name, part in parts.items():
        labels = np.array([0 if single else classes.index(own) for own in part.classes], np.int64)
        for split, records in part.splits.items():
            splits[split] += [
                replace(
                    record,
                    objects=replace(record.objects, labels=labels[record.objects.labels]),
                    image_id=f"{name}/{record.image_id}",
                )
                for record in records
            ]
    return SplitData(
        root,
        f"{len(parts)} sources",
        classes[:1] if single else classes,
        {split: records for split, records in splits.items() if records},
        bands=first.bands,
        pairings=[pairing for part in parts.values() for pairing in part.pairings],
    )
