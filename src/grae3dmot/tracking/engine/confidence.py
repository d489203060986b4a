"""The confidence that the engine itself has in a track, and the floor under any associator's."""

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import norm
from grae3dmot.tracking.engine.state import LARGE_M, LENGTH, Row

_KEPT_PER_MISS = 0.6  # of the plain confidence
_UNDOUBTED = 0.6  # the least confidence where all scores are equal
_FEW_BOXES = 16  # too few scores to rank

# These trade plainly seen objects and blinks against false rows, as benchmarks/tables.py counts.
FAIR_SHARE = 0.8  # of `strong_precision`: the share of real boxes at a fair score
# The shares of the floor that a track needs to be lifted to it. Weak boxes on people and bicycles
# are doubted most often, and hiding them is the worst mistake.
_FAIR_SMALL, _FAIR_LARGE = 0.13, 0.7  # with a fair score
_HELD, _HELD_MISSED = 0.33, 0.75  # if it was held in the last frame
_SHORT_MISS_S, _COAST_S = 1.1, 0.55  # the longest miss for that, and for an established track
_ESTABLISHED_HITS, _ESTABLISHED_PRESENCE = 20, 0.95  # such a track needs none, while in reach
_LEAST_REACH_M = 30.0  # a shorter reach is the scene's, and not the detector's


@step
def detector_score(track: Row, rules: Row) -> float:
    """The score of the track's last detection, lowered while it is missed."""
    return track.last.score * (rules.missed_score_factor if track.misses else 1.0)


@step
def plain_confidence(track: Row, stream: Row, rules: Row) -> float:
    """The confidence for an associator that has none of its own.

    It is a track's recent scores against the stream's best, or else its presence where even the
    weakest boxes last.
    """
    if not rules.rank_scores:
        return detector_score(track, rules)
    relative = track.recent_score / stream.best_score if stream.best_score else 1.0
    confidence = max(relative, track.presence * stream.weakest_persistence**4)
    return max(confidence * _KEPT_PER_MISS**track.misses, least_confidence(track, stream, rules))


@step
def least_confidence(track: Row, stream: Row, rules: Row) -> float:
    """What a detected track gets at least, where ranking its score tells nothing."""
    if track.misses or not rules.rank_scores:
        return 0.0
    if stream.best_score == stream.lowest_score:  # whoever gave the boxes has already chosen them
        return _UNDOUBTED
    # Until there are enough scores to rank, a score is taken at its value.
    return track.last.score * min(1.5 - stream.boxes / _FEW_BOXES, 1.0)


@step
def deserves_floor(track: Row, stream: Row, fair_score: float, rules: Row) -> bool:
    """Whether a track gets at least `floor_score`, however little the associator believes in it."""
    share = track.confidence / rules.floor_score
    if track.misses:
        brief = track.misses == 1 or track.unseen_s <= _COAST_S
        coasts = brief and _is_established(track) and not _has_left(track, stream)
        hopeful = share >= _HELD_MISSED and track.unseen_s <= _SHORT_MISS_S
        return track.is_held and (coasts or hopeful)
    if track.last.score >= stream.strong_score or (track.is_held and share >= _HELD):
        return True
    least = _FAIR_LARGE if track.sizes[LENGTH] > LARGE_M else _FAIR_SMALL
    return track.last.score >= fair_score and share >= least


@step
def _is_established(track: Row) -> bool:
    return track.hits >= _ESTABLISHED_HITS and track.last_presence >= _ESTABLISHED_PRESENCE


@step
def _has_left(track: Row, stream: Row) -> bool:
    reach_m = stream.reach_m[int(track.sizes[LENGTH] > LARGE_M)]
    return reach_m > _LEAST_REACH_M and norm(track.centre - stream.ego) > reach_m
