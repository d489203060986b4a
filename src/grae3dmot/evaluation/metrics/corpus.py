"""All scenes laid end to end, so that each step of a count is one pass over arrays."""

from dataclasses import dataclass, field, replace
from decimal import ROUND_FLOOR, Context
from typing import Self

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.evaluation.metrics import hota
from grae3dmot.evaluation.metrics.groups import end_to_end
from grae3dmot.evaluation.names import object_name, track_name
from grae3dmot.evaluation.report import labels_of

# The thresholds that are tried keep this many rows for each label, whatever the scores' scale.
_ROWS_PER_LABEL = (np.inf, 2, 1.5, 1.25, 1.1, 1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2)
_FURTHEST_SEEN_M = 300


@dataclass
class Corpus:
    """Frames and ids run on through the scenes. A box's `sources` holds its id in its scene."""

    scenes: list[Scene]
    labels: Boxes
    rows: Boxes
    detections: Boxes | None  # those of a labelled class
    scene_of: np.ndarray  # by frame, like the next two
    times_s: np.ndarray  # since the scene's first frame
    ego: np.ndarray  # complex; NaN where it is not known
    min_scores: dict[str, float] = field(default_factory=dict)  # by class, if rows were left out
    counted_detections: Boxes = field(default_factory=Boxes.of)  # in the benchmark, of any class

    @classmethod
    def of(cls, scenes: list[Scene], tracks: list[Boxes], detected: bool) -> Self:
        """Join labelled scenes and their tracks and, if `detected`, their detections."""

        def joined(boxes: list[Boxes]) -> Boxes:
            return end_to_end(scenes, [own.with_(sources=own.ids) for own in boxes])

        labels = joined(list(map(labels_of, scenes)))
        # Without a pose the boxes are in the sensor's frame, unless they lie too far out for that.
        is_near = np.sum(abs(as_complex(labels.xy)) < _FURTHEST_SEEN_M) > 0.99 * len(labels)
        ego = [
            np.full(len(scene), 0j if is_near else np.nan)
            if scene.poses is None
            else as_complex(scene.poses[:, :2, 3])
            for scene in scenes
        ]
        detections = (scene.detections for scene in scenes)
        known = [own[(own.frames >= 0) & (own.classes >= 0)] for own in detections]
        return cls(
            scenes,
            labels,
            joined(tracks),
            joined(known) if detected else None,
            np.repeat(np.arange(len(scenes)), list(map(len, scenes))),
            np.concatenate([scene.times_s for scene in scenes]),
            np.concatenate(ego),
        )

    @property
    def class_names(self) -> list[str]:
        """The classes, which all scenes share."""
        return self.scenes[0].class_names

    @property
    def has_poses(self) -> bool:
        """Whether any scene knows where the ego is."""
        return any(scene.poses is not None for scene in self.scenes)

    def on_own_frames(self, boxes: list[Boxes]) -> Boxes:
        """Lay each scene's boxes end to end. A box whose frame is -1 stays without one."""
        joined = end_to_end(self.scenes, boxes)
        joined.frames[np.concatenate([own.frames < 0 for own in boxes])] = -1
        return joined

    def object_name(self, label: int) -> str:
        """Give the id that the labels' file has for the label at this index."""
        scene = self.scenes[self.scene_of[self.labels.frames[label]]]
        return object_name(scene, int(self.labels.sources[label]))

    def track_name(self, row: int) -> str:
        """Give the id that the tracks' file has for the row at this index."""
        scene = self.scenes[self.scene_of[self.rows.frames[row]]]
        return track_name(scene, int(self.rows.sources[row]))

    def hota(self, rows: Boxes) -> tuple[float, np.ndarray]:
        """Score these rows in percent, with the classes pooled and for each class."""
        sums = hota.RowMatches([self.labels], [rows], len(self.class_names)).hota_sums()[0]
        pooled, by_class = (100 * hota.hota_by_alpha(s).mean(-1) for s in (sums.sum(0), sums))
        return float(pooled), by_class

    def above(self, min_scores: np.ndarray) -> Self:
        """Keep the rows that reach their class's threshold."""
        rows = self.rows[self.rows.scores >= min_scores[self.rows.classes]]
        named = zip(self.class_names, min_scores.tolist(), strict=True)
        return replace(self, rows=rows, min_scores={n: low for n, low in named if np.isfinite(low)})

    def best_thresholds(self) -> np.ndarray:
        """For each class, the score threshold with its best HOTA. One without labels keeps none."""
        count, short = len(self.class_names), Context(4, ROUND_FLOOR)
        tried = np.full((len(_ROWS_PER_LABEL), count), np.inf)
        for kind, labelled in enumerate(np.bincount(self.labels.classes, minlength=count)):
            falling = np.sort(self.rows.scores[self.rows.classes == kind])[::-1]
            if labelled and len(falling):
                kept = np.ceil(np.multiply(_ROWS_PER_LABEL, labelled)).clip(1, len(falling))
                scores = falling[kept.astype(int) - 1].tolist()
                tried[:, kind] = [float(short.create_decimal(repr(score))) for score in scores]
        reached = [self.hota(self.above(thresholds).rows)[1] for thresholds in tried]
        return tried[np.nan_to_num(reached).argmax(0), np.arange(count)]
