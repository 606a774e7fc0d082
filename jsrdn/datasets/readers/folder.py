"""Finding a data set's files, whichever system saved them."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from pathlib import Path

from jsrdn.datasets.checks.findings import Findings
from jsrdn.errors import format_error
from jsrdn.raster.image import IMAGE_SUFFIXES
from jsrdn.utils.files import list_files

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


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
