"""The covariance that is reported for a track. The filter's own steers the network instead."""

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.tracking.motion import bulk, detection_variance
from grae3dmot.tracking.state import Row

# Of the position, velocity and acceleration at the last detection. A 2×2 covariance is kept as
# the mean of its two variances and (xx - yy) / 2 + i xy, which turns by twice the angle.
ERRORS = [("variances", float, 3), ("skews", complex, 3)]


@step
def estimate_errors(report: Row, track: Row, own: Row, habits: Row, stream: Row) -> None:
    report.variances[0], report.variances[1] = detection_variance(track), track.velocity_variance
    report.variances[2] = 0.3 + 1.2 * bulk(track)


@step
def fill_covariance(covariance: np.ndarray, report: Row, unseen_s: float, turn: complex) -> None:
    """Of x, y, vx, vy, that long after the last detection and with everything turned."""
    t = unseen_s
    blocks = (
        (0, 0, 1.0, t**2, t**3 / 3),
        (0, 2, 0.0, t, t**2 / 2),
        (2, 0, 0.0, t, t**2 / 2),
        (2, 2, 0.0, 1.0, t),
    )
    for i, j, a, b, c in blocks:
        variance = a * report.variances[0] + b * report.variances[1] + c * report.variances[2]
        skew = (a * report.skews[0] + b * report.skews[1] + c * report.skews[2]) * turn * turn
        covariance[i, j], covariance[i + 1, j + 1] = variance + skew.real, variance - skew.real
        covariance[i, j + 1] = covariance[i + 1, j] = skew.imag
