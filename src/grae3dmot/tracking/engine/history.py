"""What a track remembers of its detections: running averages, its class and which way it faces."""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import clip, half_logit, is_known, norm, squared, wrap
from grae3dmot.tracking.calibration.scores import ENDURANCE_S
from grae3dmot.tracking.engine.state import RANK, READINGS, VALUE, Row

_FAST_S, _SLOW_S = 0.7, 3.0
_ANCHOR_S = 8.0
_MOST_FACING = 8.0
_TURN_MARGIN = 1.0  # a heading that has been output turns round only against this many votes
_REVERSING_MPS = 6.0  # nothing backs up much faster over the ground


@step
def start_history(track: Row, box: Row) -> None:
    for reading in range(READINGS):
        value = box.readings[reading]
        track.fast[reading] = track.slow[reading] = value
        track.mean[reading] = track.best[reading] = value
    track.presence, track.mean_logit = 1.0, half_logit(box.readings[VALUE])
    track.mean_overlap, track.mean_shade = box.overlap, box.shade
    track.birthplace, track.facing, track.rival_class = box.centre, _facing_vote(box), -1
    vote_on_class(track, box)


@step
def fading_rates(step_s: float) -> tuple[float, float, float]:
    return (
        -math.expm1(-step_s / _FAST_S),
        -math.expm1(-step_s / _SLOW_S),
        -math.expm1(-step_s / ENDURANCE_S),
    )


@step
def remember_frame(track: Row, step_s: float, rates: tuple[float, float, float]) -> None:
    """Bring the averages over time up to date, after the track has taken this frame's box."""
    seen = track.detection >= 0
    # A young track's averages are plain means, so that its first frame doesn't dominate.
    youth = step_s / (track.age_s + step_s)
    fast, slow = max(rates[0], youth), max(rates[1], youth)
    for reading in range(READINGS):
        now = track.last.readings[reading] * seen
        track.fast[reading] += fast * (now - track.fast[reading])
        track.slow[reading] += slow * (now - track.slow[reading])
    track.presence += slow * (seen - track.presence)
    track.endurance += rates[2] * (seen - track.endurance)


@step
def remember_match(track: Row, box: Row, rules: Row) -> None:
    """Bring the averages over detections up to date, while `track.last` is still the one before."""
    last, hits = track.last, track.hits
    for reading in range(READINGS):
        now = box.readings[reading]
        track.mean[reading] += max(1 / (hits + 1), 0.05) * (now - track.mean[reading])
        track.best[reading] = max(track.best[reading], now)
    logit = half_logit(box.readings[VALUE])
    track.mean_logit += max(1 / (hits + 1), 0.15) * (logit - track.mean_logit)
    track.mean_overlap += max(1 / (hits + 1), 0.15) * (box.overlap - track.mean_overlap)
    track.mean_shade += max(1 / (hits + 1), 0.15) * (box.shade - track.mean_shade)

    share = max(1 / (hits + 1), 0.1) * box.strength
    share /= max(track.mean[RANK if rules.rank_scores else VALUE], 2 * share + 1e-9)
    resize = 0.0
    for axis in range(3):
        resize += abs(math.log(box.sizes[axis] / last.sizes[axis]))
        track.sizes[axis] += share * (box.sizes[axis] - track.sizes[axis])
    error = box.centre - last.centre - box.velocity * track.unseen_s
    rate = max(1 / hits, 0.25)
    track.mean_offset += rate * (min(norm(track.innovation), 5.0) - track.mean_offset)
    track.mean_turn += rate * (abs((box.heading * last.heading.conjugate()).imag) - track.mean_turn)
    track.mean_resize += rate * (min(resize, 5.0) - track.mean_resize)
    missed_by = min(norm(error), 5.0) if is_known(error) else 0.0
    track.mean_velocity_error += rate * (missed_by - track.mean_velocity_error)
    track.z_jump = box.z - last.z - track.z_lag
    track.yaw_jump = wrap(box.yaw - last.yaw - track.yaw_lag, np.pi)  # a flip is no turn


@step
def remember_place(track: Row, box: Row, stream: Row) -> None:
    """Strong, near detections are the most exact, and a filter for motion soon forgets them."""
    range_m = norm(box.centre - stream.ego) if is_known(stream.ego) else 25.0
    weight = (0.05 + box.strength**3) / (0.4 + range_m / 25) ** 2
    track.anchor_weight = track.anchor_weight * math.exp(-track.unseen_s / _ANCHOR_S) + weight
    share = track.anchor_share = weight / track.anchor_weight
    offset = box.centre - track.anchor
    track.anchor += share * offset
    track.anchor_variance = (1 - share) * (track.anchor_variance + share * squared(offset))


@step
def vote_on_class(track: Row, box: Row) -> None:
    """A track has the class with the most votes, and keeps count of one rival."""
    track.votes *= 0.95
    track.rival_votes *= 0.95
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
    if track.rival_votes > track.votes * (1.25 if track.was_likely else 1.0):
        track.class_id, track.rival_class = track.rival_class, track.class_id
        track.kind, track.rival_kind = track.rival_kind, track.kind
        track.votes, track.rival_votes = track.rival_votes, track.votes


@step
def vote_on_heading(track: Row, earlier: complex, stream: Row) -> None:
    """Turn `track.last` round if the evidence so far says that its detector swapped the ends.

    Slow motion weighs less than a detection, so a reversing car keeps its heading. So does all
    motion without a pose, since the frame may be a moving sensor's.
    """
    box = track.last
    alignment = (box.heading * earlier.conjugate()).real
    agrees = 1.0 if alignment >= 0 else -1.0
    speed = agrees * (track.velocity * box.heading.conjugate()).real
    motion = 0.6 * clip((abs(speed) - 0.7) / 1.5, 0.0, 1.0)
    if is_known(stream.ego):
        motion += 2 * clip(abs(speed) / _REVERSING_MPS - 1, 0.0, 1.0)
    track.facing += _facing_vote(box) * (alignment + math.copysign(motion, speed))
    if track.facing < -_TURN_MARGIN * track.was_likely:
        track.facing, agrees = -track.facing, -agrees
    track.facing = min(track.facing, _MOST_FACING)
    if agrees < 0:
        box.heading, box.yaw = -box.heading, box.yaw + np.pi


@step
def _facing_vote(box: Row) -> float:
    return 0.1 + box.strength**3
