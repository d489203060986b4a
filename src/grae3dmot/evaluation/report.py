"""The result of scoring tracks, whatever the benchmark."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene


@dataclass
class Report:
    """A benchmark's figures for some scenes, overall and by class."""

    summary: dict[str, Any]  # laid out and named as by the official evaluator
    overall: dict[str, float]  # the first one ranks trackers: higher is better
    by_class: dict[str, dict[str, float]]
    curves: list[dict[str, Any]] = field(default_factory=list)  # class, recall or cutoff, figures
    motion: dict[str, Any] = field(default_factory=dict)  # as `motion_scores` gives them
    trust: dict[str, float] = field(default_factory=dict)  # if the detections were given

    @property
    def main_score(self) -> float:
        """The figure that ranks trackers, such as HOTA or AMOTA."""
        return next(iter(self.overall.values()))


class Comparable(Protocol):
    """One file's tracks, scored so that any resample of its scenes is cheap."""

    def figures(self, weights: np.ndarray) -> list[dict[str, float]]:
        """The overall figures for each row of (resamples, scenes) repeat counts."""

    def errors(self) -> tuple[np.ndarray, dict[tuple[int, int], int]]:
        """Errors by scene, and matched frames by (scene, label id).

        Where the main score sweeps a threshold, these are at the best one.
        """


def labels_of(scene: Scene) -> Boxes:
    """Give the scene's labels, and refuse a scene that has none."""
    if scene.labels is None:
        raise GraeError(f"{scene.name} has no labels, so it can be tracked but not scored")
    return scene.labels
