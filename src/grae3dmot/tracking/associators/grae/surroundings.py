"""What the other tracks say about each one: its rivals and its company."""

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import exp32, squared
from grae3dmot.core.spatial.sweep import sweep_of
from grae3dmot.tracking.engine.nms import on_one_level
from grae3dmot.tracking.engine.state import LENGTH, RANK, VALUE, Row

_AROUND_M = 10.0

# `own` counts tracks of the same class, and `other` those of the rest.
SURROUNDINGS = np.dtype(
    [
        ("own_score", float),  # of the strongest track in the same place
        ("other_score", float),
        ("own_rank", float),  # the same by rank
        ("other_rank", float),
        ("own_close", float),  # summed confidence close by
        ("other_close", float),
        ("own_around", float),  # and further around
    ]
)


@step
def surroundings_of(tracks: np.ndarray, history: np.ndarray, rules: Row) -> np.ndarray:
    """Give rows of SURROUNDINGS, which sum up the tracks within 10 m of each."""
    (rows, centres), near = sweep_of(tracks), np.full(len(tracks), 0)
    sums, stop = np.zeros(len(tracks), SURROUNDINGS), 0
    for place, row in enumerate(rows):
        centre, count = centres[place], 0
        while stop < len(rows) and centres[stop].real - centre.real <= _AROUND_M:
            stop += 1
        for later in range(place + 1, stop):  # without a branch, which could not be predicted
            near[count] = rows[later]
            count += squared(centres[later] - centre) <= _AROUND_M**2
        for index in range(count):
            track, other = tracks[row], tracks[near[index]]
            gap = squared(other.centre - centre)
            if gap >= 9 or on_one_level(track.last, other.last, rules):
                _add(sums[row], track, other, history[near[index]], gap)
                _add(sums[near[index]], other, track, history[row], gap)
    return sums


@step
def _add(sums: Row, track: Row, other: Row, past: Row, gap: float) -> None:
    """Count an `other` track, with its `past`, at the squared distance `gap`."""
    length, own = track.sizes[LENGTH], other.class_id == track.class_id
    weight = other.confidence * (1 if other.misses else 2) * (1 - gap / _AROUND_M**2)
    spreads = gap / (1 + length) ** 2
    close = weight * exp32(-min(spreads, 16.0)) * (spreads < 16)
    sums.own_close += close * own
    sums.other_close += close * (not own)
    sums.own_around += weight * own
    if gap <= 9:
        closeness = exp32(-gap / (0.5 + 0.25 * length) ** 2)
        score, rank = closeness * past.slow[VALUE], closeness * past.slow[RANK]
        sums.own_score = max(sums.own_score, score * own)
        sums.own_rank = max(sums.own_rank, rank * own)
        sums.other_score = max(sums.other_score, score * (not own))
        sums.other_rank = max(sums.other_rank, rank * (not own))
