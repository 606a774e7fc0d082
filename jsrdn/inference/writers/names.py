"""The scenes of one call, and a name for each one's results."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from jsrdn.inference.writers.image import is_sr_image
from jsrdn.raster.image import IMAGE_SUFFIXES, VRT_SUFFIX
from jsrdn.utils.files import list_files

SR_ENDING, PREVIEW_ENDING = "_sr", "_preview.jpg"
SCENE_SUFFIXES = IMAGE_SUFFIXES | {VRT_SUFFIX}


def scenes_in(folder: Path) -> list[Path]:
    """The images in a folder and its subfolders, but for our own results."""
    images = [path for path in list_files(folder) if path.suffix.lower() in SCENE_SUFFIXES]
    enlarged = [path for path in images if path.stem.endswith(SR_ENDING) and is_sr_image(path)]
    ours = {
        *enlarged,
        *(path.with_name(path.stem.removesuffix(SR_ENDING) + PREVIEW_ENDING) for path in enlarged),
    }
    return [path for path in images if path not in ours]


def result_names(paths: Sequence[Path]) -> dict[Path, str]:
    """A file's stem, with as much of its folder and extension as sets it apart. Repeats are dropped."""
    unique = {path.resolve(): path for path in reversed(paths)}
    names = {path: path.stem for path in paths if unique[path.resolve()] is path}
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
