"""The covariance that is reported for a track. The filter's own steers the network instead.

A track has three errors at its last detection: of its position, of its velocity, and a white
acceleration from then on. Each is the sum of three parts: one in every direction, one along the ray
from the sensor, and one along the heading. A part's standard deviation is exp(weights · cues).

An error that lasts leaves no trace in the detections. The weights therefore also hold how much of
it goes with the jitter that does show.
"""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import clip, is_known, norm
from grae3dmot.tracking.calibration.detector import ray_to
from grae3dmot.tracking.engine.kalman import bulk
from grae3dmot.tracking.engine.state import LENGTH, Row

# benchmarks/fit_uncertainty.py prints these. Those under "all" count for all three parts.
FITTED = {
    "position": {
        "all": {"weakness": 0.94, "offset": 0.29},
        "round": {"one": -1.84, "along_ray": 0.27, "across_ray": 0.86, "smoothness": 0.62},
        "ray": {"one": -2.17, "depth": 1.23, "smoothness": 0.99, "range": 0.35, "youth": 0.69},
        "heading": {"one": -2.39, "length": 1.51, "across_ray": -0.46},
    },
    "velocity": {
        "all": {
            "weakness": 0.29,
            "swerve": 0.48,
            "lag": 0.17,
            "youth": 0.68,
            "blind": 1.62,
            "stillness": -0.78,
            "step": -0.42,
        },
        "round": {"one": -1.18},
        "ray": {"one": -1.63, "depth": 0.28},
        "heading": {"one": -1.23, "new": 1.31},
    },
    "acceleration": {
        "all": {"stillness": -3.56},
        "round": {"one": -0.29, "lag": 0.93},
        "heading": {"one": -0.03, "length": 0.78},
    },
}

CUES = (
    *("one", "along_ray", "across_ray", "depth", "smoothness", "step", "range", "length"),
    *("weakness", "youth", "new", "blind", "stillness", "offset", "swerve", "lag"),
)
PARTS = ("round", "ray", "heading")


def _weights(error: dict[str, dict[str, float]], part: str) -> list[float]:
    own = error.get(part, {"one": -np.inf})
    return [error["all"].get(cue, 0) + own.get(cue, 0) for cue in CUES]


_WEIGHTS = np.array([[_weights(error, part) for part in PARTS] for error in FITTED.values()])


@step
def cues_of(track: Row, stream: Row) -> tuple[float, ...]:
    """A track's CUES. Most are logarithms about a usual value, so their weights are exponents."""
    own, jitter = track.residuals, stream.jitter
    new, speed = 1.0 if track.hits == 1 or track.has_leapt else 0.0, norm(track.velocity)
    return (
        1.0,
        jitter.along_ray,
        jitter.across_ray,
        jitter.along_ray - jitter.across_ray,  # high for a camera
        clip(-jitter.length - 0.6, 0.0, 0.6),  # a detector that smooths its boxes hides its errors
        math.log(clip(stream.step_s, 0.05, 1.0) / 0.25) if stream.step_s else 0.0,
        math.log((min(norm(ray_to(track.last, stream)), 100.0) + 10) / 35),
        math.log(min(track.sizes[LENGTH], 20.0) / 4),
        1 - track.last.strength,
        1 / track.hits,
        new,
        new * bulk(track) * (not is_known(track.last.velocity)),  # it may be at any speed
        1 / (1 + 3 * speed),
        (1 - new) * math.log((track.mean_offset + 0.1) / 0.3),
        (1 - new) * math.log((own.swerve + 0.1) / 0.4),
        (1 - new) * math.log((norm(own.lag) + 0.1) / 0.25),
    )


@step
def estimate_errors(report: Row, track: Row, stream: Row) -> None:
    """Fill in the report's `variances` and `skews`."""
    cues, ray = cues_of(track, stream), ray_to(track.last, stream)
    ray, heading = ray * (1 / (norm(ray) + 1e-9)), track.last.heading
    for error in range(3):
        weights, around, on_ray, ahead = _WEIGHTS[error], 0.0, 0.0, 0.0
        for place, cue in enumerate(cues):
            around += weights[0, place] * cue
            on_ray += weights[1, place] * cue
            ahead += weights[2, place] * cue
        on_ray, ahead = math.exp(2 * on_ray) / 2, math.exp(2 * ahead) / 2
        report.variances[error] = math.exp(2 * around) + on_ray + ahead
        report.skews[error] = on_ray * ray * ray + ahead * heading * heading


@step
def position_error(report: Row, unseen_s: float) -> tuple[float, complex]:
    """The variance and the skew of the position, `unseen_s` after the detection."""
    return _summed(report, 1.0, unseen_s**2, unseen_s**3 / 3)


@step
def _summed(report: Row, a: float, b: float, c: float) -> tuple[float, complex]:
    variance = a * report.variances[0] + b * report.variances[1] + c * report.variances[2]
    return variance, a * report.skews[0] + b * report.skews[1] + c * report.skews[2]


@step
def fill_covariance(covariance: np.ndarray, report: Row, unseen_s: float, turn: complex) -> None:
    """Fill in the 4×4 covariance of x, y, vx, vy, `unseen_s` after the detection and turned."""
    t = unseen_s
    blocks = (  # where each starts, and the three errors' shares in it
        (0, 0, 1.0, t * t, t * t * t / 3),
        (0, 2, 0.0, t, t * t / 2),
        (2, 0, 0.0, t, t * t / 2),
        (2, 2, 0.0, 1.0, t),
    )
    for i, j, a, b, c in blocks:
        variance, skew = _summed(report, a, b, c)
        skew *= turn * turn
        covariance[i, j], covariance[i + 1, j + 1] = variance + skew.real, variance - skew.real
        covariance[i, j + 1] = covariance[i + 1, j] = skew.imag
