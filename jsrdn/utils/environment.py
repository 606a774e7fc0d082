"""What this process has to work with, found out without importing torch."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from jsrdn.errors import UserError

# What OpenCV and rasterio link against, by Debian's names. Bare server images lack them.
SYSTEM_PACKAGES = dict.fromkeys(("libGL", "libglib", "libgthread"), "libgl1 libglib2.0-0") | {
    "libexpat": "libexpat1"
}


def thread_count() -> int:
    """OMP_NUM_THREADS, which torchrun and schedulers set, or else the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return int(wanted) if wanted.isdecimal() and int(wanted) else cores


def may_have_gpu() -> bool:
    """Whether the `train` extra and a GPU driver are there, which makes it worth seconds to ask torch."""
    with suppress(OSError):
        if not Path("/dev/kfd").exists():  # AMD's
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        return bool(find_spec("torch") and find_spec("mmdet"))
    return False


def is_distributed() -> bool:
    """Whether torchrun has started this process as one of several."""
    return "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


@contextmanager
def needs_train_extra(who: str) -> Iterator[None]:
    """Turns an import that fails in the block into a `UserError` that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"{who} needs the train extra, and {error.name} is not installed. "
            'In the project folder, run: pip install ".[train]"'
        ) from error
    except ImportError as error:
        for library, packages in SYSTEM_PACKAGES.items():
            if library in str(error):
                raise UserError(
                    f"The system library {library} is missing. On Debian, run: apt-get install {packages}"
                ) from error
        raise
