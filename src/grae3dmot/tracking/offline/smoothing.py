"""A track's boxes from its detections, by the weights that a network gives each row.

Two paths are smoothed: the centre on the ground, and the attitude, which is z + i yaw.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Columns
from grae3dmot.core.spatial.geometry import wrap
from grae3dmot.core.spatial.heading import heading_vote
from grae3dmot.tracking.engine.state import LENGTH, WIDTH
from grae3dmot.tracking.offline.lives import TrackRows, TrackSummaries
from grae3dmot.tracking.offline.passes import Observations
from grae3dmot.tracking.offline.recording import Recording, unit
from grae3dmot.tracking.offline.smoother import (
    ACCELERATION,
    POSITION,
    VELOCITY,
    Penalties,
    derivative,
    differences,
    smoothed,
)
from grae3dmot.tracking.offline.spans import Spans

# Each path is asked to be at the detection, to stand still, to keep its velocity, and to follow a
# hint: the centre takes the passes' velocity, and the yaw the direction of travel. For z, to
# stand still is to keep the passes' vertical velocity.
_CENTRE_ORDERS = np.array([POSITION, VELOCITY, ACCELERATION, VELOCITY])
_ATTITUDE_ORDERS = np.array([POSITION, VELOCITY, ACCELERATION, POSITION])
# The network's outputs: logarithms of weights, except for the gains.
_CENTRE_WEIGHTS, _ATTITUDE_WEIGHTS, _GAINS = slice(0, 8), slice(8, 16), slice(16, 20)
_SIZE_WEIGHTS = slice(20, 23)
FIRST_OUTPUTS = [  # before training
    *(0, 0, -3, -2, -1, -1, -4, -4),
    *(0, 0, -1, -1, -2, -2, -8, -4),
    *(0.3, 0.3, 0.2, 0.2),
    *(0, 0, 0),
]
_LOG_LIMIT = 8.0  # bounds the logarithm of a weight, so that the system stays solvable
# The penalty whose target each correction moves.
_CORRECTED = np.eye(4, dtype=complex)[[0, 0, 0, 3]]
# These are tuned on the real tables. A parked object's trend stays within a share of its length.
_PARKED_SHARE, _PARKED_LEAST_M, _PARKED_MPS, _PARKED_RAD = 0.05, 0.1, 0.25, 0.2
_TREND_S, _AXIS_S, _FRONT_S = 1.5, 0.7, 2.0  # memories: of that trend, the yaw's axis and its votes
_SURE_TURN = 1.1  # the mean vote that turns rows round; detections alone give at most 1
_exp_as_double = partial(np.exp, dtype=float)


@dataclass
class SmootherInputs(Columns):
    """All that the network's outputs are applied to. Positions are offsets from `origins`."""

    times_s: np.ndarray
    centre_axes: np.ndarray  # (N, 4) by penalty
    centre_targets: np.ndarray  # (N, 4)
    corrections: np.ndarray  # (N, 4) vectors to scale by the gains
    attitude_targets: np.ndarray  # (N, 4)
    scales: np.ndarray  # (N, 4) of the weights; zero where a penalty needs a detection
    log_sizes: np.ndarray  # (N, 3)
    origins: np.ndarray
    turned: np.ndarray  # rows that face against the rest of their track, as after an unseen turn


def smoother_inputs(
    tracks: TrackSummaries, rows: TrackRows, seen: Observations, recording: Recording
) -> SmootherInputs:
    """Gather each row's targets and axes. `seen` holds each row's nearest observation."""
    spans, now, hit = Spans(tracks.lengths), recording.times_s[rows.frames], rows.detected * 1.0
    yaw, turned = _settled_yaw(rows, seen, spans, now, recording.has_ego)
    heading, ray = np.exp(1j * yaw), recording.rays(seen.centres, seen.frames)
    origins, zero = rows.centres[spans.first][spans.tracks], np.zeros(len(rows))
    # A sensor sees a box's near faces, so a box that is detected too short has its centre too near.
    aspect = unit(ray) / heading * recording.has_ego
    lacking = tracks.sizes[spans.tracks] - seen.sizes
    hint = seen.tracked_velocities.mean(1)
    corrections = (
        lacking[:, LENGTH] / 2 * np.tanh(3 * aspect.real) * heading,
        lacking[:, WIDTH] / 2 * np.tanh(3 * aspect.imag) * heading * 1j,
        seen.tracked_centres.mean(1) - seen.centres,
        np.nan_to_num(seen.velocities - hint),
    )
    detected_yaw = yaw + wrap(np.angle(seen.headings) - yaw, np.pi)
    course = yaw + wrap(np.angle(rows.velocities) - yaw, np.pi) * np.tanh(abs(rows.velocities))
    return SmootherInputs(
        times_s=now,
        centre_axes=np.column_stack(
            [unit(ray) if recording.has_ego else heading, heading, heading, heading]
        ),
        centre_targets=np.column_stack([seen.centres - origins, zero, zero, hint]),
        corrections=np.column_stack(corrections),
        attitude_targets=np.column_stack(
            [seen.z + 1j * detected_yaw, seen.climbs, zero, seen.z + 1j * course]
        ),
        scales=np.column_stack([hit, zero + 1, zero + 1, hit]),
        log_sizes=np.log(seen.sizes),
        origins=origins,
        turned=turned,
    )


