"""An online 3D multi-object tracker: detector boxes in, tracks out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from grae3dmot.core.errors import GraeError

if TYPE_CHECKING:
    from grae3dmot.tracking.tracker import TrackedBoxes, Tracker

__all__ = ["GraeError", "TrackedBoxes", "Tracker"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `grae --help` needn't wait for scipy.
    if name in __all__:
        return getattr(import_module("grae3dmot.tracking.tracker"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
