"""What the tracker knows at one moment. Several streams of frames can advance side by side."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from grae3dmot.core.boxes import Boxes, Columns
from grae3dmot.core.geometry import as_complex, yaw_of


@dataclass
class Frame:
    """One time step of each stream."""

    detections: Boxes  # after NMS; `frames` holds each one's stream
    kinds: np.ndarray  # (N,) the network's index of each one's class; -1 if it doesn't know it
    steps_s: np.ndarray  # (streams,) time since the last frame
    ego: np.ndarray  # (streams, 3) x, y, yaw; NaN where unknown
    neighbours: np.ndarray | None = None  # (N, K) nearest first, from the graph cache

    @cached_property
    def centres(self) -> np.ndarray:
        return as_complex(self.detections.geometry)

    @cached_property
    def velocities(self) -> np.ndarray:
        return as_complex(self.detections.velocities)


def ego_rows(poses: np.ndarray | None, count: int) -> np.ndarray:
    if poses is None:
        return np.full((count, 3), np.nan)
    return np.column_stack([poses[:, :2, 3], yaw_of(poses)])


# Columns of `Tracks.history`: averages that fade with time, and the best score.
FAST_SCORE, SLOW_SCORE, PRESENCE, SEEN_SCORE, BEST_SCORE = range(5)
OFFSET, TURN, RESIZE, VELOCITY_ERROR = range(5, 9)
MEAN_LOGIT = 9  # still tells tracks apart where a detector's scores crowd near 1
HISTORY_WIDTH = 10


def score_logit(scores: np.ndarray) -> np.ndarray:
    """Bounded, and halved to suit the network's inputs."""
    scores = scores.clip(1e-3, 1 - 1e-4)
    return np.log(scores / (1 - scores)) / 2


@dataclass
class Tracks(Columns):
    """Live tracks. Ground-plane vectors are complex numbers."""

    ids: np.ndarray
    streams: np.ndarray
    classes: np.ndarray
    kinds: np.ndarray
    centres: np.ndarray  # at the present time
    velocities: np.ndarray
    covariance: np.ndarray  # (M, 3) position, cross and velocity terms, equal on both axes
    sizes: np.ndarray  # (M, 3) running mean
    geometry: np.ndarray  # (M, 7) of the last detection
    lag: np.ndarray  # (M, 2) the smoothed z and yaw minus the last detection's
    scores: np.ndarray  # of the last detection
    labels: np.ndarray  # identity of the last detection; only the training loss reads it
    flags: np.ndarray  # of the last detection; passed on, never acted on
    hits: np.ndarray
    misses: np.ndarray  # frames since the last detection
    unseen_s: np.ndarray
    age_s: np.ndarray
    confidence: np.ndarray
    history: np.ndarray  # (M, HISTORY_WIDTH)
    features: np.ndarray  # (M, C) h_j

    @classmethod
    def start(cls, boxes: Boxes, kinds: np.ndarray, ids: np.ndarray, features: np.ndarray) -> Self:
        count = len(boxes)
        history = np.zeros((count, HISTORY_WIDTH))
        history[:, : BEST_SCORE + 1] = boxes.scores[:, None]
        history[:, PRESENCE] = 1
        history[:, MEAN_LOGIT] = score_logit(boxes.scores)
        return cls(
            ids=ids,
            streams=boxes.frames,
            classes=boxes.classes,
            kinds=kinds,
            centres=as_complex(boxes.geometry),
            velocities=np.zeros(count, complex),
            covariance=np.zeros((count, 3)),
            sizes=boxes.geometry[:, 3:6],
            geometry=boxes.geometry,
            lag=np.zeros((count, 2)),
            scores=boxes.scores,
            labels=boxes.ids,
            flags=boxes.flags,
            hits=np.ones(count, np.int64),
            misses=np.zeros(count, np.int64),
            unseen_s=np.zeros(count),
            age_s=np.zeros(count),
            confidence=boxes.scores,
            history=history,
            features=features,
        )


@dataclass
class Pairs(Columns):
    """Candidate (track, detection) pairs, sorted by track."""

    tracks: np.ndarray
    detections: np.ndarray


@dataclass
class Update(Columns):
    """What this frame did to each track."""

    detections: np.ndarray  # the detection that it took or started from; -1 if missed
    affinity: np.ndarray
    innovation: np.ndarray  # detected minus predicted centre
    gains: np.ndarray  # (M, 2) the filter's for position and velocity
    jump: np.ndarray  # (M, 2) detected minus smoothed z and yaw

    @classmethod
    def blank(cls, count: int) -> Self:
        gains, jump = np.zeros((2, count, 2))
        return cls(np.full(count, -1), np.zeros(count), np.zeros(count, complex), gains, jump)