def _settled_yaw(
    rows: TrackRows, seen: Observations, spans: Spans, now: np.ndarray, has_ego: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A first yaw without jumps, whose front is where the detections and the motion mostly say,
    and the rows at which both have for long said otherwise."""
    weights = rows.detected * (0.05 + seen.ranks**3)
    doubled = ((weights + 1e-6) * seen.headings**2).view(float).reshape(-1, 2)
    angles = np.angle(spans.fading(doubled, now, _AXIS_S).sum(0).view(complex)[:, 0]) / 2
    unwrapped = np.cumsum(wrap(np.diff(angles, prepend=0), np.pi))
    yaw = unwrapped + (angles - unwrapped)[spans.first][spans.tracks]
    unturn = np.exp(-1j * yaw)
    alignment, speed = (seen.headings * unturn).real, (rows.velocities * unturn).real
    votes = weights * heading_vote(alignment, speed, has_ego)
    front = np.where(spans.sum(votes) < 0, -1, 1)[spans.tracks]
    around = spans.fading(np.column_stack([votes * front, weights]), now, _FRONT_S).sum(0)
    # All rows that lean the other way are turned, if some among them are sure of it.
    against = around[:, 0] < 0
    spells = Spans(np.bincount(np.cumsum(np.diff(2 * spans.tracks + against, prepend=-1) != 0) - 1))
    sure = spells.max(around[:, 0] < -_SURE_TURN * around[:, 1])[spells.tracks]
    return yaw + np.pi * (front < 0), sure


def weighted(
    inputs: SmootherInputs,
    outputs: Any,
    array: Callable[[np.ndarray], Any] = np.asarray,
    tanh: Callable[[Any], Any] = np.tanh,
    exp: Callable[[Any], Any] = _exp_as_double,
) -> tuple[Penalties, Penalties, Any]:
    """Turn the network's outputs (N, 23) into the centre's and the attitude's penalties, and each
    row's weights (N, 3) in the size. Training passes torch's functions, and gets gradients."""
    weights, scales = exp(_LOG_LIMIT * tanh(outputs / _LOG_LIMIT)), array(inputs.scales[..., None])
    moves = (array(inputs.corrections) * outputs[:, _GAINS]) @ array(_CORRECTED)
    centre = Penalties(
        _CENTRE_ORDERS,
        inputs.centre_axes,
        array(inputs.centre_targets) + moves,
        weights[:, _CENTRE_WEIGHTS].reshape(-1, 4, 2) * scales,
    )
    attitude = Penalties(
        _ATTITUDE_ORDERS,
        np.ones_like(inputs.centre_axes),
        array(inputs.attitude_targets),
        weights[:, _ATTITUDE_WEIGHTS].reshape(-1, 4, 2) * scales,
    )
    return centre, attitude, weights[:, _SIZE_WEIGHTS] * scales[:, 0]


def smoothed_boxes(
    inputs: SmootherInputs, outputs: np.ndarray, spans: Spans
) -> tuple[np.ndarray, np.ndarray]:
    """Give each row's box (N, 7) and its complex velocity in m/s, from the network's outputs."""
    centre, attitude, size_weights = weighted(inputs, outputs)
    stencils = differences(spans, inputs.times_s)
    centres, attitudes = smoothed(centre, stencils), smoothed(attitude, stencils)
    sizes = np.exp(spans.sum(inputs.log_sizes * size_weights) / spans.sum(size_weights))
    velocities, yaw = derivative(centres, stencils, VELOCITY), attitudes.imag

    # What goes nowhere is parked, and then does not move at all. A person may still turn.
    hits, lengths = inputs.scales[:, 0], sizes[:, LENGTH]
    limits_m = (_PARKED_SHARE * lengths).clip(_PARKED_LEAST_M)
    middle, stays = _steady(centres, limits_m, spans, inputs.times_s, hits)
    parked = stays & (abs(spans.mean(velocities, hits)) < _PARKED_MPS)[spans.tracks]
    facing, keeps_facing = _steady(
        yaw, np.full(len(spans), _PARKED_RAD), spans, inputs.times_s, hits
    )
    centres = inputs.origins + np.where(parked, middle, centres)
    yaw = wrap(np.where(parked & keeps_facing, facing, yaw + np.pi * inputs.turned))
    columns = centres.real, centres.imag, attitudes.real, sizes[spans.tracks], yaw
    return np.column_stack(columns), velocities * ~parked


def _steady(
    path: np.ndarray, limits: np.ndarray, spans: Spans, times_s: np.ndarray, hits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, its track's mean, and whether the track's trend stays within a limit of it."""
    middle = spans.mean(path, hits)[spans.tracks]
    offsets = (path - middle) * hits
    columns = np.column_stack([offsets.real, offsets.imag, hits])
    sums = spans.fading(columns, times_s, _TREND_S).sum(0)
    trend = np.hypot(sums[:, 0], sums[:, 1]) * hits / (sums[:, 2] + 1e-9)
    return middle, (spans.max(np.maximum(trend, abs(offsets) / 2)) < limits)[spans.tracks]
