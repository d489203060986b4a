"""The one error type that users see."""

import importlib.util
from collections.abc import Iterable


class GraeError(ValueError):
    """Bad input or set-up. The message names the file, the place and the cause."""


def require(extra: str, *modules: str) -> None:
    """Stop with the command that installs `extra` unless all of `modules` can be imported."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise GraeError(
                f"this needs {module}, which is not installed. "
                f'In your clone of grae3dmot, run: pip install ".[{extra}]"'
            )


def listing(names: Iterable[object], most: int = 5) -> str:
    """The first few of an iterable's items, for a message."""
    items = [str(name) for name in names]
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
