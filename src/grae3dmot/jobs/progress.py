"""A progress bar for work that turns out to be slow."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
_hidden = ContextVar("hidden", default=False)


def progress(
    items: Iterable[T], what: str, unit: str = " scenes", total: int | None = None
) -> Iterator[T]:
    """Yield the items, with a bar once the work has taken a moment, if we log to standard error."""
    delay_s, interval_s = (2, 1) if sys.stderr.isatty() else (20, 20)
    start, rest = time.monotonic(), iter(items)
    for done, item in enumerate(rest, 1):
        yield item
        if time.monotonic() - start > delay_s and not _hidden.get() and _on_stderr():
            from tqdm import tqdm  # a short run starts faster without it

            total = len(items) if isinstance(items, Sized) else total
            with _messages_above_the_bar():
                yield from tqdm(
                    rest, what, total, leave=False, mininterval=interval_s, unit=unit, initial=done
                )
            return


@contextmanager
def no_bars() -> Iterator[None]:
    """Hide the bars of a part of some work that has a bar of its own."""
    before = _hidden.set(True)
    try:
        yield
    finally:
        _hidden.reset(before)


def _on_stderr() -> list[logging.StreamHandler]:
    handlers = logging.getLogger("grae3dmot").handlers
    return [h for h in handlers if isinstance(h, logging.StreamHandler) and h.stream is sys.stderr]


@contextmanager
def _messages_above_the_bar() -> Iterator[None]:
    from tqdm.contrib import DummyTqdmFile

    with ExitStack() as undo:
        for handler in _on_stderr():
            undo.callback(handler.setStream, handler.setStream(DummyTqdmFile(sys.stderr)))
        yield
