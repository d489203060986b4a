"""Residual statistics: how steadily detections follow one another, by track and by detector.

This needs no label. The yaw rate and the reported covariance come from it, and no track does.
"""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import clip, norm, wrap
from grae3dmot.tracking.calibration.detector import ray_to
from grae3dmot.tracking.engine.state import LENGTH, Row

_JITTER_S, _LAG_S, _TURN_S = 20.0, 0.7, 0.6  # how long each mean remembers
_SWERVE_RATE = 0.3  # the newest detection's least share in the swerve and the turn's noise
_PRIOR_WEIGHT = 3.0  # of a usual detector, in sure detections
_TELLING = 0.3  # a track with less confidence says nothing about the detector
_USUAL_JITTER_M, _USUAL_RESIZE = 0.08, 0.04  # a lidar detector's
_FASTEST_TURN = 1.5  # rad/s
_TURN_NOISE_FACTOR, _LEAST_TURN = 1.5, 0.015  # a rate within this noise, in rad/s, is none
_MOVING_MPS = 2.5


@step
def note_residuals(tracks: np.ndarray, stream: Row) -> None:
    """Take this frame's detections into the tracks' `residuals` and the stream's `jitter`."""
    stream.jitter.weight *= math.exp(-stream.step_s / _JITTER_S)
    for track in tracks:
        own, box = track.residuals, track.last
        if track.detection >= 0:
            if track.age_s > own.age_s:
                _note_step(own, track, stream.jitter, stream)
            own.age_s, own.centre, own.yaw = track.age_s, box.centre, box.yaw
            own.length, own.velocity = box.sizes[LENGTH], track.velocity


@step
def _note_step(own: Row, track: Row, jitter: Row, stream: Row) -> None:
    box, gap_s = track.last, track.age_s - own.age_s
    pace = (box.centre - own.centre) * (1 / gap_s)
    if track.hits > 2 and track.confidence > _TELLING:
        ray = ray_to(box, stream)
        off_line = (pace - own.pace) * ray.conjugate()
        off_line *= gap_s * own.gap_s / (gap_s + own.gap_s) / (norm(ray) + 1e-9)
        resize = abs(box.sizes[LENGTH] / own.length - 1)
        jitter.weight += track.confidence**2
        share = track.confidence**2 / (jitter.weight + _PRIOR_WEIGHT)
        jitter.along_ray += share * (_log_size(off_line.real, _USUAL_JITTER_M) - jitter.along_ray)
        jitter.across_ray += share * (_log_size(off_line.imag, _USUAL_JITTER_M) - jitter.across_ray)
        jitter.length += share * (_log_size(resize, _USUAL_RESIZE) - jitter.length)
    own.pace, own.gap_s = pace, gap_s

    own.lag += max(1 / track.hits, gap_s / (gap_s + _LAG_S)) * (pace - track.velocity - own.lag)
    share = max(1 / (track.hits - 1), _SWERVE_RATE)
    own.swerve += share * (norm(track.velocity - own.velocity) - own.swerve)
    turn = wrap(box.yaw - own.yaw, np.pi)  # a flip is no turn
    own.turn_noise += share * (abs(turn - own.turn_rate * gap_s) - own.turn_noise)
    rate = clip(turn / gap_s, -_FASTEST_TURN, _FASTEST_TURN)
    own.turn_rate += gap_s / (gap_s + _TURN_S) * (rate - own.turn_rate)


@step
def _log_size(value: float, usual: float) -> float:
    return math.log(abs(value) / usual + 0.125)


@step
def yaw_rate(track: Row) -> float:
    """The mean rate in rad/s, as far as it stands out from the noise. What stands doesn't turn."""
    own = track.residuals
    noise = _TURN_NOISE_FACTOR * own.turn_noise + _LEAST_TURN
    if abs(own.turn_rate) <= noise:
        return 0.0
    return (own.turn_rate - noise**2 / own.turn_rate) * min(norm(track.velocity) / _MOVING_MPS, 1.0)
