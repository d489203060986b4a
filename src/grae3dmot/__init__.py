"""An online 3D multi-object tracker: detector boxes in, tracks out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from grae3dmot.core.errors import GraeError as GraeError

if TYPE_CHECKING:
    from grae3dmot.core.boxes import Boxes as Boxes
    from grae3dmot.core.scene import Scene as Scene
    from grae3dmot.formats.interface import Format as Format
    from grae3dmot.formats.source import Provenance as Provenance
    from grae3dmot.jobs.convert import convert as convert
    from grae3dmot.jobs.drives import FilesFailed as FilesFailed
    from grae3dmot.jobs.evaluate import diagnose as diagnose
    from grae3dmot.jobs.evaluate import evaluate as evaluate
    from grae3dmot.jobs.review import review as review
    from grae3dmot.jobs.ros_tracker import RosTracker as RosTracker
    from grae3dmot.jobs.track import track as track
    from grae3dmot.tracking.associators.interface import Associator as Associator
    from grae3dmot.tracking.associators.interface import candidates as candidates
    from grae3dmot.tracking.engine.state import Frame as Frame
    from grae3dmot.tracking.engine.state import Pairs as Pairs
    from grae3dmot.tracking.lag.tracker import LaggedTracks as LaggedTracks
    from grae3dmot.tracking.lag.tracker import LagTracker as LagTracker
    from grae3dmot.tracking.offline.tracker import OfflineTracker as OfflineTracker
    from grae3dmot.tracking.tracker import TrackedBoxes as TrackedBoxes
    from grae3dmot.tracking.tracker import Tracker as Tracker

# Each is imported on first use, so that `grae --help` needn't wait for numpy and numba.
_HOMES = {
    **dict.fromkeys(["Tracker", "TrackedBoxes"], "tracking.tracker"),
    **dict.fromkeys(["LagTracker", "LaggedTracks"], "tracking.lag.tracker"),
    "OfflineTracker": "tracking.offline.tracker",
    "track": "jobs.track",
    "convert": "jobs.convert",
    **dict.fromkeys(["evaluate", "diagnose"], "jobs.evaluate"),
    "review": "jobs.review",
    "FilesFailed": "jobs.drives",
    **dict.fromkeys(["Associator", "candidates"], "tracking.associators.interface"),
    **dict.fromkeys(["Frame", "Pairs"], "tracking.engine.state"),
    **dict.fromkeys(["Format", "Scene", "Boxes", "Provenance"], "formats.interface"),
}
__all__ = ["GraeError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name == "RosTracker":  # not in `__all__`, since `import *` must work without the ros extra
        from grae3dmot.formats.ros import require_ros

        require_ros()
        from grae3dmot.jobs.ros_tracker import RosTracker

        return RosTracker
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
