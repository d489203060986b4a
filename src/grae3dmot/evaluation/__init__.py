"""Each benchmark's metrics, and confidence intervals for differences."""

from importlib import import_module
from types import ModuleType

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.report import Comparable, Report


def _benchmark(dataset: str, scenes: list[Scene]) -> ModuleType:
    if not scenes or not scenes[0].class_names:
        raise GraeError("there are no labels to score against")
    return import_module(f"{__name__}.{dataset}")


def score(dataset: str, scenes: list[Scene], tracks: list[Boxes]) -> Report:
    from grae3dmot.evaluation.motion import motion_scores  # scipy is slow to import

    report = _benchmark(dataset, scenes).score(scenes, tracks)
    report.motion = report.summary["motion"] = motion_scores(scenes, tracks)
    return report


def resampled(dataset: str, scenes: list[Scene], tracks: list[Boxes]) -> Comparable:
    return _benchmark(dataset, scenes).Resampled(scenes, tracks)
