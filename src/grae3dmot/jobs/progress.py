"""A progress bar for work that turns out to be slow."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
_shown = ContextVar("shown", default=False)  # only the command line shows them


def progress(
    items: Iterable[T], what: str, unit: str = " scenes", total: int | None = None
) -> Iterator[T]:
    """Yield the items, with a bar on standard error once the work has taken a moment."""
    delay_s, interval_s = (2, 1) if sys.stderr.isatty() else (20, 20)
    start, rest = time.monotonic(), iter(items)
    for done, item in enumerate(rest, 1):
        yield item
        if time.monotonic() - start > delay_s and _shown.get():
            from tqdm import tqdm  # a short run starts faster without it

            total = len(items) if isinstance(items, Sized) else total
            with _messages_above_the_bar():
                yield from tqdm(
                    rest, what, total, leave=False, mininterval=interval_s, unit=unit, initial=done
                )
            return


@contextmanager
def bars(shown: bool) -> Iterator[None]:
    """Show or hide the bars of the block's work."""
    before = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(before)


@contextmanager
def _messages_above_the_bar() -> Iterator[None]:
    from tqdm.contrib import DummyTqdmFile

    with ExitStack() as undo:
        for handler in logging.getLogger("grae3dmot").handlers:
            if isinstance(handler, logging.StreamHandler) and handler.stream is sys.stderr:
                undo.callback(handler.setStream, handler.setStream(DummyTqdmFile(sys.stderr)))
        yield
