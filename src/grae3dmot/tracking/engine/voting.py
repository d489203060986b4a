"""A track's detections vote on its class, and on which end is its front."""

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import is_known
from grae3dmot.core.spatial.heading import heading_vote
from grae3dmot.tracking.engine.state import Row

_KEPT_VOTES = 0.95  # of the votes on the class, at each detection
_CLASS_LEAD = 1.25  # a class that has been output changes only against this many times its votes
_MOST_FACING = 8.0  # votes, so that a wrong heading can still turn round
_TURN_MARGIN = 1.0  # a heading that has been output turns round only against this many votes


@step
def start_votes(track: Row, box: Row) -> None:
    """Take a new track's class and heading from its first detection."""
    track.class_id, track.kind, track.rival_class = box.class_id, box.kind, -1
    track.facing = _facing_vote(box)
    vote_on_class(track, box)


@step
def vote_on_class(track: Row, box: Row) -> None:
    """A track has the class with the most votes, and keeps count of one rival."""
    track.votes *= _KEPT_VOTES
    track.rival_votes *= _KEPT_VOTES
    for class_id, kind, strength in (
        (box.class_id, box.kind, box.strength),
        (box.rival_class, box.rival_kind, box.rival_strength),
    ):
        vote = 1 / (1.1 - strength)
        if class_id == track.class_id:
            track.votes += vote
        elif class_id >= 0 and class_id == track.rival_class:
            track.rival_votes += vote
        elif class_id >= 0 and vote > track.rival_votes / 2:
            track.rival_class, track.rival_kind, track.rival_votes = class_id, kind, vote
    if track.rival_votes > track.votes * (_CLASS_LEAD if track.was_likely else 1.0):
        track.class_id, track.rival_class = track.rival_class, track.class_id
        track.kind, track.rival_kind = track.rival_kind, track.kind
        track.votes, track.rival_votes = track.rival_votes, track.votes


@step
def vote_on_heading(track: Row, earlier: complex, stream: Row) -> None:
    """Turn `track.last` round if the evidence so far says that its detector swapped the ends."""
    box = track.last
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
