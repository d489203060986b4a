"""The optimal assignment of detections to tracks."""

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.tracking.engine.state import Row


@step
def assign(
    boxes: np.ndarray,
    tracks: np.ndarray,
    rules: Row,
    track_rows: np.ndarray,
    box_rows: np.ndarray,
    affinity: np.ndarray,
) -> None:
    """Set each matched track's `detection` and `affinity`. Confident detections choose first."""
    gains = np.full(len(affinity), 0.0)
    for high, threshold in ((True, rules.high_affinity), (False, rules.low_affinity)):
        worthwhile = False
        for pair in range(len(affinity)):
            track, box = tracks[track_rows[pair]], boxes[box_rows[pair]]
            allowed = track.detection < 0 and (box.score > rules.high_score) == high
            allowed &= rules.merge_classes or track.class_id == box.class_id
            gains[pair] = affinity[pair] - threshold if allowed else 0.0
            worthwhile |= gains[pair] > 0
        if worthwhile:
            for pair in best_matching(track_rows, box_rows, gains):
                track = tracks[track_rows[pair]]
                track.detection, track.affinity = box_rows[pair], affinity[pair]
