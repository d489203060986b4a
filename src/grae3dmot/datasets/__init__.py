"""One module per format, reading and writing, and the simulator."""

from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from grae3dmot.datasets.source import Format


def load_format(name: str) -> "Format":
    return cast("Format", import_module(f"{__name__}.{name}"))
