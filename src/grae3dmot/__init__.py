"""An online 3D multi-object tracker: detector boxes in, tracks out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from grae3dmot.core.errors import GraeError

if TYPE_CHECKING:
    from grae3dmot.jobs.ros_tracker import RosTracker as RosTracker
    from grae3dmot.tracking.associators.interface import Associator, candidates
    from grae3dmot.tracking.engine.state import Frame, Pairs
    from grae3dmot.tracking.offline.tracker import OfflineTracker
    from grae3dmot.tracking.tracker import TrackedBoxes, Tracker

__all__ = [
    "Associator",
    "Frame",
    "GraeError",
    "OfflineTracker",
    "Pairs",
    "TrackedBoxes",
    "Tracker",
    "candidates",
]
_HOMES = {"Tracker": "tracker", "TrackedBoxes": "tracker", "OfflineTracker": "offline.tracker"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `grae --help` needn't wait for numba.
    if name in __all__:
        module = _HOMES.get(name, "associators.interface")
        return getattr(import_module(f"grae3dmot.tracking.{module}"), name)
    if name == "RosTracker":  # not in `__all__`, since `import *` must work without the ros extra
        from grae3dmot.jobs.ros_tracker import RosTracker

        return RosTracker
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
