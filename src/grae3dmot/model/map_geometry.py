"""The paper's inputs, in map coordinates."""

import numpy as np

from grae3dmot.core.geometry import as_xy, quaternion_from_yaw
from grae3dmot.core.state import Frame, Pairs, Tracks
from grae3dmot.model.object_geometry import one_hot

NODE_WIDTH = 11  # plus the classes
EDGE_WIDTH = 11  # plus the classes
PAIR_WIDTH = 12
_SCORE = 10


def nodes(frame: Frame, class_count: int) -> np.ndarray:
    """g_i: (N, 11 + K) centre, quaternion, size, score and class."""
    boxes = frame.detections
    return np.hstack([_rows(boxes.geometry, boxes.scores), one_hot(frame.kinds, class_count)])


def edges(frame: Frame, table: np.ndarray, class_count: int) -> np.ndarray:
    """g_j − g_i, with j's own score: (N, K, 11 + K)."""
    geometry = nodes(frame, class_count)
    difference = geometry[table] - geometry[:, None]
    difference[..., _SCORE] = geometry[table, _SCORE]
    return difference


def pairs(frame: Frame, tracks: Tracks, candidates: Pairs) -> np.ndarray:
    """Detection minus track, and the track's last-seen time minus now: (E, 12)."""
    detected = _rows(frame.detections.geometry, frame.detections.scores)
    tracked = _rows(tracks.geometry, tracks.scores)
    tracked[:, :2] = as_xy(tracks.centres)
    out = np.empty((len(candidates), PAIR_WIDTH), np.float32)
    for start in range(0, len(out), 100_000):  # the differences are taken in double precision
        part = candidates[start : start + 100_000]
        out[start : start + 100_000, :11] = detected[part.detections] - tracked[part.tracks]
    out[:, 11] = -tracks.unseen_s[candidates.tracks]
    return out


def _rows(geometry: np.ndarray, scores: np.ndarray) -> np.ndarray:
    quaternions = quaternion_from_yaw(geometry[:, 6])
    return np.column_stack([geometry[:, :3], quaternions, geometry[:, 3:6], scores])
