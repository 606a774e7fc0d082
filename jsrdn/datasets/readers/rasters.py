"""Images without boxes, for SR alone: hr/ with or without lr/ beside it, or a plain folder."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from jsrdn.datasets.readers.folder import SPLIT_WORDS, Folder
from jsrdn.datasets.records import Pairing, Record, SplitData
from jsrdn.datasets.transforms.alignment import align_pair
from jsrdn.datasets.transforms.registration import estimate_correction
from jsrdn.errors import UserError
from jsrdn.raster.fills import with_fills
from jsrdn.raster.image import Image
from jsrdn.structures import Objects

SIDES = ("hr", "lr")


class _Name(NamedTuple):
    """What the two files of a pair have in common."""

    split: str | None
    rest: str


def read_rasters(folder: Folder) -> SplitData | None:
    files = _by_side(folder)
    hr, lr = (files["hr"], files["lr"]) if files["hr"] or files["lr"] else (files[""], {})
    paired_splits = {name.split for name in lr}
    for own, other, side in ((hr, lr, "lr"), (lr, hr, "hr")):
        for lone in (path for name, path in own.items() if name not in other and name.split in paired_splits):
            folder.findings.fault(
                f"{lone} has no image of the same name under {side}/. Add it, or remove this one."
            )
    if any(name.split for name in hr) and (loose := [path for name, path in hr.items() if not name.split]):
        raise UserError(
            f"{loose[0]} lies beside the splits' folders. Move it into train, val or test, or away."
        )
    images = dict(folder.findings.each(lambda name: (name, _open(hr[name])), hr))
    kinds = {(image.bands, image.layout.eight_bit) for image in images.values()}
    if not lr and kinds == {(1, True), (3, True)}:
        images = {name: Image.open(hr[name]) for name in images}  # grey pictures among coloured ones
    splits: dict[str, list[Record]] = defaultdict(list)
    pairings: dict[str, list[Pairing]] = defaultdict(list)
    for number, (name, image) in enumerate(images.items(), 1):
        split, record = name.split or "train", Record(image, Objects(), number, folder.name_of(image.path))
        with folder.findings.caught():
            if name in lr:
                record, pairing = _paired(record, _open(lr[name]), folder)
                pairings[split].append(pairing)
                if pairing.correction is None:
                    continue
            splits[split].append(record)
    for own_pairings in pairings.values():
        _refuse_many_unmatched(own_pairings, folder.root)
    layout = "pairs of hr/ and lr/" if lr else "images without boxes"
    found = [pairing for own_pairings in pairings.values() for pairing in own_pairings]
    return SplitData(folder.root, layout, [], dict(splits), pairings=found) if splits else None


def _open(path: Path) -> Image:
    return with_fills(Image.open(path, all_bands=True))


def _by_side(folder: Folder) -> dict[str, dict[_Name, Path]]:
    """The images under hr/, under lr/, and under neither."""
    files: dict[str, dict[_Name, Path]] = {side: {} for side in (*SIDES, "")}
    for path in folder.images:
        relative = PurePosixPath(folder.name_of(path))
        folders = [part.casefold() for part in relative.parent.parts]
        side = next((part for part in folders if part in SIDES), "")
        split = next((SPLIT_WORDS[part] for part in folders if part in SPLIT_WORDS), None)
        rest = [part for part in folders if part != side and part not in SPLIT_WORDS]
        name = _Name(split, "/".join([*rest, relative.stem.casefold()]) if side else str(relative))
        if files[side].setdefault(name, path) != path:
            raise UserError(
                f"{path} and {files[side][name]} have the same name. Remove or rename one of them."
            )
    return files


def _paired(record: Record, lr: Image, folder: Folder) -> tuple[Record, Pairing]:
    hr, common = align_pair(record.image, lr)
    correction = estimate_correction(hr, lr, common)
    image = replace(hr, correction=correction) if correction else hr
    pairing = Pairing(record.scene, folder.name_of(lr.path), hr.scale, correction)
    return replace(record, image=image, lr=lr, region=common.enlarged(hr.scale)), pairing


def _refuse_many_unmatched(pairings: list[Pairing], root: Path) -> None:
    """A few are open water or cloud, and are left out. Many mean that something is wrong."""
    unmatched = [pairing for pairing in pairings if pairing.correction is None]
    if 2 * len(unmatched) >= len(pairings):
        more = f", nor do {len(unmatched) - 1} more pairs" if len(unmatched) > 1 else ""
        raise UserError(
            f"{root / unmatched[0].hr} and {root / unmatched[0].lr} show no detail in common{more}. "
            "Check their georeferencing, and that they show the same ground without much cloud."
        )
