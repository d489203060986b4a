"""A `map` that uses several processes, which never outlive the command."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from grae3dmot.core.errors import GraeError


@dataclass
class Workers:
    count: int
    map: Callable[..., Iterator[Any]]


def _core_count() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def started(count: int | None) -> Iterator[Workers]:
    """Without a `count`, there is one for each core."""
    if (count := count or _core_count()) == 1:
        yield Workers(1, map)
        return
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start_worker)
    try:
        yield Workers(count, pool.map)
    except BrokenExecutor:
        raise GraeError(
            "a worker process died, perhaps for lack of memory; run again with fewer --workers"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
