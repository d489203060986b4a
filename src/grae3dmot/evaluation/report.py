"""The result of scoring tracks, whatever the benchmark."""

from dataclasses import dataclass, field
from typing import Any

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene


@dataclass
class Report:
    summary: dict[str, Any]  # laid out and named as by the official evaluator
    overall: dict[str, float]  # the first one ranks trackers: higher is better
    by_class: dict[str, dict[str, float]]
    curves: list[dict[str, Any]] = field(default_factory=list)  # class, recall or cutoff, figures

    @property
    def main_score(self) -> float:
        return next(iter(self.overall.values()))


def labels_of(scene: Scene) -> Boxes:
    if scene.labels is None:
        raise GraeError(f"{scene.name} has no labels, so it can be tracked but not scored")
    return scene.labels
