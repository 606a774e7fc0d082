"""Splits that are lists of images, such as Pascal VOC's ImageSets/Main/val.txt or Darknet's val.txt."""

from pathlib import Path, PureWindowsPath

from jsrdn.datasets.readers.folder import SPLIT_NAMES, Folder
from jsrdn.errors import UserError
from jsrdn.utils.label_files import read_text

BOTH = "trainval"  # it repeats the images of val


def listed_splits(folder: Folder) -> dict[Path, str]:
    """The split of each image that a list names."""
    lists = [path for path in folder.files if _is_list(folder, path)]
    # VOC has other lists for its other tasks.
    lists = [path for path in lists if path.parent.name.lower() == "main"] or lists
    splits: dict[Path, str] = {}
    for path in sorted(lists, key=lambda path: path.stem.lower() == BOTH):
        split = SPLIT_NAMES[path.stem.lower()]
        for line in filter(str.strip, read_text(path).splitlines()):
            entry = PureWindowsPath(line.strip())
            for image in folder.images_named(
                entry.name, path.parent.joinpath(*entry.parts[bool(entry.anchor) :])
            ):
                if splits.setdefault(image, split) != split and path.stem.lower() != BOTH:
                    raise UserError(
                        f"{path} lists {image}, which is also in {splits[image]}. Keep it in one split."
                    )
    return splits


def _is_list(folder: Folder, path: Path) -> bool:
    is_named_so = path.suffix.lower() == ".txt" and path.stem.lower() in SPLIT_NAMES
    return is_named_so and path not in folder.label_files
