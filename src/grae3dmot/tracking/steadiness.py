"""How steadily a track's detections follow one another. Nothing here acts on the tracks."""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.tracking.scalars import clip, wrap
from grae3dmot.tracking.state import Row

STEADINESS = np.dtype([("yaw", float), ("seen_s", float), ("yaw_rate", float)], align=True)
HABITS = np.dtype([("weight", float)], align=True)


@step
def note_steadiness(
    tracks: np.ndarray, earlier: np.ndarray, habits: Row, stream: Row
) -> np.ndarray:
    """A row for each track, from those of the last frame's tracks."""
    rows = np.zeros(len(tracks), STEADINESS)
    for row, track in enumerate(tracks):
        if 0 <= track.earlier_row < len(earlier):
            rows[row] = earlier[track.earlier_row]
        own = rows[row]
        if track.detection >= 0:
            gap_s = track.age_s - own.seen_s
            if gap_s > 0:
                rate = clip(wrap(track.last.yaw - own.yaw, np.pi) / gap_s, -1.0, 1.0)
                own.yaw_rate -= math.expm1(-gap_s) * (rate - own.yaw_rate)
            own.yaw, own.seen_s = track.last.yaw, track.age_s
    return rows
