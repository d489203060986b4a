"""The log messages of many tasks: carried back from the workers, and not said over and over."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)
_OURS = logging.getLogger("grae3dmot")
# Give this as a message's `extra` if each of its kind matters, however many there are.
EVERY_TIME = {"every_time": True}
_MOST_OF_A_KIND = 3


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[logging.LogRecord] = []
        self._thread = threading.get_ident()  # a Dask worker may run a task in each of several

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.records.append(record)


@contextmanager
def collected() -> Iterator[list[logging.LogRecord]]:
    """Yield a list that gathers what this thread logs during the block."""
    _OURS.setLevel(logging.INFO)
    _OURS.addHandler(collector := _Collector())
    try:
        yield collector.records
    finally:
        _OURS.removeHandler(collector)


@contextmanager
def silenced(logger: logging.Logger) -> Iterator[None]:
    """Drop what one module's logger says during the block."""

    def never(_: logging.LogRecord) -> bool:
        return False

    logger.addFilter(never)
    try:
        yield
    finally:
        logger.removeFilter(never)


@contextmanager
def said_once() -> Iterator[None]:
    """Repeat no message, and show only a few of those that differ in their details."""
    kinds: dict[object, dict[str, logging.LogRecord]] = defaultdict(dict)

    def is_new(record: logging.LogRecord) -> bool:
        if hasattr(record, "every_time"):
            return True
        said = kinds[record.msg]
        is_first = said.setdefault(record.getMessage(), record) is record
        return is_first and len(said) <= _MOST_OF_A_KIND

    for handler in (handlers := list(_OURS.handlers)):
        handler.addFilter(is_new)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(is_new)
    for said in kinds.values():
        if rest := list(said)[_MOST_OF_A_KIND:]:
            log.warning("%s%s", rest[0], f" (and {len(rest) - 1} more like it)" if rest[1:] else "")
