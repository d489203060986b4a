"""A user's table, scored as its user gets it: every row counts, whatever its score.

AMOTA and its companions follow, without what the nuScenes devkit adds to their definitions.
"""

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation import hota, nuscenes
from grae3dmot.evaluation.nuscenes_boxes import with_mean_scores
from grae3dmot.evaluation.report import Report, labels_of

PLAIN = nuscenes.Conventions(
    prepare=lambda scene, boxes: with_mean_scores(boxes),
    frame_s=lambda scene: float(np.median(np.diff(scene.times_s))) if len(scene) > 1 else 0.0,
    untracked_wait_s=np.nan,
)


def row_scores(scenes: list[Scene], tracks: list[Boxes]) -> dict[str, float]:
    """`hota`, `idf1`, `mota_all_rows` and `false_rows` in percent, and `switches`.

    This is the quick part of `score`. Classes are pooled.
    """
    return _figures(_matches(scenes, tracks).sums().sum((0, 1)))


def score(scenes: list[Scene], tracks: list[Boxes]) -> Report:
    sums = _matches(scenes, tracks).sums().sum(0)
    return report_of(scenes[0].class_names, sums, nuscenes.score(scenes, tracks, PLAIN))


def report_of(names: list[str], sums: np.ndarray, swept: Report) -> Report:
    overall = _figures(sums.sum(0))
    by_class = dict(zip(names, map(_figures, sums), strict=True))
    by_figure = {name: {kind: own[name] for kind, own in by_class.items()} for name in overall}
    return Report(
        overall | swept.summary | {"label_metrics": by_figure | swept.summary["label_metrics"]},
        overall | swept.overall,
        {kind: own | swept.by_class[kind] for kind, own in by_class.items()},
        swept.curves,
    )


class RowsResampled:
    """The figures of `row_scores` alone."""

    def __init__(self, scenes: list[Scene], tracks: list[Boxes]) -> None:
        self.matches = _matches(scenes, tracks)
        self.sums = self.matches.sums().sum(1)

    def figures(self, weights: np.ndarray) -> list[dict[str, float]]:
        return list(map(_figures, weights @ self.sums))

    def errors(self) -> tuple[np.ndarray, dict[tuple[int, int], int]]:
        """Over every row."""
        return hota.errors(self.sums), self.matches.matched_frames()


class Resampled(RowsResampled):
    def __init__(self, scenes: list[Scene], tracks: list[Boxes]) -> None:
        super().__init__(scenes, tracks)
        self.swept = nuscenes.Resampled(scenes, tracks, PLAIN)

    def figures(self, weights: np.ndarray) -> list[dict[str, float]]:
        both = zip(super().figures(weights), self.swept.figures(weights), strict=True)
        return [rows | swept for rows, swept in both]


def _matches(scenes: list[Scene], tracks: list[Boxes]) -> hota.RowMatches:
    return hota.RowMatches(list(map(labels_of, scenes)), tracks, len(scenes[0].class_names))


def _figures(sums: np.ndarray) -> dict[str, float]:
    return {name: float(value) for name, value in hota.figures(sums).items()}
