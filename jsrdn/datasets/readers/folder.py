"""Finding a data set's files, whichever system saved them."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from pathlib import Path

from jsrdn.datasets.findings import Findings
from jsrdn.errors import in_words
from jsrdn.raster.image import IMAGE_SUFFIXES

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SYSTEM_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN")


def _key(path: Path | str) -> str:
    """Equal for paths that Windows or macOS take for the same file."""
    return posixpath.normpath(unicodedata.normalize("NFC", str(path).replace("\\", "/")).casefold())


class Folder:
    """The files under `root`, sorted, without the hidden ones that file managers and archivers leave."""

    def __init__(self, root: Path, findings: Findings | None = None) -> None:
        self.root, self.findings = root, findings or Findings()
        self.files: list[Path] = []
        for parent, folders, names in os.walk(root, onerror=self._unreadable, followlinks=True):
            here = Path(parent)
            folders[:] = sorted(
                name
                for name in folders
                if not name.startswith((".", "__MACOSX"))
                and not here.resolve().is_relative_to((here / name).resolve())  # a link to an ancestor
            )
            self.files += [here / name for name in sorted(names) if not name.startswith(".")]
        self._by_key: dict[str, list[Path]] = defaultdict(list)
        for path in self.files:
            self._by_key[_key(path)].append(path)

    def _unreadable(self, error: OSError) -> None:
        """os.walk would pass over the folder, and its labels with it."""
        if Path(error.filename).name not in SYSTEM_FOLDERS:
            self.findings.fault(in_words(error))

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
