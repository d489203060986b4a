"""What each sensor has to say of each object, as weights · cues."""

import math

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import clip, half_logit, norm, squared
from grae3dmot.tracking.engine.state import Row, typed
from grae3dmot.tracking.sensors.coverage import beyond_m, coverage, freshness
from grae3dmot.tracking.sensors.views import lead_of, squared_length

CUES = np.dtype(
    [
        # These three say how far the sensor is heard.
        ("has_view", float),
        ("covered", float),
        ("freshness", float),  # zero for the lead's own sensor
        # Of the object, whose lead is its surest view.
        ("one", float),
        ("lead", float),  # half the logit of its confidence
        ("lead_elapsed", float),  # the seconds since its sensor's frame
        ("range", float),  # from this sensor
        ("edge", float),  # rises to 1 at the furthest reach of any sensor
        ("outside", float),  # and this just beyond it
        # Of this sensor's view.
        ("confidence", float),
        ("apart", float),  # from the lead
        ("spread", float),  # the logarithm of its centre's standard deviation
        # Of the sensor, in this frame.
        ("recall", float),  # its mean confidence in the others' sure objects that it covers
        ("usual_spread", float),  # of its sure views
        ("depth", float),  # how far their errors lie along its ray, from -1 to 1
        ("blame", float),  # those two, as far as the views are further apart than their errors
    ]
)

# benchmarks/fit_fusion.py prints these. The first two move the log odds of the object: where the
# sensor has a view of it, and where it has none. The others weigh a view in the box.
FITTED = {
    "support": {
        "one": 2.68,
        "lead": -0.41,
        "lead_elapsed": 0.98,
        "range": -0.23,
        "outside": -3.55,
        "confidence": 0.63,
        "apart": -0.05,
        "recall": -2.6,
    },
    "doubt": {
        "one": 0.83,
        "lead_elapsed": 0.5,
        "range": 0.48,
        "edge": -1.15,
        "recall": -1.34,
        "usual_spread": 1.06,
    },
    "log_trust": {"blame": -1.07, "spread": -1.55, "depth": -1.22},
    "sharpness": {"one": 1.13},
}
SAY = np.dtype([(name, float) for name in FITTED])
_WEIGHTS = np.array([[own.get(cue, 0.0) for own in FITTED.values()] for cue in CUES.names or ()])

# Made-up views with these values keep a frame with few objects mild.
_USUAL_RECALL, _USUAL_SPREAD, _SPREAD_PRIOR = 0.7, -1.5, 0.1
_USUAL_APART = 1.5
_EDGE_M, _OUTSIDE_M = 2.0, 1.0


def says_of(cues: np.ndarray) -> np.ndarray:
    """Give a row of SAY for each of CUES."""
    says = cues.view(float).reshape(-1, len(_WEIGHTS)) @ _WEIGHTS
    return typed(says.ravel(), SAY).reshape(cues.shape)


@kernel
def cues_of(
    views: np.ndarray,
    groups: np.ndarray,
    sensors: np.ndarray,
    class_reach_m: np.ndarray,
    now_s: float,
) -> np.ndarray:
    """Give (objects, sensors) rows of CUES."""
    cues = np.zeros(groups.shape, CUES)
    for group, rows in enumerate(groups):
        lead, outside_m = views[lead_of(views, rows)], np.inf
        for index, sensor in enumerate(sensors):
            reach_m = class_reach_m[index, lead.class_id]
            outside_m = min(outside_m, beyond_m(sensor, reach_m, lead.centre, now_s))
        for index, sensor in enumerate(sensors):
            cue = cues[group, index]
            cue.covered = coverage(sensor, class_reach_m[index, lead.class_id], lead.centre)
            cue.freshness = freshness(sensor, now_s) * (index != lead.sensor)
            cue.one, cue.lead = 1.0, half_logit(lead.confidence)
            cue.lead_elapsed = min(abs(lead.elapsed_s), 1.0)
            cue.range = min(norm(lead.centre - sensor.origin), 80.0) / 25
            cue.edge = clip(outside_m / _EDGE_M + 1, 0.0, 1.0)
            cue.outside = clip(outside_m / _OUTSIDE_M, 0.0, 1.0)
            if rows[index] >= 0:
                _of_view(cue, views[rows[index]], lead)
    for index in range(len(sensors)):
        _of_sensor(cues, index, views, groups)
    return cues


@step
def _of_view(cue: Row, view: Row, lead: Row) -> None:
    cue.has_view, cue.confidence = 1.0, half_logit(view.estimate.confidence)
    both = view.variance + lead.variance, view.skew + lead.skew
    cue.apart = math.log1p(squared_length(*both, view.centre - lead.centre))
    cue.spread = math.log(view.variance) / 2
    # A sensor that has followed an object out of everyone's reach knows that it has left.
    cue.covered = max(cue.covered, cue.outside)


@step
def _of_sensor(cues: np.ndarray, index: int, views: np.ndarray, groups: np.ndarray) -> None:
    asked, recalled = 1.0, _USUAL_RECALL
    sure, spread, depth = _SPREAD_PRIOR, _SPREAD_PRIOR * _USUAL_SPREAD, 0.0
    for group, rows in enumerate(groups):
        own = views[rows[index]].estimate.confidence if rows[index] >= 0 else 0.0
        for other, row in enumerate(rows):
            if row >= 0 and other != index:
                weight = views[row].confidence ** 2 * cues[group, index].covered
                asked, recalled = asked + weight, recalled + weight * own
        if own and not views[rows[index]].estimate.report.unseen_s:
            view = views[rows[index]]
            along = (view.skew * (view.ray * view.ray).conjugate()).real / (
                squared(view.ray) + 1e-9
            )
            spread += own**2 * math.log(view.estimate.report.variances[0]) / 2
            sure, depth = sure + own**2, depth + own**2 * along / view.variance
    for group in range(len(groups)):
        cue = cues[group, index]
        cue.recall, cue.usual_spread, cue.depth = recalled / asked, spread / sure, depth / sure
        for other in cues[group]:
            cue.blame += max(other.apart - _USUAL_APART, 0.0) * (cue.usual_spread + cue.depth)
