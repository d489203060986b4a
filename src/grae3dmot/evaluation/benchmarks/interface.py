"""What scoring, comparing and diagnosing need of a benchmark."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import IGNORED, Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.metrics import hota
from grae3dmot.evaluation.metrics.pool import Pool
from grae3dmot.evaluation.report import Comparable, Report, labels_of
from grae3dmot.formats.source import Source


class Benchmark(ABC):
    """A way to score tracks. It is pickled for workers, so it holds no data.

    Each method gets labelled scenes that share their classes, and each scene's tracks.
    """

    hota_note = "This HOTA matches centres within 2 m."  # opens a diagnosis
    boxes_in_a_part = 0  # a worker gets scenes until they hold more than this
    sweeps_threshold = False  # so that its submissions hold weak rows on purpose
    is_official = False  # its `report` runs the benchmark's own package
    threshold_rule = "Rows count from a score"
    untracked_note = ""  # if set, a diagnosis leaves out classes without tracks, and says this

    @abstractmethod
    def count(self, scenes: list[Scene], tracks: list[Boxes]) -> Any:
        """Count one part of the scenes. The result is that part's `counts` in `report`."""

    @abstractmethod
    def report(self, pool: Pool) -> Report:
        """Merge the counts of all parts into the benchmark's figures."""

    @abstractmethod
    def resampled(self, scenes: list[Scene], tracks: list[Boxes]) -> Comparable:
        """Score the scenes so that a bootstrap can draw from them."""

    def official(self, tracks: Path, scenes: list[Scene], source: Source) -> Report:
        """Run the benchmark's own package on a file."""
        raise GraeError(f"{tracks}: this format has no official package; leave out --official")

    def check_installed(self) -> None:  # noqa: B027
        """Stop before any long work if the scores need a package that is missing."""

    def quick(self, scenes: list[Scene], tracks: list[Boxes]) -> Comparable | None:
        """Give the main figures alone, for a search, if that is much quicker than a report."""
        return None

    def search_figures(self, report: Report, classes: set[str]) -> dict[str, float]:
        """Give the figures whose first a search maximises. `classes` are detected and labelled."""
        return report.overall

    def as_scored(self, scene: Scene, tracks: Boxes) -> tuple[Scene, Boxes]:
        """Give the scene with only the labels that count, and the rows that count.

        A row on an IGNORED label doesn't count, and an IGNORED row counts only on a label.
        """
        labels = labels_of(scene)
        ignored, dropped = labels.flagged(IGNORED), tracks.flagged(IGNORED)
        if ignored.any() or dropped.any():
            label, row = hota.matches(labels, tracks, len(scene.class_names))
            dropped[row] = ignored[label]
        return replace(scene, labels=labels[~ignored]), tracks[~dropped]


def without_class(scene: Scene, name: str, boxes: Boxes) -> Boxes:
    """Drop the boxes of a class, if the scene has it."""
    return boxes[~np.isin(scene.class_names, name)[boxes.classes]]
