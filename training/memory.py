"""The allocator of a process that does nothing but train."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # glibc's numbers for these settings


def keep_freed_memory() -> None:
    """Each step frees gigabytes that the next needs again. glibc would hand them back to the system, and on a CPU
    getting them afresh takes a quarter of the step. Call this before importing torch."""
    if platform.libc_ver()[0] == "glibc":
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # PyTorch's switch for huge pages
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, -1)
