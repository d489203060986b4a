"""A track's detections vote on its class, and on which end is its front."""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.names import UNKNOWN
from grae3dmot.core.scalars import is_known, wrap
from grae3dmot.core.spatial.heading import heading_vote
from grae3dmot.tracking.engine.kalman import bulk
from grae3dmot.tracking.engine.state import CLASS_SLOTS, Row

_KEPT_VOTES = 0.95  # of the votes on the class, at each detection
_CLASS_LEAD = 1.25  # a class that has been output changes only against this many times its votes
UNKNOWN_SHARE = 1e-9  # of a vote, so that `unknown` wins only while no other class has one
_MOST_FACING = 8.0  # votes, so that a wrong heading can still turn round
_TURN_MARGIN = 1.0  # a heading that has been output turns round only against this many votes
_WILD_TURN, _WILD_TURN_PER_S = 0.45, 0.8  # radians; no vehicle turns further between detections
_WILD_S = 0.25  # wild yaws that last longer are believed


@step
def start_votes(track: Row, box: Row) -> None:
    """Take a new track's class and heading from its first detection."""
    track.class_id, track.facing = box.class_id, _facing_vote(box)
    vote_on_class(track, box)


@step
def vote_on_class(track: Row, box: Row) -> None:
    """Give a track the class with the most votes. It keeps count of its likeliest few.

    A strong detection has a large vote, which it splits by score with a box merged into it.
    """
    for slot in range(CLASS_SLOTS):
        track.class_votes[slot] *= _KEPT_VOTES
    own = box.score * (UNKNOWN_SHARE if box.role == UNKNOWN else 1.0)
    vote = (1 / (1.1 - box.strength)) / (box.score + box.rival_score + 1e-12)
    _add_vote(track, box.class_id, box.kind, vote * own + UNKNOWN_SHARE**2)
    if box.rival_class >= 0:
        _add_vote(track, box.rival_class, box.rival_kind, vote * box.rival_score)
    most = 0.0
    for slot in range(CLASS_SLOTS):
        held = track.was_likely and track.class_ids[slot] == track.class_id
        votes = track.class_votes[slot] * (_CLASS_LEAD if held else 1.0)
        if votes > most:
            most, best = votes, slot
    track.class_id, track.kind = track.class_ids[best], track.class_kinds[best]


@step
def _add_vote(track: Row, class_id: int, kind: int, vote: float) -> None:
    slot = add_vote(track, class_id, vote)
    if slot >= 0:
        track.class_kinds[slot] = kind


@step
def add_vote(track: Row, class_id: int, vote: float) -> int:
    """Count a vote of a track or a report. Gives the slot if the class is new there, or else -1."""
    chosen = 0
    for slot in range(CLASS_SLOTS):
        if track.class_ids[slot] == class_id and track.class_votes[slot]:
            track.class_votes[slot] += vote
            return -1
        if track.class_votes[slot] < track.class_votes[chosen]:
            chosen = slot
    if vote <= track.class_votes[chosen] / 2:
        return -1
    track.class_ids[chosen], track.class_votes[chosen] = class_id, vote
    return chosen


@step
def vote_on_heading(track: Row, earlier: complex, stream: Row) -> None:
    """Turn `track.last` round if the evidence so far says that its detector swapped the ends.

    A vehicle's wild yaw is replaced by the `earlier` heading, unless such yaws go on.
    """
    box, before = track.last, math.atan2(earlier.imag, earlier.real)
    turn = wrap(box.yaw - before, np.pi)
    wild = abs(turn) > _WILD_TURN + _WILD_TURN_PER_S * track.unseen_s
    if wild and track.wild_s < _WILD_S and track.hits > 1 and bulk(track) > 0.5:
        track.wild_s += track.unseen_s
        box.heading, box.yaw, track.yaw_jump = earlier, before, -track.yaw_lag
        return
    track.wild_s = 0.0
    if wild:  # the track was wrong, and there is nothing to smooth
        track.yaw_jump = 0.0
    alignment = (box.heading * earlier.conjugate()).real
    agrees = 1.0 if alignment >= 0 else -1.0
    speed = agrees * (track.velocity * box.heading.conjugate()).real
    track.facing += _facing_vote(box) * heading_vote(alignment, speed, is_known(stream.ego))
    if track.facing < -_TURN_MARGIN * track.was_likely:
        track.facing, agrees = -track.facing, -agrees
    track.facing = min(track.facing, _MOST_FACING)
    if agrees < 0:
        box.heading, box.yaw = -box.heading, box.yaw + np.pi


@step
def _facing_vote(box: Row) -> float:
    return 0.1 + box.strength**3
