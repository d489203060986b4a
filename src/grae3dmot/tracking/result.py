"""One frame's tracks, as a caller gets them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from grae3dmot.tracking.engine.report import REPORT, presented


@dataclass(frozen=True)
class FrameTracks:
    """Tracks, a row each: in the ego's frame if the call had a pose, and else in the world's."""

    ids: np.ndarray  # (M,) never reused before `reset`
    boxes: np.ndarray  # (M, 7) x, y, z, length, width, height, yaw
    velocities: np.ndarray  # (M, 2) m/s over the ground
    scores: np.ndarray  # (M,) the present confidence, in [0, 1]
    classes: np.ndarray  # (M,) each track's likeliest, as it was given
    sources: np.ndarray  # (M,) row of this frame's input; -1 for a box that is only predicted

    @property
    def predicted(self) -> np.ndarray:
        """(M,) whether the box is a prediction, for which there was no detection."""
        return self.sources < 0

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class TrackedBoxes(FrameTracks):
    """The online tracker's, with what a planner needs."""

    covariances: np.ndarray  # (M, 4, 4) of x, y, vx, vy
    ages_s: np.ndarray  # (M,) since the track's first detection
    hits: np.ndarray  # (M,) its detections so far
    unseen_s: np.ndarray  # (M,) since its last detection
    yaw_rates: np.ndarray  # (M,) rad/s over the ground, anticlockwise


class Latest(NamedTuple):
    """What the last frame output. It is only ever replaced whole, so any thread may read it."""

    timestamp: float | None = None
    reports: np.ndarray = np.zeros(0, REPORT)
    class_names: np.ndarray = np.zeros(0, object)

    def after(self, elapsed_s: float, pose: np.ndarray) -> TrackedBoxes:
        boxes, classes, scores, velocities, ids, _, sources, *details = presented(
            self.reports, elapsed_s, pose
        )
        names = self.class_names[classes]
        return TrackedBoxes(ids, boxes, velocities, scores, names, sources, *details)
