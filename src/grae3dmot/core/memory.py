"""What the C library does with freed memory."""

import ctypes
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def keep_freed_memory(most_mb: int) -> None:
    """glibc hands large arrays back to the system, which must clear each page for the next.

    From now on, this process keeps up to `most_mb` for reuse.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(
            _M_MMAP_THRESHOLD, 32 * 2**20
        )  # the most it allows; smaller blocks come from the heap
        mallopt(_M_TRIM_THRESHOLD, most_mb * 2**20)
