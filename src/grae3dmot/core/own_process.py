"""Settings for a process that is grae's own: a command, a worker or a training."""

import atexit
import ctypes
import gc
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def tune_process() -> None:
    """Keep Python and its libraries from needless work. Call it before they are imported."""
    # OpenBLAS shares even the inverse of a pose among all cores, which then spin for 0.1 s. Our
    # matrices are too small to gain from threads, and torch and onnxruntime have their own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports alone make over 200,000 objects, and hardly any object of ours is cyclic garbage.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)  # else Python searches them all again as it ends
    keep_freed_memory(128)
    if sys.platform == "linux":
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # so that Arrow shares it


def keep_freed_memory(most_mb: int) -> None:
    """glibc hands large arrays back to the system, which must clear each page for the next."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # smaller blocks come from the heap
        mallopt(_M_TRIM_THRESHOLD, most_mb * 2**20)  # which may keep so many free bytes


def keep_pandas_from_arrow() -> None:
    """Let Arrow find no pandas, which it would import only to learn that we use none.

    It looks once, at its first array, and again only if it is asked for a data frame.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, hidden := _NoPandas())
    try:
        pa.array([""]).to_numpy(zero_copy_only=False)
    finally:
        sys.meta_path.remove(hidden)


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)
