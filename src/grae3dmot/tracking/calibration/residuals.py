"""How steadily detections follow one another, for each track and for the whole detector.

This needs no label. The yaw rate and the reported covariance come from it, and no track does.
"""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import clip, is_known, norm, wrap
from grae3dmot.tracking.engine.state import LENGTH, Row

STEADINESS = np.dtype(
    [
        # At the track's last detection.
        ("age_s", float),
        ("centre", complex),
        ("yaw", float),
        ("length", float),
        ("velocity", complex),  # the track's
        ("pace", complex),  # the velocity from the detection before to that one
        ("gap_s", float),  # and the time between them
        # Running means.
        ("lag", complex),  # of the pace minus the track's velocity
        ("swerve", float),  # of the change in the track's velocity
        ("turn_rate", float),
        ("turn_noise", float),  # of the change in yaw that the rate doesn't explain
    ],
    align=True,
)

# The detector's jitter lately: mean logarithms, which are 0 for a usual detector. A centre's jitter
# is its distance from the line between the detections before and after it.
JITTER = np.dtype(
    [("along_ray", float), ("across_ray", float), ("length", float), ("weight", float)], align=True
)

_JITTER_S, _LAG_S, _TURN_S = 20.0, 0.7, 0.6
_PRIOR_WEIGHT = 3.0
_FASTEST_TURN = 1.5  # rad/s
_MOVING_MPS = 2.5


@step
def note_steadiness(
    tracks: np.ndarray, earlier: np.ndarray, jitter: Row, stream: Row
) -> np.ndarray:
    """A row for each track, from those of the last frame's tracks."""
    rows = np.zeros(len(tracks), STEADINESS)
    jitter.weight *= math.exp(-stream.step_s / _JITTER_S)
    for row, track in enumerate(tracks):
        own, box = rows[row], track.last
        if 0 <= track.earlier_row < len(earlier):
            rows[row] = earlier[track.earlier_row]
        if track.detection >= 0:
            if track.age_s > own.age_s:
                _note_step(own, track, jitter, stream)
            own.age_s, own.centre, own.yaw = track.age_s, box.centre, box.yaw
            own.length, own.velocity = box.sizes[LENGTH], track.velocity
    return rows


@step
def _note_step(own: Row, track: Row, jitter: Row, stream: Row) -> None:
    box, gap_s = track.last, track.age_s - own.age_s
    pace = (box.centre - own.centre) * (1 / gap_s)
    if track.hits > 2 and track.confidence > 0.3:
        ray = ray_to(box, stream)
        off_line = (pace - own.pace) * ray.conjugate()
        off_line *= gap_s * own.gap_s / (gap_s + own.gap_s) / (norm(ray) + 1e-9)
        resize = abs(box.sizes[LENGTH] / own.length - 1)
        jitter.weight += track.confidence**2
        share = track.confidence**2 / (jitter.weight + _PRIOR_WEIGHT)
        jitter.along_ray += share * (_log_size(off_line.real, 0.08) - jitter.along_ray)
        jitter.across_ray += share * (_log_size(off_line.imag, 0.08) - jitter.across_ray)
        jitter.length += share * (_log_size(resize, 0.04) - jitter.length)
    own.pace, own.gap_s = pace, gap_s

    own.lag += max(1 / track.hits, gap_s / (gap_s + _LAG_S)) * (pace - track.velocity - own.lag)
    share = max(1 / (track.hits - 1), 0.3)
    own.swerve += share * (norm(track.velocity - own.velocity) - own.swerve)
    turn = wrap(box.yaw - own.yaw, np.pi)  # a flip is no turn
    own.turn_noise += share * (abs(turn - own.turn_rate * gap_s) - own.turn_noise)
    rate = clip(turn / gap_s, -_FASTEST_TURN, _FASTEST_TURN)
    own.turn_rate += gap_s / (gap_s + _TURN_S) * (rate - own.turn_rate)


@step
def _log_size(value: float, usual: float) -> float:
    return math.log(abs(value) / usual + 0.125)


@step
def ray_to(box: Row, stream: Row) -> complex:
    """From the sensor, which without a pose is taken to be amid its boxes."""
    return box.centre - (stream.ego if is_known(stream.ego) else stream.middle)


@step
def yaw_rate(own: Row, track: Row) -> float:
    """The mean rate as far as it stands out from the noise. What doesn't move doesn't turn."""
    noise = 1.5 * own.turn_noise + 0.015
    if abs(own.turn_rate) <= noise:
        return 0.0
    return (own.turn_rate - noise**2 / own.turn_rate) * min(norm(track.velocity) / _MOVING_MPS, 1.0)
