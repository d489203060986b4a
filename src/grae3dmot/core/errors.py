"""The one error type that users see."""

import importlib.util
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class GraeError(ValueError):
    """Bad input or set-up. The message names the file, the place and the cause."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise an interrupt as what it is, although numba wraps one in a kernel in a `SystemError`."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, Exception):
            cause = cause.__cause__ or cause.__context__
        if cause is None:
            raise
        raise cause from None


def require(extra: str, *modules: str) -> None:
    """Stop with the command that installs `extra` unless all of `modules` can be imported."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise GraeError(
                f"this needs {module}, which is not installed. "
                f'In your clone of grae3dmot, run: pip install ".[{extra}]"'
            )


def listing(names: Iterable[object], most: int = 5) -> str:
    """Join the first `most` items for a message, and count the rest."""
    items = [str(name) for name in names]
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
