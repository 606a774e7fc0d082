"""Finding a data set's files, whichever system saved them."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.readers.kinds import label_kind
from jsrdn.datasets.records import SPLITS, Record
from jsrdn.errors import UserError, format_error
from jsrdn.raster.formats import IMAGE_SUFFIXES
from jsrdn.utils.files import list_files

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# What COCO, CVAT and Pascal VOC call a split's folder or list.
SPLIT_NAMES = SPLIT_WORDS | {"trainval": "train", "default": "train"}
SPLIT_FOLDER = re.compile(r"obj_(\w+)_data|([a-z]+)(?:\d{4})?")
IMAGE_FOLDERS = {"images", "jpegimages"}
OUTPUT_FOLDERS = {"runs", "work_dirs"}  # of Ultralytics and of JSRDN, whose predictions are no labels


def _key(path: Path | str) -> str:
    """Equal for paths that Windows or macOS take for the same file."""
    return posixpath.normpath(unicodedata.normalize("NFC", str(path).replace("\\", "/")).casefold())


def _named_split(folders: list[str]) -> str | None:
    words = (match[1] or match[2] for match in map(SPLIT_FOLDER.fullmatch, reversed(folders)) if match)
    return next(filter(None, map(SPLIT_NAMES.get, words)), None)


def mentioned_split(folders: list[str]) -> str | None:
    return next(filter(None, map(SPLIT_WORDS.get, reversed(re.findall("[a-z]+", " ".join(folders))))), None)


class Folder:
    """The files under `root`."""

    def __init__(self, root: Path, findings: Findings | None = None) -> None:
        self.root, self.findings = root, findings or Findings()
        self.files = list_files(root, lambda error: self.findings.fault(format_error(error)))
        self._by_key: dict[str, list[Path]] = defaultdict(list)
        for path in self.files:
            self._by_key[_key(path)].append(path)

    @property
    def images(self) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in IMAGE_SUFFIXES]

    @cached_property
    def label_files(self) -> dict[Path, str]:
        """Every file that looks like labels, with its kind."""
        inputs = (path for path in self.files if OUTPUT_FOLDERS.isdisjoint(self._folders_of(path)))
        kinds = self.findings.each(lambda path: (path, label_kind(path)), inputs)
        return {path: kind for path, kind in kinds if kind}

    @cached_property
    def _images_by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in self.images:
            for name in (path.stem, path.name):
                found[_key(name)].append(path)
        return found

    def images_named(self, name: str, near: Path) -> list[Path]:
        """The images with that name or stem whose folder is most like `near`'s, and of no other split."""
        if not (named := self._images_by_name.get(_key(name))):
            return []
        theirs, split = self._folders_of(near), self.split_of(near)

        def likeness(path: Path) -> tuple[bool, int, bool]:
            own = self._folders_of(path)
            return own == theirs, len(set(own) & set(theirs)), not IMAGE_FOLDERS.isdisjoint(own)

        found = {path: likeness(path) for path in named if not split or self.split_of(path) in (None, split)}
        best = max(found.values(), default=None)
        return [path for path in found if found[path] == best]

    def split_of(self, path: Path) -> str | None:
        """The split that the innermost such folder is named after."""
        parts = self._folders_of(path)
        return _named_split(parts) or (mentioned_split(parts) if self._names_mention_splits else None)

    @cached_property
    def _names_mention_splits(self) -> bool:
        """As `train_images` beside `val_images` do. One `parking-test-2024` around everything does not."""
        places = {path.parent: path for path in self.images}.values()
        return len({mentioned_split(self._folders_of(path)) for path in places} - {None}) > 1

    def _folders_of(self, path: Path) -> list[str]:
        return self.name_of(path).casefold().split("/")[:-1]

    def name_of(self, path: Path) -> str:
        """A name for `path` that is the same wherever the folder lies."""
        return unicodedata.normalize("NFC", Path(os.path.relpath(path, self.root)).as_posix())

    def find(self, *candidates: Path) -> Path | None:
        """The first of the files that exists, allowing for case, backslashes and Unicode form."""
        for candidate in candidates:
            if os.path.isfile(candidate):  # noqa: PTH113 (pathlib raises on a name that is too long)
                return candidate
            if len(matches := self._by_key.get(_key(candidate), [])) == 1:
                return matches[0]
        return None


def by_split(records: list[tuple[str | None, Record]]) -> dict[str, list[Record]]:
    """If no record has a split, all are train."""
    if any(split for split, _ in records) and (loose := [record for split, record in records if not split]):
        raise UserError(
            f"{loose[0].image.path} lies beside the splits' folders. Move it into train, val or test."
        )
    splits = {name: [record for split, record in records if (split or "train") == name] for name in SPLITS}
    return {name: part for name, part in splits.items() if part}
