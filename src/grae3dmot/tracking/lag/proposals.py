"""A track's box at the due frame: a first one, and proposals for changing it that a network mixes.

    box = first + Σ_k gain_k · proposal_k

Each of the QUANTITIES has its own gains, so a parked car can take the mean of its detections
sideways and in size, while a moving one follows its path.
"""

import cmath
import math
from typing import Any

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import is_known, norm, wrap
from grae3dmot.tracking.calibration.detector import ray_to
from grae3dmot.tracking.engine.state import LENGTH, WIDTH, Row
from grae3dmot.tracking.lag.lives import Lives

# The centre moves along and across the heading, and along the sensor's ray. Sizes are logarithms.
ALONG, ACROSS, RAY, SPEED, DRIFT, Z, YAW, SIZES, QUANTITIES = *range(8), 10
_ONLINE, _DETECTED, _MOVED_BACK, _NEWEST, _OLDEST, _UNSEEN_END, _MEANS, _LINES = *range(7), 8
PROPOSALS = 10
_MEMORIES_S = 0.4, 2.0  # of the two means, and of the two lines
_SLOPE_PRIOR_S = 0.05  # a line through detections that are closer in time keeps the path's slope
# A proposal beyond these fades out, so that a gain's small error never moves a fast car far.
_LIMITS = np.array([2.0, 2.0, 2.0, 4.0, 4.0, 1.0, 0.6, 0.7, 0.7, 0.7])

PLACE = np.dtype(
    [
        ("centre", complex),
        ("velocity", complex),
        ("heading", complex),
        ("ray", complex),  # of length 1
        ("z", float),
        ("yaw", float),
        ("sizes", float, 3),
    ],
    align=True,
)


def mixed(proposals: Any, gains: Any) -> Any:
    """Sum (T, PROPOSALS, QUANTITIES) proposals by a network's outputs, as arrays or tensors."""
    return (proposals * gains.reshape(proposals.shape)).sum(1)


