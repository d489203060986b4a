"""Views: each sensor's tracks, moved from its latest frame to the present.

A symmetric 2×2 matrix C is a mean m and a skew k, as in REPORT. Then C v = m v + k v̄, and its
eigenvalues are m ± |k|.
"""

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import squared
from grae3dmot.tracking.calibration.covariance import position_error
from grae3dmot.tracking.engine.state import ESTIMATE
from grae3dmot.tracking.sensors.coverage import freshness

VIEW = np.dtype(
    [
        ("estimate", ESTIMATE),
        ("sensor", np.int64),
        ("precedence", float),  # its sensor's
        ("class_id", np.int64),  # one for all sensors' spellings
        ("role", np.int64),
        ("centre", complex),
        ("ray", complex),  # from its sensor
        ("variance", float),  # these two are the centre's covariance
        ("skew", complex),
        ("elapsed_s", float),  # since its sensor's frame
        ("unseen_s", float),  # since its last detection
        ("freshness", float),  # its sensor's
        ("confidence", float),  # which fades with that
    ],
    align=True,
)


@kernel
def views_of(
    estimates: np.ndarray,
    counts: np.ndarray,
    sensors: np.ndarray,
    spellings: np.ndarray,
    classes: np.ndarray,
    now_s: float,
) -> np.ndarray:
    """Give a row of VIEW for each of the `estimates`, of which each sensor has its count."""
    views, row = np.zeros(len(estimates), VIEW), 0
    for index, sensor in enumerate(sensors):
        for _ in range(counts[index]):
            view, report = views[row], estimates[row].report
            view.estimate, view.sensor, view.precedence = estimates[row], index, sensor.precedence
            view.class_id = spellings[report.class_id]
            view.role = classes[view.class_id].role
            view.elapsed_s = now_s - sensor.time_s
            view.centre = complex(report.box[0], report.box[1]) + report.velocity * view.elapsed_s
            view.ray = view.centre - sensor.origin
            view.unseen_s = report.unseen_s + abs(view.elapsed_s)
            view.variance, view.skew = position_error(report, view.unseen_s)
            view.freshness = freshness(sensor, now_s)
            view.confidence = view.estimate.confidence * view.freshness
            row += 1
    return views


@step
def lead_of(views: np.ndarray, rows: np.ndarray) -> int:
    """Of a group's `rows`, in which -1 stands for none, that of the surest view."""
    lead = -1
    for row in rows:
        if row >= 0 and (lead < 0 or views[row].confidence > views[lead].confidence):
            lead = row
    return lead


@step
def solved(mean: float, skew: complex, vector: complex) -> complex:
    """C⁻¹ v."""
    return (mean * vector - skew * vector.conjugate()) / (mean**2 - squared(skew))


@step
def squared_length(mean: float, skew: complex, offset: complex) -> float:
    """Mahalanobis's: vᵀ C⁻¹ v."""
    return (solved(mean, skew, offset) * offset.conjugate()).real
