"""A track's running averages: of its size, its scores and how often it is detected."""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import norm, wrap
from grae3dmot.tracking.calibration.scores import ENDURANCE_S
from grae3dmot.tracking.engine.height import rise
from grae3dmot.tracking.engine.state import Row

_FAST_S, _SLOW_S = 0.7, 3.0  # the memories of averages over time
# An average over detections is their plain mean until the newest one's share has fallen to this.
SCORE_RATE, ERROR_RATE, _SIZE_RATE = 0.05, 0.25, 0.1
MOST_ERROR = 5.0  # a larger one counts as this, so that one wrong match is soon forgotten


@step
def start_history(track: Row, box: Row) -> None:
    """Start the averages from a track's first detection."""
    track.recent_score, track.mean_strength, track.presence = box.score, box.strength, 1.0
    for axis in range(3):
        track.sizes[axis] = box.sizes[axis]


@step
def fading_rates(step_s: float) -> tuple[float, float, float]:
    """This frame's share in the fast and the slow averages, and in the endurance."""
    return (
        -math.expm1(-step_s / _FAST_S),
        -math.expm1(-step_s / _SLOW_S),
        -math.expm1(-step_s / ENDURANCE_S),
    )


@step
def own_rates(track: Row, step_s: float, rates: tuple[float, float, float]) -> tuple[float, float]:
    """The fast and slow rates of one track. While it is young, its averages are plain means."""
    youth = step_s / (track.age_s + step_s)
    return max(rates[0], youth), max(rates[1], youth)


@step
def remember_frame(track: Row, step_s: float, rates: tuple[float, float, float]) -> None:
    """Bring the averages over time up to date, after the track has taken this frame's box."""
    seen = track.detection >= 0
    fast, slow = own_rates(track, step_s, rates)
    track.recent_score += fast * (track.last.score * seen - track.recent_score)
    track.presence += slow * (seen - track.presence)
    if seen:
        track.last_presence = track.presence
    track.endurance += rates[2] * (seen - track.endurance)


@step
def remember_match(track: Row, box: Row) -> None:
    """Bring the averages over detections up to date, while `track.last` is still the one before."""
    last, hits = track.last, track.hits
    track.mean_strength += max(1 / (hits + 1), SCORE_RATE) * (box.strength - track.mean_strength)
    share = max(1 / (hits + 1), _SIZE_RATE) * box.strength  # a strong box weighs more, up to half
    share /= max(track.mean_strength, 2 * share + 1e-9)
    for axis in range(3):
        track.sizes[axis] += share * (box.sizes[axis] - track.sizes[axis])
    offset = min(norm(track.innovation), MOST_ERROR)
    track.mean_offset += max(1 / hits, ERROR_RATE) * (offset - track.mean_offset)
    track.z_jump = rise(track, box) - track.z_lag
    track.yaw_jump = wrap(box.yaw - last.yaw - track.yaw_lag, np.pi)  # a flip is no turn
