"""Each benchmark's metrics, and confidence intervals for differences."""

from importlib import import_module

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.report import Report


def score(dataset: str, scenes: list[Scene], tracks: list[Boxes]) -> Report:
    """A user's table is scored with the nuScenes metrics."""
    benchmark = "nuscenes" if dataset == "table" else dataset
    return import_module(f"{__name__}.{benchmark}").score(scenes, tracks)
