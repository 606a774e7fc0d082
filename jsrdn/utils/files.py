"""Listing folders, and writing so that no reader sees half a file and no other run is overwritten."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from jsrdn.errors import UserError

LOCK = ".lock"
DRAFT_PREFIX = ".partial-"
LOCK_SECONDS = 6  # the loader processes of a killed run hold its lock for up to five
SYSTEM_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN")


def list_files(root: Path, on_error: Callable[[OSError], None] | None = None) -> list[Path]:
    """All under `root`, sorted, without the hidden ones that file managers and archivers leave."""

    def unreadable(error: OSError) -> None:
        if Path(error.filename).name not in SYSTEM_FOLDERS:
            if on_error is None:
                raise error
            on_error(error)

    files: list[Path] = []
    for parent, folders, names in os.walk(root, onerror=unreadable, followlinks=True):
        here = Path(parent)
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX"))
            and not here.resolve().is_relative_to((here / name).resolve())  # a link to an ancestor
        )
        files += [here / name for name in sorted(names) if not name.startswith(".")]
    return files


def path_ends(path: Path) -> list[str]:
    """Longest first: a/b/c, b/c and c."""
    return ["/".join(path.parts[start:]) for start in range(len(path.parts))]


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        sync_and_rename({partial: path})
    except OSError as error:
        if error.errno and not error.filename:  # as from a full disk
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def sync_and_rename(targets: Mapping[Path, Path], removing: Iterable[Path] = ()) -> None:
    """Once all the finished files are on the disk, deletes those to remove, and renames each."""
    for finished in targets:
        with finished.open("rb+") as file:
            os.fsync(file.fileno())
    for path in removing:
        path.unlink(missing_ok=True)
    for finished, target in targets.items():
        finished.replace(target)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder for unfinished files, which is locked for as long as this process lives."""
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=parent) as name, FileLock(Path(name, LOCK)):
        yield Path(name)


def remove_abandoned_drafts(parent: Path) -> None:
    """Those of processes that were killed."""
    for lock in list(parent.glob(f"{DRAFT_PREFIX}*/{LOCK}")):
        with suppress(Timeout, OSError):
            FileLock(lock).acquire(timeout=0).lock.release()
            shutil.rmtree(lock.parent)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: Any) -> str:
    """A short one, of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def read_json(path: Path) -> Any:
    """For files that we wrote."""
    return json.loads(path.read_bytes())


def write_json(path: Path, content: Any, indent: int | None = None) -> None:
    with atomic_write(path) as partial:
        partial.write_text(json.dumps(content, indent=indent, allow_nan=False) + "\n", encoding="utf-8")


def numbered_folder(first: Path, latest: bool = False) -> Path:
    """The next unused folder of `name`, `name-2`, `name-3`…, or with `latest` the last one in use."""
    previous, folder, number = first, first, 1
    while folder.exists():
        number += 1
        previous, folder = folder, first.with_name(f"{first.name}-{number}")
    return previous if latest else folder


@contextmanager
def new_folder(first: Path) -> Iterator[Path]:
    """Makes the next numbered folder, which no run beside this one gets. It goes if it stays empty."""
    while True:
        folder = numbered_folder(first)
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            if not folder.is_dir():
                raise
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system releases the lock however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK).acquire(timeout=LOCK_SECONDS)
    except Timeout as error:
        raise UserError(
            f"Another run is using {folder}. Wait for it, or choose another --work-dir."
        ) from error
    with held:
        yield