@kernel
def placed(first: np.ndarray, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Apply (T, QUANTITIES) changes to rows of PLACE, and give boxes (T, 7) and velocities (T,)."""
    boxes, velocities = np.empty((len(first), 7)), np.empty(len(first), np.complex128)
    for row, place in enumerate(first):
        box, change = boxes[row], changes[row]
        move = complex(change[ALONG], change[ACROSS]) * place.heading + change[RAY] * place.ray
        box[0], box[1] = place.centre.real + move.real, place.centre.imag + move.imag
        box[2], box[6] = place.z + change[Z], place.yaw + change[YAW]
        for axis in range(3):
            box[3 + axis] = place.sizes[axis] * math.exp(change[SIZES + axis])
        velocities[row] = place.velocity + complex(change[SPEED], change[DRIFT]) * place.heading
    return boxes, velocities


@kernel
def proposed(window: Lives, streams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each track's row of PLACE, and its proposals. `streams` is the due frame's."""
    tracks, moments = window.tracks, window.moments
    places = np.zeros(len(window.lives), PLACE)
    proposals = np.zeros((len(places), PROPOSALS, QUANTITIES), np.float32)
    change, sums = np.zeros(QUANTITIES), np.zeros((2, 2, QUANTITIES + 2))
    for row, life in enumerate(window.lives):
        place, own, due = places[row], proposals[row], moments[life.due]
        track, newest = tracks[due.row], tracks[life.newest]
        oldest, ahead_s = tracks[moments[life.first].row], moments[life.stop - 1].time_s
        _place_first(place, life, window, streams[0])
        if life.is_born:
            _filtered(own[_ONLINE], place, track, track.centre, track.velocity, 0.0)
        moved_back = newest.centre - newest.velocity * ahead_s
        _filtered(own[_MOVED_BACK], place, newest, moved_back, newest.velocity, ahead_s)
        _filtered(own[_NEWEST], place, newest, newest.centre, 0j, ahead_s)
        _filtered(own[_OLDEST], place, oldest, oldest.centre, 0j, moments[life.first].time_s)
        _unseen_end(own[_UNSEEN_END], place, track.last, newest)
        sums.fill(0.0)
        for moment in moments[life.first : life.stop]:
            if moment.detected:
                _detected(change, place, tracks[moment.row], newest.climb * moment.time_s)
                _add(sums, change, moment)
        if due.detected:
            _detected(own[_DETECTED], place, track, 0.0)
        for memory in range(2):
            _fit(own[_MEANS + memory], own[_LINES + memory], sums[memory], place)
        for proposal in own:
            for quantity in range(QUANTITIES):
                proposal[quantity] /= 1 + (proposal[quantity] / _LIMITS[quantity]) ** 4
    return places, proposals


@step
def _place_first(place: Row, life: Row, window: Lives, stream: Row) -> None:
    """The first path, with the online shape. The front is where the firmer vote puts it."""
    track, newest = window.tracks[window.moments[life.due].row], window.tracks[life.newest]
    place.centre, place.velocity = window.centres[life.due], window.velocities[life.due]
    place.yaw, place.z = track.last.yaw + track.yaw_lag, track.last.z + track.z_lag
    place.z += newest.climb * (track.unseen_s - _unborn_s(life, window))
    if newest.facing > track.facing:
        yaw = newest.last.yaw
        for back in range(life.stop - 1, life.due - 1, -1):
            yaw += wrap(window.tracks[window.moments[back].row].last.yaw - yaw, np.pi)
        place.yaw = yaw + track.yaw_lag
    ray = ray_to(place, stream)
    place.heading, place.ray = cmath.rect(1.0, place.yaw), ray * (1 / (norm(ray) + 1e-9))
    for axis in range(3):
        place.sizes[axis] = newest.sizes[axis]


@step
def _unborn_s(life: Row, window: Lives) -> float:
    """The time from the due frame to the track's birth, if that is later."""
    return max(window.moments[life.stop - 1].time_s - window.tracks[life.newest].age_s, 0.0)


@step
def _motion(change: np.ndarray, place: Row, centre: complex, velocity: complex) -> None:
    move, unturn = centre - place.centre, place.heading.conjugate()
    local, faster = move * unturn, (velocity - place.velocity) * unturn
    change[ALONG], change[ACROSS] = local.real, local.imag
    change[RAY] = (move * place.ray.conjugate()).real
    change[SPEED], change[DRIFT] = faster.real, faster.imag


@step
def _shape(change: np.ndarray, place: Row, z: float, yaw: float, sizes: np.ndarray) -> None:
    change[Z], change[YAW] = z - place.z, wrap(yaw - place.yaw, np.pi)
    for axis in range(3):
        change[SIZES + axis] = math.log(sizes[axis] / place.sizes[axis])


@step
def _filtered(
    change: np.ndarray, place: Row, track: Row, centre: complex, velocity: complex, time_s: float
) -> None:
    """The change to the online tracker's shape at `time_s`, with this motion."""
    _motion(change, place, centre, velocity)
    z = track.last.z + track.z_lag + track.climb * (track.unseen_s - time_s)
    _shape(change, place, z, track.last.yaw + track.yaw_lag, track.sizes)


@step
def _detected(change: np.ndarray, place: Row, track: Row, rise_m: float) -> None:
    """The change to the track's detection, with the filter's velocity if that has none."""
    box = track.last
    _motion(change, place, box.centre, box.velocity if is_known(box.velocity) else track.velocity)
    _shape(change, place, box.z - rise_m, box.yaw, box.sizes)


@step
def _unseen_end(change: np.ndarray, place: Row, box: Row, newest: Row) -> None:
    """A sensor sees a box's near faces, so one that is detected too short is centred too near."""
    aspect = place.ray * place.heading.conjugate()
    change[ALONG] = (newest.sizes[LENGTH] - box.sizes[LENGTH]) / 2 * math.tanh(3 * aspect.real)
    change[ACROSS] = (newest.sizes[WIDTH] - box.sizes[WIDTH]) / 2 * math.tanh(3 * aspect.imag)


@step
def _add(sums: np.ndarray, change: np.ndarray, moment: Row) -> None:
    """For each memory, add to the weighted sums of (change, 1, t), and of t times those."""
    for memory in range(2):
        weight = moment.weight * math.exp(-abs(moment.time_s) / _MEMORIES_S[memory])
        for power in range(2):
            for quantity in range(QUANTITIES):
                sums[memory, power, quantity] += weight * change[quantity]
            sums[memory, power, -2] += weight
            weight *= moment.time_s
            sums[memory, power, -1] += weight


@step
def _fit(mean: np.ndarray, line: np.ndarray, sums: np.ndarray, place: Row) -> None:
    """The detections' weighted mean, and their least-squares line at the due frame."""
    total = sums[0, -2]
    if not total:
        return
    time_s, prior = sums[0, -1] / total, _SLOPE_PRIOR_S**2
    spread = sums[1, -1] / total - time_s**2 + prior
    local = place.velocity * place.heading.conjugate()
    slopes = local.real, local.imag, (place.velocity * place.ray.conjugate()).real
    for quantity in range(QUANTITIES - 1, -1, -1):  # the centre's slopes replace the velocity
        mean[quantity] = sums[0, quantity] / total
        expected = slopes[quantity] if quantity <= RAY else 0.0
        slope = (sums[1, quantity] / total - time_s * mean[quantity] + prior * expected) / spread
        line[quantity] = mean[quantity] - slope * time_s
        if quantity <= ACROSS:
            line[SPEED + quantity] = slope - expected
