"""The confidence that the engine itself has in a track."""

from grae3dmot.core.compiled import step
from grae3dmot.tracking.engine.state import Row

_KEPT_PER_MISS = 0.6  # of the plain confidence
_UNDOUBTED = 0.6  # the least confidence where all scores are equal
_FEW_BOXES = 16  # too few scores to rank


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
