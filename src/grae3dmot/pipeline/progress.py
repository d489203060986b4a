"""A progress bar for work that turns out to be slow."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

T = TypeVar("T")


def progress(items: Iterable[T], what: str, unit: str = " scenes") -> Iterator[T]:
    """A bar on standard error, once the work has taken a moment. A log gets it less often."""
    delay_s, interval_s = (2, 1) if sys.stderr.isatty() else (20, 20)
    start, rest = time.monotonic(), iter(items)
    for done, item in enumerate(rest, 1):
        yield item
        if time.monotonic() - start > delay_s:
            from tqdm import tqdm  # a short run starts faster without it

            total = len(items) if isinstance(items, Sized) else None
            yield from tqdm(
                rest, what, total, leave=False, mininterval=interval_s, unit=unit, initial=done
            )
            return
