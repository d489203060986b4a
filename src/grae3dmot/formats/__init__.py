"""One package per format, reading and writing."""

from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from grae3dmot.formats.source import Format


def load_format(name: str) -> "Format":
    """Import a format's package only now, since some need slow or optional libraries."""
    return cast("Format", import_module(f"{__name__}.{name}"))
