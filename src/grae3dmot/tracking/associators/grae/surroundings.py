"""What the other tracks say about each one: its rivals and its company."""

import math
from typing import NamedTuple

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import squared
from grae3dmot.core.spatial.sweep import Sweep, window
from grae3dmot.tracking.engine.nms import on_one_level
from grae3dmot.tracking.engine.state import LENGTH, RANK, VALUE, Row

_AROUND_M = 10.0


class Surroundings(NamedTuple):
    """`own` counts tracks of the same class, and `other` those of the rest."""

    own_score: float  # of the strongest track in the same place
    other_score: float
    own_rank: float  # the same by rank
    other_rank: float
    own_close: float  # summed confidence close by
    other_close: float
    own_around: float  # and further around


@step
def surroundings_of(
    row: int, tracks: np.ndarray, history: np.ndarray, sweep: Sweep, rules: Row
) -> Surroundings:
    """Sum up the tracks within 10 m of the one in `row`."""
    track, length = tracks[row], tracks[row].sizes[LENGTH]
    own_score = other_score = own_rank = other_rank = own_close = other_close = around = 0.0
    for place in window(sweep, track.centre, _AROUND_M):
        gap = squared(sweep.centres[place] - track.centre)
        if gap > _AROUND_M**2 or sweep.rows[place] == row:
            continue
        other, slow = tracks[sweep.rows[place]], history[sweep.rows[place]].slow
        if gap < 9 and not on_one_level(track.last, other.last, rules):
            continue
        closeness = math.exp(-gap / (0.5 + 0.25 * length) ** 2) if gap <= 9 else 0.0
        weight = other.confidence * (1 if other.misses else 2) * (1 - gap / _AROUND_M**2)
        spreads = gap / (1 + length) ** 2
        close = weight * math.exp(-spreads) if spreads < 16 else 0.0
        if other.class_id == track.class_id:
            own_score = max(own_score, closeness * slow[VALUE])
            own_rank = max(own_rank, closeness * slow[RANK])
            own_close += close
            around += weight
        else:
            other_score = max(other_score, closeness * slow[VALUE])
            other_rank = max(other_rank, closeness * slow[RANK])
            other_close += close
    return Surroundings(
        own_score, other_score, own_rank, other_rank, own_close, other_close, around
    )
