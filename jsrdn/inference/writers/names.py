"""The scenes of one call, and a name for each one's results."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from jsrdn.inference.writers.image import sr_tags
from jsrdn.inference.writers.preview import preview_stamp
from jsrdn.raster.formats import IMAGE_SUFFIXES, why_skipped
from jsrdn.utils.files import list_files

SR_ENDING, PREVIEW_ENDING = "_sr", "_preview.jpg"


def scenes_in(
    folder: Path, on_skip: Callable[[Path, str], None], on_error: Callable[[OSError], None]
) -> list[Path]:
    """The images in a folder and its subfolders, but for our own results. `on_skip` gets other rasters."""
    files = list_files(folder, on_error)
    for path in files:
        if reason := why_skipped(path):
            on_skip(path, reason)
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    enlarged = [path for path in images if path.stem.endswith(SR_ENDING) and sr_tags(path)]
    ours = {
        *enlarged,
        *(path.with_name(path.stem.removesuffix(SR_ENDING) + PREVIEW_ENDING) for path in enlarged),
    }
    return [
        path
        for path in images
        if not (path in ours or (path.name.endswith(PREVIEW_ENDING) and preview_stamp(path)))
    ]


def result_names(paths: Sequence[Path]) -> dict[Path, str]:
    """A file's stem, with as much of its folder and extension as sets it apart. Repeats are dropped."""
    unique = {os.path.realpath(path): path for path in reversed(paths)}
    names = {path: path.stem for path in paths if unique[os.path.realpath(path)] is path}
    for group in _clashes(names):
        folders = [Path(os.path.abspath(path)).parent for path in group]  # noqa: PTH100 (links keep their names)
        common = Path(os.path.commonpath(folders))
        for path, folder in zip(group, folders, strict=True):
            names[path] = "_".join([*folder.relative_to(common).parts, path.stem])
    for group in _clashes(names):
        names |= {path: f"{names[path]}_{path.suffix[1:]}" for path in group}
    while groups := _clashes(names):
        for group in groups:
            names |= {path: f"{names[path]}_{number}" for number, path in enumerate(group[1:], 2)}
    return names


def _key(name: str) -> str:
    """Equal for names that Windows or macOS take for the same file."""
    return unicodedata.normalize("NFC", name).casefold()


def _clashes(names: dict[Path, str]) -> list[list[Path]]:
    groups = defaultdict(list)
    for path, name in names.items():
        groups[_key(name)].append(path)
    return [group for group in groups.values() if len(group) > 1]
