"""An object's confidence: that of its surest view, moved by what each other sensor has to say.

    logit(confidence) = logit(the lead's) + Σ_sensors freshness · say

A sensor's say is weights · cues. It counts against the object only as far as the sensor covers the
object's place and class, so where no other sensor has a say, the lead decides as it would alone.
"""

import math

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import clip, half_logit, norm
from grae3dmot.tracking.engine.state import LARGE_M, Row
from grae3dmot.tracking.sensors.coverage import coverage, freshness
from grae3dmot.tracking.sensors.views import squared_distance

CUE_NAMES = [
    "has_view",
    "covered",
    "freshness",
    "one",
    "lead",
    "lead_youth",
    "lead_missed",
    "range",
    "small",
    "recall",
    "lead_precision",
    "precision",
    "confidence",
    "seen",
    "missed",
    "youth",
    "apart",
    "same_class",
    "crowd",
    "spread",
    "elapsed",
]
CUES = np.dtype([(name, float) for name in CUE_NAMES])
_USUAL_AGREEMENT = 0.7  # one made-up object has it, which keeps a frame with few objects mild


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
        lead = views[lead_of(views, rows)]
        for index, sensor in enumerate(sensors):
            cue = cues[group, index]
            cue.covered = coverage(sensor, class_reach_m[index, lead.class_id], lead.centre)
            cue.freshness = freshness(sensor, now_s) * (index != lead.sensor)
            cue.one, cue.lead = 1.0, half_logit(lead.confidence)
            cue.lead_youth = 1 / lead.estimate.report.hits
            cue.lead_missed = lead.estimate.report.unseen_s > 0
            cue.range = min(norm(lead.centre - sensor.origin), 80.0) / 25
            cue.small = lead.estimate.report.box[3] < LARGE_M
            cue.elapsed = min(abs(now_s - sensor.time_s), 1.0)
            cue.crowd = 1 - 2 / len(sensors)
            if rows[index] >= 0:
                view = views[rows[index]]
                cue.has_view, cue.confidence = 1.0, half_logit(view.estimate.confidence)
                cue.seen = half_logit(view.estimate.seen_confidence)
                cue.missed = view.estimate.report.unseen_s > 0
                cue.youth = 1 / view.estimate.report.hits
                cue.apart = math.log1p(squared_distance(view, lead, 0.0))
                cue.same_class = view.class_id == lead.class_id
                cue.spread = math.log(view.variance + lead.variance) / 2
    _note_agreement(cues, views, groups)
    return cues


@step
def _note_agreement(cues: np.ndarray, views: np.ndarray, groups: np.ndarray) -> None:
    """How far the sensors confirm each other in this frame, where they cover the same places.

    A sensor's recall is its mean confidence in the others' sure objects, and its precision is
    theirs in its own.
    """
    count = groups.shape[1]
    sums, weights = np.full((2, count), _USUAL_AGREEMENT), np.full((2, count), 1.0)
    for group, rows in enumerate(groups):
        for asked, answer in enumerate(rows):
            cue = cues[group, asked]
            belief = views[answer].confidence if answer >= 0 else 0.0
            fresh = views[answer].freshness if answer >= 0 else cue.freshness
            for asking, row in enumerate(rows):
                if row >= 0 and asking != asked:
                    weight = views[row].confidence ** 2 * cue.covered * fresh
                    for side, sensor in enumerate((asked, asking)):
                        sums[side, sensor] += weight * belief
                        weights[side, sensor] += weight
    for group, rows in enumerate(groups):
        lead = views[lead_of(views, rows)].sensor
        for sensor in range(count):
            cues[group, sensor].recall = sums[0, sensor] / weights[0, sensor]
            cues[group, sensor].precision = sums[1, sensor] / weights[1, sensor]
            cues[group, sensor].lead_precision = sums[1, lead] / weights[1, lead]


@step
def lead_of(views: np.ndarray, rows: np.ndarray) -> int:
    """The row of a group's surest view."""
    lead = -1
    for row in rows:
        if row >= 0 and (lead < 0 or views[row].confidence > views[lead].confidence):
            lead = row
    return lead


FITTED = {
    "support": {
        "one": 3.48,
        "lead": -0.24,
        "lead_youth": -0.72,
        "lead_missed": -0.28,
        "range": -0.26,
        "small": -0.27,
        "recall": -1.88,
        "lead_precision": 0.07,
        "precision": -2.03,
        "crowd": 0.27,
        "elapsed": 1.12,
        "confidence": 0.18,
        "seen": 0.15,
        "missed": -0.51,
        "youth": 0.04,
        "apart": -0.17,
        "same_class": 0.68,
        "spread": -0.05,
    },
    "doubt": {
        "one": -0.33,
        "lead": -0.15,
        "lead_youth": -0.94,
        "lead_missed": 0.01,
        "range": 0.72,
        "small": -0.18,
        "recall": -1.82,
        "lead_precision": 1.93,
        "precision": -1.19,
        "crowd": -1.05,
        "elapsed": 0.56,
    },
    "log_trust": {
        "confidence": 0.16,
        "missed": -0.05,
        "youth": -0.83,
        "elapsed": 0.01,
        "recall": 1.18,
        "precision": -0.69,
        "range": 0.57,
    },
    "sharpness": {"one": 1.28, "small": 0.7},
}
SAY = np.dtype([(name, float) for name in FITTED])
WEIGHTS = np.array([[own.get(cue, 0.0) for own in FITTED.values()] for cue in CUE_NAMES])

_HEARD = 0.55  # the freshness down to which a sensor's floor still holds
# Shares of `floor_score`. What a sensor alone would output stays until the others have brought its
# confidence this low. They trade missed objects against false rows, as the floor's own numbers do.
_DOUBTED, _DOUBTED_IF_STRONG = 0.6, 0.2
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
    """Set each report's score, and say which are output."""
    floor, shown = rule_rows[0].floor_score, np.full(len(reports), False)
    for group, report in enumerate(reports):
        own, moved = views[lead_of(views, groups[group])].confidence, 0.0
        for sensor, cue in enumerate(cues[group]):
            say = says[group, sensor]
            said = say.support if cue.has_view else min(say.doubt, 0.0)
            moved += cue.freshness * said * (cue.covered if said < 0 else 1.0)
        odds = math.exp(clip(moved, -30.0, 30.0))
        confidence = own * odds / (1 - own + own * odds)
        is_output = is_detected = is_floored = False
        for row in groups[group]:
            if row >= 0:
                estimate = views[row].estimate
                is_output |= estimate.is_output
                is_detected |= not estimate.report.unseen_s
                if estimate.is_output and views[row].freshness > _HEARD:
                    is_floored |= _keeps_floor(estimate, confidence, own, floor)
        report.score = max(confidence, floor * is_floored)
        wanted = is_output or (is_detected and confidence > own * _MOVED)
        shown[group] = wanted and report.score >= classes[report.class_id].min_output_score
    return shown


@step
def _keeps_floor(estimate: Row, confidence: float, own: float, floor: float) -> bool:
    """No other sensor can hide a strong detection that its own sensor believes in."""
    if estimate.is_strong and estimate.confidence >= floor:
        return True
    doubted = floor * (_DOUBTED_IF_STRONG if estimate.is_strong else _DOUBTED)
    return estimate.report.score >= floor and confidence >= min(own / _MOVED, doubted)
