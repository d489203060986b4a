"""An online 3D multi-object tracker: detector boxes in, tracks out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from grae3dmot.core.errors import GraeError

if TYPE_CHECKING:
    from grae3dmot.tracking.associators.interface import Associator, candidates
    from grae3dmot.tracking.state import Frame, Pairs
    from grae3dmot.tracking.tracker import TrackedBoxes, Tracker

__all__ = ["Associator", "Frame", "GraeError", "Pairs", "TrackedBoxes", "Tracker", "candidates"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `grae --help` needn't wait for numba.
    if name in __all__:
        module = "tracker" if name.startswith("Track") else "associators.interface"
        return getattr(import_module(f"grae3dmot.tracking.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
