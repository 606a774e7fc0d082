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
SPLIT_FOLDER = re.compile(
    rf"(?:obj_)?({'|'.join(SPLIT_WORDS)})(?:\d{{4}}|_data)?"
)  # also as COCO and CVAT spell it


def _key(path: Path | str) -> str:
    """Equal for paths that Windows or macOS take for the same file."""
    return posixpath.normpath(unicodedata.normalize("NFC", str(path).replace("\\", "/")).casefold())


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
        kinds = self.findings.each(lambda path: (path, label_kind(path)), self.files)
        return {path: kind for path, kind in kinds if kind}

    @cached_property
    def _images_by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in self.images:
            for name in (path.stem, path.name):
                found[_key(name)].append(path)
        return found

    def images_named(self, name: str, near: Path) -> list[Path]:
        """The images with that name or stem whose folder is most like that of `near`."""
        theirs = self.name_of(near).casefold().split("/")[:-1]

        def likeness(path: Path) -> tuple[bool, int, bool]:
            own = self.name_of(path).casefold().split("/")[:-1]
            return own == theirs, len(set(own) & set(theirs)), any("image" in part for part in own)

        found = {path: likeness(path) for path in self._images_by_name.get(_key(name), [])}
        best = max(found.values(), default=None)
        return [path for path in found if found[path] == best]

    def split_of(self, path: Path) -> str | None:
        """The split that one of its folders is named after."""
        matches = (SPLIT_FOLDER.fullmatch(part) for part in self.name_of(path).casefold().split("/")[:-1])
        return next((SPLIT_WORDS[match[1]] for match in matches if match), None)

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
