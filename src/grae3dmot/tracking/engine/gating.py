"""Gating: which detections a track may take."""

import math

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.names import UNKNOWN
from grae3dmot.core.scalars import norm, squared
from grae3dmot.core.spatial.sweep import (
    clear,
    cost_to_beat,
    find_nearest,
    offer,
    shortlist_of,
    sweep_of,
    window,
)
from grae3dmot.tracking.engine.height import height_miss
from grae3dmot.tracking.engine.kalman import top_speed
from grae3dmot.tracking.engine.nms import is_riding
from grae3dmot.tracking.engine.state import LENGTH, WIDTH, Row

_ALONG_M, _ALONG_PER_LENGTH, _ACROSS_M = 1.5, 0.3, 2.0  # the gate of a track that is known exactly
_SIGMAS = 3.5  # of the predicted centre, which widen it
_FURTHEST_M = 40.0  # without `fast_births`
_LIKE_SIZE = 0.6  # the least ratio of the sides of boxes of two classes on one object
_OTHER_CLASS_M, _OTHER_CLASS_PER_LENGTH, _MOST_OTHER_CLASS_M = 1.0, 0.4, 6.0  # their reach


@kernel
def gated_pairs(
    detections: np.ndarray, tracks: np.ndarray, rules: np.ndarray, count: int, other_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of tracks, rising, and of detections: each track's `count` nearest within its gate.

    `other_count` adds close boxes of other classes, as evidence. A `count` of 0 gives every pair.
    """
    most = len(tracks) * (count + other_count + 1 if count else len(detections))
    track_rows, detection_rows, found = np.full(most, 0), np.full(most, 0), 0
    if not count:
        for pair in range(most):
            track_rows[pair], detection_rows[pair] = pair // len(detections), pair % len(detections)
        return track_rows, detection_rows
    sweep, rule, near = sweep_of(detections), rules[0], np.full(len(detections), 0)
    own, others = shortlist_of(count), shortlist_of(other_count + 1)
    for row, track in enumerate(tracks):
        along, across = gate(track, rule)
        radius, unturn = max(along, across), track.last.heading.conjugate()
        radius = radius if rule.fast_births else min(radius, _FURTHEST_M)
        # The next lane is further from a new track than it seems.
        squeeze = min(across / along, 1.0) ** 2 if rule.fast_births and track.hits == 1 else 1.0
        clear(own)
        within = 0
        for place in window(sweep, track.centre, radius):  # a branch here could not be predicted
            near[within] = box = sweep.rows[place]
            allowed = rule.merge_classes | (detections[box].class_id == track.class_id)
            within += allowed & (squared(sweep.centres[place] - track.centre) <= radius**2)
        for box in near[:within]:
            offset = (detections[box].centre - track.centre) * unturn
            cost = norm(complex(offset.real * squeeze, offset.imag))
            if cost <= cost_to_beat(own) and may_be(track, detections[box], rule):
                offer(own, box, cost)
        for box in own.rows:
            if box >= 0:
                offset = (detections[box].centre - track.centre) * unturn
                if (offset.real / along) ** 2 + (offset.imag / across) ** 2 <= 1:
                    track_rows[found], detection_rows[found] = row, box
                    found += 1
        if other_count:  # one more than asked for, since the nearest is often of the track's class
            find_nearest(sweep, track.centre, others)
            reach = min(
                _OTHER_CLASS_M + _OTHER_CLASS_PER_LENGTH * track.sizes[LENGTH], _MOST_OTHER_CLASS_M
            )
            for place, box in enumerate(others.rows):
                if others.costs[place] <= reach and not may_be(track, detections[box], rule):
                    track_rows[found], detection_rows[found] = row, box
                    found += 1
    return track_rows[:found], detection_rows[:found]


@step
def gate(track: Row, rules: Row) -> tuple[float, float]:
    """Half axes, along and across the heading, of the ellipse in which a track may be found."""
    spread = math.sqrt(track.position_variance)
    along = _ALONG_M + _ALONG_PER_LENGTH * track.sizes[LENGTH] + _SIGMAS * spread
    if rules.fast_births and track.hits == 1 and track.misses < 2:
        along = max(along, _ALONG_M + top_speed(track) * min(track.unseen_s, 1.0))
    return along, _ACROSS_M + min(_SIGMAS * spread, 1 + spread)


@step
def may_be(track: Row, box: Row, rules: Row) -> bool:
    """Whether a box is of the track's class or, where classes merge, of about its size."""
    alike = box.class_id == track.class_id or _may_merge(track, box, rules)
    return alike and not (rules.use_height and height_miss(track, box) > 1)


@step
def _may_merge(track: Row, box: Row, rules: Row) -> bool:
    if not rules.merge_classes or is_riding(box, track.last):
        return False
    if box.role == UNKNOWN or track.last.role == UNKNOWN:  # a cluster of points has any shape
        return True
    length, width = box.sizes[LENGTH] / track.sizes[LENGTH], box.sizes[WIDTH] / track.sizes[WIDTH]
    return min(length, width) > _LIKE_SIZE and max(length, width) < 1 / _LIKE_SIZE
