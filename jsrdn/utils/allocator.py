"""Two ways to spare large tensors their page faults. Each changes the whole process."""

import ctypes
import os
import platform


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, so every step would fault its activations in anew."""
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(m_trim_threshold, 2**31 - 1)
        libc.mallopt(m_mmap_max, 0)


def use_huge_pages() -> None:
    """For tiles, whose many shapes would fragment kept memory. torch reads this at its first tensor."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
