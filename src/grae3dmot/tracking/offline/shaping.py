"""A track's boxes from its detections, by the weights that a network gives each row.

Two paths are smoothed: the centre on the ground, and the attitude, which is z + i yaw.
"""

from dataclasses import dataclass

import numpy as np

from grae3dmot.core.boxes import Columns
from grae3dmot.core.spatial.geometry import wrap
from grae3dmot.tracking.engine.state import LENGTH, WIDTH
from grae3dmot.tracking.offline.lives import Rows, Tracks
from grae3dmot.tracking.offline.recording import Recording, unit
from grae3dmot.tracking.offline.runs import Runs
from grae3dmot.tracking.offline.sightings import Sightings
from grae3dmot.tracking.offline.smoother import (
    ACCELERATION,
    POSITION,
    VELOCITY,
    Wishes,
    derivative,
    differences,
    smoothed,
)

# Each path is asked to be at the detection, to stand still, to keep its velocity, and to follow a
# hint: the centre takes the passes' velocity, and the yaw the direction of travel.
CENTRE_ORDERS = np.array([POSITION, VELOCITY, ACCELERATION, VELOCITY])
ATTITUDE_ORDERS = np.array([POSITION, VELOCITY, ACCELERATION, POSITION])
# The network's outputs: logarithms of weights, except for the gains.
CENTRE_WEIGHTS, ATTITUDE_WEIGHTS, GAINS = slice(0, 8), slice(8, 16), slice(16, 20)
SIZE_WEIGHTS = slice(20, 23)
FIRST_OUTPUTS = [  # before training
    *(0, 0, -3, -2, -1, -1, -4, -4),
    *(0, 0, -1, -1, -2, -2, -8, -4),
    *(0.3, 0.3, 0.2, 0.2),
    *(0, 0, 0),
]
LOG_LIMIT = 8.0
CORRECTED = np.eye(4, dtype=complex)[[0, 0, 0, 3]]  # the wish whose target each correction moves
_PARKED, _PARKED_MPS, _TREND_S = 0.05, 0.25, 1.5  # the first is a share of the length


@dataclass
class Evidence(Columns):
    """All that the network's outputs are applied to. Positions are offsets from `origins`."""

    times_s: np.ndarray
    centre_axes: np.ndarray  # (N, 4) by wish
    centre_targets: np.ndarray  # (N, 4)
    corrections: np.ndarray  # (N, 4) vectors to scale by the gains
    attitude_targets: np.ndarray  # (N, 4)
    scales: np.ndarray  # (N, 4) of the weights; zero where a wish needs a detection
    log_sizes: np.ndarray  # (N, 3)
    origins: np.ndarray
    turned: np.ndarray  # rows that face against the rest of their track, as after an unseen turn


def evidence_of(tracks: Tracks, rows: Rows, seen: Sightings, recording: Recording) -> Evidence:
    """`seen` holds each row's nearest sighting."""
    runs, now, hit = Runs(tracks.lengths), recording.times_s[rows.frames], rows.detected * 1.0
    yaw, turned = _settled_yaw(rows, seen, runs, now, recording.has_ego)
    heading, ray = np.exp(1j * yaw), recording.rays(seen.centres, seen.frames)
    origins, zero = rows.centres[runs.first][runs.tracks], np.zeros(len(rows))
    # A sensor sees a box's near faces, so a box that is detected too short has its centre too near.
    aspect = unit(ray) / heading * recording.has_ego
    lacking = tracks.sizes[runs.tracks] - seen.sizes
    hint = seen.tracked_velocities.mean(1)
    corrections = (
        lacking[:, LENGTH] / 2 * np.tanh(3 * aspect.real) * heading,
        lacking[:, WIDTH] / 2 * np.tanh(3 * aspect.imag) * heading * 1j,
        seen.tracked_centres.mean(1) - seen.centres,
        np.nan_to_num(seen.velocities - hint),
    )
    detected_yaw = yaw + wrap(np.angle(seen.headings) - yaw, np.pi)
    course = yaw + wrap(np.angle(rows.velocities) - yaw, np.pi) * np.tanh(abs(rows.velocities))
    return Evidence(
        now,
        np.column_stack([unit(ray) if recording.has_ego else heading, heading, heading, heading]),
        np.column_stack([seen.centres - origins, zero, zero, hint]),
        np.column_stack(corrections),
        np.column_stack([seen.z + 1j * detected_yaw, zero, zero, seen.z + 1j * course]),
        np.column_stack([hit, zero + 1, zero + 1, hit]),
        np.log(seen.sizes),
        origins,
        turned,
    )


