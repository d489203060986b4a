"""Track-to-track association: which views of different sensors are on one object."""

import math

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.names import UNKNOWN
from grae3dmot.core.scalars import squared
from grae3dmot.core.spatial.sweep import clear, offer, shortlist_of, sorted_rows, sweep_of, window
from grae3dmot.tracking.engine.nms import is_riding
from grae3dmot.tracking.engine.state import Row
from grae3dmot.tracking.sensors.views import squared_length

# From a search on the training drives, where half or twice any of them moved HOTA by 0.1 at most.
_SLACK_M, _SLACK_PER_LENGTH = 0.25, 0.08  # an error that lasts, which no sensor sees in its boxes
_SLACK_PER_RANGE = 0.025  # and such an error along its ray
_DEGREES = 3.0  # of freedom of Student's distribution, since errors have heavy tails
_LOG_OTHER_DENSITY = -5.0  # of another object, per m²
_OTHER_CLASS_COST, _SIZE_COST, _HEIGHT_COST = 1.5, 3.0, 0.5  # in log odds
_BELIEF_WEIGHT = 1.5  # two likely views come before a nearer unlikely one
_TURN_S = 0.6  # the longest that one of two such tracks is missed while it has the better claim
_FURTHEST_M, _CANDIDATES = 12.0, 4  # for each view and each other sensor


@kernel
def grouped(views: np.ndarray, sensor_count: int, rule_rows: np.ndarray) -> np.ndarray:
    """Give each object's rows of `views` as (objects, sensors), with -1 where a sensor has none.

    The likeliest pairs are joined first, unless that would put two views of a sensor together.
    A view that is left over for that reason is dropped, if it only takes turns with the other.
    """
    pairs, costs = _candidates(views, sensor_count, rule_rows[0])
    leaders, bits = np.full(len(views), 0), np.full(len(views), 0)
    for row, view in enumerate(views):
        leaders[row], bits[row] = row, 1 << view.sensor
    for pair in sorted_rows(costs):
        a, b = _leader(leaders, pairs[pair, 0]), _leader(leaders, pairs[pair, 1])
        if not bits[a] & bits[b]:
            leaders[max(a, b)], bits[min(a, b)] = min(a, b), bits[a] | bits[b]
    groups = np.full((len(views), sensor_count), -1)
    for row, view in enumerate(views):
        groups[_leader(leaders, row), view.sensor] = row
    for pair in range(len(pairs)):
        own, other = pairs[pair, 0], _leader(leaders, pairs[pair, 1])
        is_alone = leaders[own] == own and bits[own] == 1 << views[own].sensor
        twin = groups[other, views[own].sensor]
        if is_alone and twin >= 0 and _take_turns(views[own], views[twin], views[pairs[pair, 1]]):
            bits[own] = 0
    count = 0
    for row in range(len(views)):
        if leaders[row] == row and bits[row]:
            for sensor in range(sensor_count):
                groups[count, sensor] = groups[row, sensor]
            count += 1
    return groups[:count]


@step
def _take_turns(view: Row, twin: Row, other: Row) -> bool:
    """A noisy sensor may have two tracks on an object that a better one, the `other`, detects.

    It never detects both at once.
    """
    unseen_s, twin_s = view.estimate.report.unseen_s, twin.estimate.report.unseen_s
    is_better = not other.estimate.report.unseen_s and other.variance < view.variance
    return is_better and unseen_s != twin_s and twin_s <= max(unseen_s, _TURN_S)


@step
def _leader(leaders: np.ndarray, row: int) -> int:
    while leaders[row] != row:
        row = leaders[row]
    return row


@step
def _candidates(views: np.ndarray, sensor_count: int, rules: Row) -> tuple[np.ndarray, np.ndarray]:
    """The (E, 2) pairs of rows that are more likely one object than two, and their (E, 1) costs."""
    sweep, best = sweep_of(views), shortlist_of(_CANDIDATES * sensor_count)
    most, count = len(views) * len(best.rows), 0
    pairs, costs = np.full((most, 2), 0), np.empty((most, 1))
    for row, view in enumerate(views):
        clear(best)
        for place in window(sweep, view.centre, _FURTHEST_M):
            if squared(sweep.centres[place] - view.centre) < _FURTHEST_M**2:
                other = views[sweep.rows[place]]
                odds = _log_odds(view, other, rules) if other.sensor != view.sensor else 0.0
                if odds > 0:
                    odds += _BELIEF_WEIGHT * math.log(_belief(view) * _belief(other))
                    offer(best, sweep.rows[place], -odds)
        for place, partner in enumerate(best.rows):
            if partner >= 0:
                pairs[count, 0], pairs[count, 1], costs[count, 0] = row, partner, best.costs[place]
                count += 1
    return pairs[:count], costs[:count]


@step
def _belief(view: Row) -> float:
    return 0.01 + (view.confidence + view.estimate.seen_confidence) / 2


@step
def _log_odds(view: Row, other: Row, rules: Row) -> float:
    """Of one object against two."""
    if is_riding(view, other) or not (rules.merge_classes or view.class_id == other.class_id):
        return -np.inf
    a, b = view.estimate.report.box, other.estimate.report.box
    lengths = max(a[3], a[4]), max(b[3], b[4])
    variance = view.variance + other.variance + (_SLACK_M + _SLACK_PER_LENGTH * max(lengths)) ** 2
    skew = view.skew + other.skew
    for ray in (view.ray * _SLACK_PER_RANGE, other.ray * _SLACK_PER_RANGE):
        variance, skew = variance + squared(ray) / 2, skew + ray * ray / 2
    distance = squared_length(variance, skew, other.centre - view.centre)
    odds = -(_DEGREES / 2 + 1) * math.log1p(distance / _DEGREES)
    odds -= math.log(variance**2 - squared(skew)) / 2 + _LOG_OTHER_DENSITY
    odds -= rules.use_height * _HEIGHT_COST * (2 * (a[2] - b[2]) / (a[5] + b[5])) ** 2
    if view.role != UNKNOWN and other.role != UNKNOWN:  # a cluster of points has any shape
        odds -= _OTHER_CLASS_COST * (view.class_id != other.class_id)
        odds -= _SIZE_COST * math.log(lengths[0] / lengths[1]) ** 2
    return odds
