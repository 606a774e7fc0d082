"""What this process has to work with, found out without importing torch."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from jsrdn.errors import UserError

SYSTEM_PACKAGES = {"libGL": "libgl1", "libglib": "libglib2.0-0", "libgthread": "libglib2.0-0"}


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
        if package := next((p for name, p in SYSTEM_PACKAGES.items() if name in str(error)), None):
            raise UserError(
                f"OpenCV needs the system package {package}. "
                "On Debian or Ubuntu, run: apt-get install libgl1 libglib2.0-0"
            ) from error
        raise
