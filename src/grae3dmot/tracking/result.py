"""One frame's tracks, as a caller gets them."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from grae3dmot.core.boxes import sensors_in
from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import unit, wrap
from grae3dmot.tracking.calibration.covariance import fill_covariance
from grae3dmot.tracking.engine.state import CLASS_SLOTS, REPORT


@dataclass(frozen=True)
class FrameTracks:
    """Tracks, a row each: in the ego's frame if the call had a pose, and else in the world's."""

    ids: np.ndarray  # (M,) never reused before `reset`
    boxes: np.ndarray  # (M, 7) x, y, z, length, width, height, yaw
    velocities: np.ndarray  # (M, 2) m/s over the ground
    scores: np.ndarray  # (M,) the present confidence, in [0, 1]
    classes: np.ndarray  # (M,) each track's likeliest, as it was given
    sources: np.ndarray  # (M,) row of this frame's input; -1 for a box that none of them went into
    predicted: np.ndarray = field(kw_only=True)  # (M,) whether no sensor has detected it now
    sensor_bits: np.ndarray = field(kw_only=True)  # (M,) `sensors`, as bits of `sensor_names`
    sensor_names: np.ndarray = field(kw_only=True)  # (S,) every sensor so far, as it was given

    @property
    def sensors(self) -> list[tuple[Any, ...]]:
        """For each track, the names of the sensors that saw it last."""
        return [sensors_in(bits, self.sensor_names.tolist()) for bits in self.sensor_bits.tolist()]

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
    vertical_velocities: np.ndarray  # (M,) m/s upwards
    class_probabilities: np.ndarray  # (M, C) if the object is real; each row sums to 1
    class_names: np.ndarray  # (C,) every class since `reset`, as it was given


class Latest(NamedTuple):
    """What the last frame output. It is only ever replaced whole, so any thread may read it."""

    timestamp: float | None = None
    reports: np.ndarray = np.zeros(0, REPORT)
    class_names: np.ndarray = np.zeros(0, object)
    sensor_names: np.ndarray = np.zeros(0, object)

    def after(self, elapsed_s: float, pose: np.ndarray) -> TrackedBoxes:
        """The tracks `elapsed_s` later: in the frame of a 4×4 `pose`, or else the world's."""
        boxes, classes, scores, velocities, ids, _, sources, bits, predicted, *details = presented(
            self.reports, np.array([elapsed_s]), pose, len(self.class_names)
        )
        columns = [ids, boxes, velocities, scores, self.class_names[classes], sources, predicted]
        columns += bits, self.sensor_names.copy(), *details, self.class_names.copy()
        tracks = object.__new__(TrackedBoxes)  # a frozen class's own constructor is slow
        vars(tracks).update(zip(TrackedBoxes.__dataclass_fields__, columns, strict=True))
        return tracks


@kernel
def presented(
    reports: np.ndarray, elapsed: np.ndarray, pose: np.ndarray, class_count: int
) -> tuple[np.ndarray, ...]:
    """The tracks `elapsed` seconds later, for all or for each, and with a pose in its frame.

    They are the columns of `Boxes` without `frames`, which are predicted, and the details.
    """
    count = len(reports)
    geometry, velocities = np.empty((count, 7)), np.empty((count, 2))
    ids, classes, hits = np.full(count, 0), np.full(count, 0), np.full(count, 0)
    flags, sources, covariances = np.full(count, 0), np.full(count, -1), np.empty((count, 4, 4))
    scores, ages_s, unseen_s = np.empty(count), np.empty(count), np.empty(count)
    yaw_rates, climbs, shares = np.empty(count), np.empty(count), np.zeros((count, class_count))
    bits, predicted = np.full(count, 0), np.full(count, False)
    turn = math.atan2(pose[1, 0], pose[0, 0]) if len(pose) else 0.0
    unturn = unit(-turn)
    for row, report in enumerate(reports):
        elapsed_s = elapsed[min(row, len(elapsed) - 1)]
        ids[row], classes[row], scores[row] = report.id, report.class_id, report.score
        flags[row], hits[row], yaw_rates[row] = report.flags, report.hits, report.yaw_rate
        ages_s[row], unseen_s[row] = report.age_s + elapsed_s, report.unseen_s + elapsed_s
        climbs[row], votes, box = report.climb, 0.0, geometry[row]
        for slot in range(CLASS_SLOTS):
            votes += report.class_votes[slot]
        for slot in range(CLASS_SLOTS):
            shares[row, report.class_ids[slot]] += report.class_votes[slot] / votes
        for column in range(7):
            box[column] = report.box[column]
        if elapsed_s:
            box[0] += report.velocity.real * elapsed_s
            box[1] += report.velocity.imag * elapsed_s
            box[2] += report.climb * elapsed_s
        else:
            sources[row] = report.source
        bits[row], predicted[row] = report.sensor_bits, sources[row] < 0 < unseen_s[row]
        if len(pose):
            _to_ego(box, pose)
        box[6] = wrap(box[6] - turn, 2 * np.pi)
        velocity = report.velocity * unturn
        velocities[row, 0], velocities[row, 1] = velocity.real, velocity.imag
        fill_covariance(covariances[row], report, unseen_s[row], unturn)
    boxes = geometry, classes, scores, velocities, ids, flags, sources, bits, predicted
    return boxes + (covariances, ages_s, hits, unseen_s, yaw_rates, climbs, shares)  # noqa: RUF005


@step
def _to_ego(box: np.ndarray, pose: np.ndarray) -> None:
    """By Cramer's rule, since a pose that was saved with few digits is not quite a rotation."""
    offset = box[0] - pose[0, 3], box[1] - pose[1, 3], box[2] - pose[2, 3]
    for axis in range(3):
        a, b, top, bottom = (axis + 1) % 3, (axis + 2) % 3, 0.0, 0.0
        for row in range(3):
            i, j = (row + 1) % 3, (row + 2) % 3
            minor = pose[i, a] * pose[j, b] - pose[j, a] * pose[i, b]
            top += offset[row] * minor
            bottom += pose[row, axis] * minor
        box[axis] = top / bottom
