"""An object's confidence: that of its surest view, moved by what each other sensor has to say.

    logit(confidence) = logit(the lead's) + Σ_sensors freshness · say

A say counts against the object only as far as the sensor covers its place and class. So where no
other sensor could have seen it, the lead decides as it would alone.
"""

import math

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import clip
from grae3dmot.tracking.engine.state import LARGE_M
from grae3dmot.tracking.sensors.views import lead_of

_HEARD = 0.55  # the freshness down to which a sensor's floor holds
# Shares of `floor_score`. What a sensor alone would output stays until the others have brought its
# confidence this low. They trade missed objects against false rows, as the floor's own numbers do.
_DOUBTED, _DOUBTED_IF_STRONG = 0.85, 0.3
_SMALL_SHARE = 0.6  # of those for a person or a bicycle, since hiding one is the worst mistake
_MOVED = 1.05  # a confidence within this factor of the lead's own has not been moved


@kernel
def judged(
    reports: np.ndarray,
    views: np.ndarray,
    groups: np.ndarray,
    cues: np.ndarray,
    says: np.ndarray,
    classes: np.ndarray,
    rule_rows: np.ndarray,
) -> np.ndarray:
    """Set each report's score, and say which are output. `classes` are rows of CLASS."""
    floor, shown = rule_rows[0].floor_score, np.full(len(reports), False)
    for group, report in enumerate(reports):
        rows, moved = groups[group], 0.0
        for sensor, cue in enumerate(cues[group]):
            say = (
                says[group, sensor].support if cue.has_view else min(says[group, sensor].doubt, 0.0)
            )
            moved += cue.freshness * say * (cue.covered if say < 0 else 1.0)
        own, odds = views[lead_of(views, rows)].confidence, math.exp(clip(moved, -30.0, 30.0))
        confidence = own * odds / (1 - own + own * odds)
        is_floored = _keeps_floor(views, rows, confidence, own, cues[group, 0].outside > 0, floor)
        report.score, wanted = max(confidence, floor * is_floored), False
        for row in rows:
            if row >= 0:
                is_detected = not views[row].estimate.report.unseen_s
                wanted |= views[row].estimate.is_output or (
                    is_detected and confidence > own * _MOVED
                )
        shown[group] = wanted and report.score >= classes[report.class_id].min_output_score
    return shown


@step
def _keeps_floor(
    views: np.ndarray, rows: np.ndarray, confidence: float, own: float, has_left: bool, floor: float
) -> bool:
    """No sensor can hide what two agree on, or a strong detection that its own sensor believes."""
    agreeing = 0
    for row in rows:
        if row >= 0 and views[row].freshness > _HEARD:
            estimate = views[row].estimate
            if estimate.is_output and estimate.report.score >= floor:
                agreeing += not has_left and not views[row].elapsed_s
                is_plain = estimate.is_strong and estimate.confidence >= floor
                is_plain &= not (has_left and views[row].elapsed_s)
                doubted = floor * (_DOUBTED_IF_STRONG if estimate.is_strong else _DOUBTED)
                doubted *= 1.0 if estimate.report.box[3] > LARGE_M else _SMALL_SHARE
                if agreeing > 1 or is_plain or confidence >= min(own / _MOVED, doubted):
                    return True
    return False