def _settled_yaw(
    rows: Rows, seen: Sightings, runs: Runs, now: np.ndarray, has_ego: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A first yaw without jumps, whose front is where the detections and the motion mostly say,
    and the rows at which both have for long said otherwise."""
    weights = rows.detected * (0.05 + seen.ranks**3)
    doubled = ((weights + 1e-6) * seen.headings**2).view(float).reshape(-1, 2)
    angles = np.angle(runs.fading(doubled, now, 0.7).sum(0).view(complex)[:, 0]) / 2
    unwrapped = np.cumsum(wrap(np.diff(angles, prepend=0), np.pi))
    yaw = unwrapped + (angles - unwrapped)[runs.first][runs.tracks]
    unturn = np.exp(-1j * yaw)
    # Slow motion weighs less than a detection, so a reversing car keeps its heading. So does all
    # motion without a pose, since the frame may be a moving sensor's.
    speed = (rows.velocities * unturn).real
    motion = 0.6 * ((abs(speed) - 0.7) / 1.5).clip(0, 1)
    motion += 2 * has_ego * (abs(speed) / 6 - 1).clip(0, 1)
    votes = weights * ((seen.headings * unturn).real + np.sign(speed) * motion)
    front = np.where(runs.sum(votes) < 0, -1, 1)[runs.tracks]
    around = runs.fading(np.column_stack([votes * front, weights]), now, 2.0).sum(0)
    # All rows that lean the other way are turned, if some among them are sure of it.
    against = around[:, 0] < 0
    spells = Runs(np.bincount(np.cumsum(np.diff(2 * runs.tracks + against, prepend=-1) != 0) - 1))
    sure = spells.max(around[:, 0] < -1.1 * around[:, 1])[spells.tracks]
    return yaw + np.pi * (front < 0), sure


def shaped(evidence: Evidence, outputs: np.ndarray, runs: Runs) -> tuple[np.ndarray, np.ndarray]:
    """(N, 7) boxes, and their complex velocities."""
    weights = np.exp(LOG_LIMIT * np.tanh(outputs / LOG_LIMIT), dtype=float)
    scales, taps = evidence.scales[..., None], differences(runs, evidence.times_s)
    targets = evidence.centre_targets + (evidence.corrections * outputs[:, GAINS]) @ CORRECTED
    centre_weights = weights[:, CENTRE_WEIGHTS].reshape(-1, 4, 2) * scales
    centres = smoothed(Wishes(CENTRE_ORDERS, evidence.centre_axes, targets, centre_weights), taps)
    attitude_weights = weights[:, ATTITUDE_WEIGHTS].reshape(-1, 4, 2) * scales
    wishes = Wishes(
        ATTITUDE_ORDERS, np.ones_like(targets), evidence.attitude_targets, attitude_weights
    )
    attitudes = smoothed(wishes, taps)
    size_weights = weights[:, SIZE_WEIGHTS] * scales[:, 0]
    sizes = np.exp(runs.sum(evidence.log_sizes * size_weights) / runs.sum(size_weights))
    velocities, yaw = derivative(centres, taps, VELOCITY), attitudes.imag

    # What goes nowhere is parked, and then does not move at all. A person may still turn.
    hits, lengths = scales[:, 0, 0], sizes[:, LENGTH]
    middle, stays = _steady(centres, (_PARKED * lengths).clip(0.1), runs, evidence.times_s, hits)
    parked = stays & (abs(runs.mean(velocities, hits)) < _PARKED_MPS)[runs.tracks]
    facing, keeps_facing = _steady(yaw, np.full(len(runs), 0.2), runs, evidence.times_s, hits)
    centres = evidence.origins + np.where(parked, middle, centres)
    yaw = wrap(np.where(parked & keeps_facing, facing, yaw + np.pi * evidence.turned))
    columns = centres.real, centres.imag, attitudes.real, sizes[runs.tracks], yaw
    return np.column_stack(columns), velocities * ~parked


def _steady(
    path: np.ndarray, limits: np.ndarray, runs: Runs, times_s: np.ndarray, hits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, its track's mean, and whether the track's trend stays within a limit of it."""
    middle = runs.mean(path, hits)[runs.tracks]
    offsets = (path - middle) * hits
    columns = np.column_stack([offsets.real, offsets.imag, hits])
    sums = runs.fading(columns, times_s, _TREND_S).sum(0)
    trend = np.hypot(sums[:, 0], sums[:, 1]) * hits / (sums[:, 2] + 1e-9)
    return middle, (runs.max(np.maximum(trend, abs(offsets) / 2)) < limits)[runs.tracks]
