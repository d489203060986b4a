"""A user's table, scored as its user gets it: every row counts, whatever its score.

AMOTA and its companions follow, without what the nuScenes devkit adds to their definitions.
"""

from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.benchmarks.interface import Benchmark
from grae3dmot.evaluation.metrics import amota, hota
from grae3dmot.evaluation.metrics.pool import Pool
from grae3dmot.evaluation.report import Comparable, Report, labels_of


def _prepare(scene: Scene, boxes: Boxes) -> Boxes:
    return amota.with_mean_scores(boxes)


def _frame_s(scene: Scene) -> float:
    return float(np.median(np.diff(scene.times_s))) if len(scene) > 1 else 0.0


PLAIN = amota.SweepRules(_prepare, _frame_s, untracked_wait_s=np.nan)


def row_scores(scenes: list[Scene], tracks: list[Boxes]) -> dict[str, float]:
    """`hota`, `idf1`, `mota_all_rows` and `false_rows` in percent, and `switches`.

    This is the quick part of the benchmark. Classes are pooled.
    """
    return _figures(_matches(scenes, tracks).sums().sum((0, 1)))


class TableBenchmark(Benchmark):
    """HOTA, IDF1 and MOTA over every row, and then AMOTA. It suits any labelled 3D boxes."""

    hota_note = "This is the HOTA of grae evaluate, which matches centres within 2 m."
    boxes_in_a_part = amota.BOXES_IN_A_PART

    def count(self, scenes: list[Scene], tracks: list[Boxes]) -> Any:
        """Sum the matches of every row, and collect the scores that set AMOTA's thresholds."""
        return _matches(scenes, tracks).sums().sum(0), amota.true_scores(scenes, tracks, PLAIN)

    def report(self, pool: Pool) -> Report:
        """Give the figures over every row first, with the classes pooled."""
        sums = pool.added(part.counts[0] for part in pool.parts)
        swept = amota.sweep(pool, [part.counts[1] for part in pool.parts], PLAIN)
        overall = _figures(sums.sum(0))
        by_class = dict(zip(pool.class_names, map(_figures, sums), strict=True))
        by_figure = {name: {kind: own[name] for kind, own in by_class.items()} for name in overall}
        return Report(
            overall | swept.summary | {"label_metrics": by_figure | swept.summary["label_metrics"]},
            overall | swept.overall,
            {kind: own | swept.by_class[kind] for kind, own in by_class.items()},
            swept.curves,
        )

    def resampled(self, scenes: list[Scene], tracks: list[Boxes]) -> Comparable:
        """Count each scene over every row, and at every score that it has."""
        return _ResampledTable(scenes, tracks)

    def quick(self, scenes: list[Scene], tracks: list[Boxes]) -> Comparable:
        """Leave out AMOTA."""
        return RowsResampled(scenes, tracks)


class RowsResampled:
    """The figures of `row_scores` alone."""

    def __init__(self, scenes: list[Scene], tracks: list[Boxes]) -> None:
        self.matches = _matches(scenes, tracks)
        self.sums = self.matches.sums().sum(1)

    def figures(self, weights: np.ndarray) -> list[dict[str, float]]:
        """Give the overall figures for each row of (resamples, scenes) repeat counts."""
        return list(map(_figures, weights @ self.sums))

    def errors(self) -> tuple[np.ndarray, dict[tuple[int, int], int]]:
        """Count errors by scene and matched frames by object, over every row."""
        return hota.errors(self.sums), self.matches.matched_frames()


class _ResampledTable(RowsResampled):
    def __init__(self, scenes: list[Scene], tracks: list[Boxes]) -> None:
        super().__init__(scenes, tracks)
        self.swept = amota.ResampledSweep(scenes, tracks, PLAIN)

    def figures(self, weights: np.ndarray) -> list[dict[str, float]]:
        both = zip(super().figures(weights), self.swept.figures(weights), strict=True)
        return [rows | swept for rows, swept in both]


def _matches(scenes: list[Scene], tracks: list[Boxes]) -> hota.RowMatches:
    return hota.RowMatches(list(map(labels_of, scenes)), tracks, len(scenes[0].class_names))


def _figures(sums: np.ndarray) -> dict[str, float]:
    return {name: float(value) for name, value in hota.figures(sums).items()}
