"""Writing results so that no reader sees half a file and no earlier run is overwritten."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        put_in_place({partial: path})
    finally:
        partial.unlink(missing_ok=True)


def put_in_place(targets: Mapping[Path, Path]) -> None:
    """Renames each finished file, once all of them are on the disk."""
    for finished in targets:
        with finished.open("rb+") as file:
            os.fsync(file.fileno())
    for finished, target in targets.items():
        finished.replace(target)


def read_json(path: Path) -> Any:
    """For files that we wrote."""
    return json.loads(path.read_bytes())


def write_json(path: Path, content: Any, indent: int | None = None) -> None:
    with written_whole(path) as partial:
        partial.write_text(json.dumps(content, indent=indent, allow_nan=False) + "\n", encoding="utf-8")


def numbered_folder(first: Path, latest: bool = False) -> Path:
    """The next unused folder of `name`, `name-2`, `name-3`…, or with `latest` the last one in use."""
    previous, folder, number = first, first, 1
    while folder.exists():
        number += 1
        previous, folder = folder, first.with_name(f"{first.name}-{number}")
    return previous if latest else folder
