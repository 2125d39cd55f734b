"""Keeps the C library from hoarding the memory that indexing frees."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BYTES = 1_000_000


@cache
def release_large_blocks() -> None:
    """For the whole process.

    Each commit runs in new threads, and glibc would keep megabytes for each: over 100 MB after a few hundred edits.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _LARGE_BYTES)
