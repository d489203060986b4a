"""Two trackers that need no weights."""

import numpy as np

from grae3dmot.core.assignment import greedy_matching
from grae3dmot.core.geometry import as_xy
from grae3dmot.core.search import nearest
from grae3dmot.core.state import Frame, Pairs, Tracks, Update
from grae3dmot.tracking.engine import Scored
from grae3dmot.tracking.motion import bulk, position_variance

_CANDIDATES = 8


class _Baseline:
    feature_width = 0
    refines = False

    def score(self, frame: Frame, tracks: Tracks) -> Scored:
        boxes = frame.detections
        table = nearest(as_xy(tracks.centres), tracks.classes, boxes.xy, boxes.classes, _CANDIDATES)
        track, column = np.nonzero(table >= 0)
        pairs = Pairs(track, table[track, column])
        offset = frame.centres[pairs.detections] - tracks.centres[track]
        features = np.zeros((len(boxes), 0), np.float32)
        return Scored(pairs, self.affinity(frame, tracks, pairs, offset), features)

    def affinity(
        self, frame: Frame, tracks: Tracks, pairs: Pairs, offset: np.ndarray
    ) -> np.ndarray:
        raise NotImplementedError

    def refine(self, frame: Frame, tracks: Tracks, update: Update, scored: Scored) -> np.ndarray:
        return tracks.sizes


class Greedy(_Baseline):
    """Best detection first, each takes the nearest free track of its class within a gate."""

    def affinity(
        self, frame: Frame, tracks: Tracks, pairs: Pairs, offset: np.ndarray
    ) -> np.ndarray:
        gate = 1.0 + (1.0 + 3.0 * bulk(tracks.sizes)) * np.minimum(tracks.unseen_s * 2, 1)
        near = np.flatnonzero(abs(offset) < gate[pairs.tracks])
        order = near[np.lexsort((abs(offset[near]), pairs.detections[near]))]
        affinity = np.zeros(len(pairs))
        affinity[greedy_matching(pairs.tracks, pairs.detections, order)] = 1
        return affinity


class Kalman(_Baseline):
    """Optimal assignment on the log likelihood ratio of the same object against a new one."""

    _LOG_NEW_DENSITY = -6.0

    def affinity(
        self, frame: Frame, tracks: Tracks, pairs: Pairs, offset: np.ndarray
    ) -> np.ndarray:
        noise = position_variance(tracks.sizes)
        spread = tracks.covariance[:, 0] + noise
        # Vehicles move along their heading far more than across it.
        along = spread[pairs.tracks]
        across = (noise + (spread - noise) * (1 - 0.85 * bulk(tracks.sizes)))[pairs.tracks]
        offset = offset * np.exp(-1j * tracks.geometry[pairs.tracks, 6])
        log_density = (
            -(offset.real**2 / along + offset.imag**2 / across + np.log(along * across)) / 2
        )
        support = np.log(tracks.scores[pairs.tracks] + 1e-6) / 2
        return (log_density + support - self._LOG_NEW_DENSITY) / 10


SCORERS = {"greedy": Greedy, "kalman": Kalman}
