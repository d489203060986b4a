"""What the other tracks say about each one: its rivals, its company, and what hides it."""

import math
from typing import NamedTuple

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.tracking.scalars import clip, is_known, norm, squared
from grae3dmot.tracking.search import Sweep, window
from grae3dmot.tracking.selection import on_one_level
from grae3dmot.tracking.state import HEIGHT, LARGE_M, LENGTH, RANK, VALUE, WIDTH, Row

_AROUND_M = 10.0
_MOST_SHADOWS = 64


class Surroundings(NamedTuple):
    """`own` counts tracks of the same class, and `other` those of the rest."""

    own_score: float  # of the strongest track in the same place
    other_score: float
    own_rank: float  # the same by rank
    other_rank: float
    own_close: float  # summed confidence close by
    other_close: float
    own_around: float  # and further around
    hidden: float  # the share of it that likely tracks hide from the ego
    reach_m: float  # how far from the ego the detector reports boxes of its class


class Shadows(NamedTuple):
    """Likely tracks as the ego sees them."""

    rays: np.ndarray  # unit vectors
    shapes: np.ndarray  # (S, 3) distance, half the angle that it covers, and height


@step
def shadows_of(tracks: np.ndarray, stream: Row) -> Shadows:
    rays, shapes = np.empty(_MOST_SHADOWS, np.complex128), np.empty((_MOST_SHADOWS, 3))
    count = 0
    for track in tracks:
        if is_known(stream.ego) and track.confidence > 0.5 and count < _MOST_SHADOWS:
            rays[count], shapes[count, 0], shapes[count, 1] = _outline(track, stream)
            shapes[count, 2] = track.sizes[HEIGHT]
            count += 1
    return Shadows(rays[:count], shapes[:count])


@step
def _outline(track: Row, stream: Row) -> tuple[complex, float, float]:
    distance = norm(track.centre - stream.ego) + 1e-3
    ray = (track.centre - stream.ego) / distance
    aspect = ray * track.last.heading.conjugate()
    across = abs(aspect.imag) * track.sizes[LENGTH] + abs(aspect.real) * track.sizes[WIDTH]
    return ray, distance, min(across / 2 / distance, 1.0)


@step
def _hidden(track: Row, shadows: Shadows, stream: Row) -> float:
    ray, distance, half = _outline(track, stream)
    covered = 0.0
    for row in range(len(shadows.rays)):
        between, other_half = shadows.rays[row] * ray.conjugate(), shadows.shapes[row, 1]
        if between.real > 0 and shadows.shapes[row, 0] < distance - 1:
            width = min(half + other_half - abs(between.imag), 2 * other_half)
            height = min(shadows.shapes[row, 2] / track.sizes[HEIGHT], 1.0)
            covered += clip(width / (2 * half), 0.0, 1.0) * height
    return min(covered, 1.5)


@step
def surroundings_of(
    row: int, tracks: np.ndarray, sweep: Sweep, shadows: Shadows, stream: Row, rules: Row
) -> Surroundings:
    track, length = tracks[row], tracks[row].sizes[LENGTH]
    own_score = other_score = own_rank = other_rank = own_close = other_close = around = 0.0
    for place in window(sweep, track.centre, _AROUND_M):
        gap = squared(sweep.centres[place] - track.centre)
        if gap > _AROUND_M**2 or sweep.rows[place] == row:
            continue
        other = tracks[sweep.rows[place]]
        if gap < 9 and not on_one_level(track.last, other.last, rules):
            continue
        closeness = math.exp(-gap / (0.5 + 0.25 * length) ** 2) if gap <= 9 else 0.0
        weight = other.confidence * (1 if other.misses else 2) * (1 - gap / _AROUND_M**2)
        spreads = gap / (1 + length) ** 2
        close = weight * math.exp(-spreads) if spreads < 16 else 0.0
        if other.class_id == track.class_id:
            own_score = max(own_score, closeness * other.slow[VALUE])
            own_rank = max(own_rank, closeness * other.slow[RANK])
            own_close += close
            around += weight
        else:
            other_score = max(other_score, closeness * other.slow[VALUE])
            other_rank = max(other_rank, closeness * other.slow[RANK])
            other_close += close
    hidden = _hidden(track, shadows, stream) if len(shadows.rays) else 0.0
    reach_m = stream.reach_m[int(length > LARGE_M)]
    return Surroundings(
        own_score,
        other_score,
        own_rank,
        other_rank,
        own_close,
        other_close,
        around,
        hidden,
        reach_m,
    )
