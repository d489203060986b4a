"""How tracks end, go on and start."""

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import norm
from grae3dmot.tracking.calibration.scores import credit
from grae3dmot.tracking.engine.confidence import plain_confidence
from grae3dmot.tracking.engine.height import fit_height
from grae3dmot.tracking.engine.history import (
    fading_rates,
    remember_frame,
    remember_match,
    start_history,
)
from grae3dmot.tracking.engine.kalman import correct, correct_velocity, predict, start_filter
from grae3dmot.tracking.engine.state import TRACK, Row
from grae3dmot.tracking.engine.voting import start_votes, vote_on_class, vote_on_heading

_LIKELY = 0.4  # from this confidence on, a track may have been output
_LEAP_M = 10.0  # a first step this far from the prediction needs a third detection to be believed


@step
def survivors(
    tracks: np.ndarray, stream: Row, rules: Row, step_s: float, ego: complex
) -> np.ndarray:
    """Advance the stream's clock, and give copies of the live tracks, moved to the present."""
    stream.step_s, stream.ego = step_s, ego
    stream.age_s += step_s
    alive, count = np.empty(len(tracks), TRACK), 0
    for row in range(len(tracks)):
        alive[count] = tracks[row]
        track = alive[count]
        track.unseen_s += step_s
        if not _has_ended(track, rules):
            predict(track, step_s)
            track.age_s += step_s
            track.was_likely |= track.is_held or track.confidence >= _LIKELY
            track.earlier_row, track.detection = row, -1
            track.affinity = track.position_gain = track.velocity_gain = 0.0
            track.z_jump = track.yaw_jump = 0.0
            track.innovation = track.motion = 0j
            count += 1
    return alive[:count]


@step
def _has_ended(track: Row, rules: Row) -> bool:
    if rules.max_track_age:
        too_old = track.misses >= rules.max_track_age
    else:
        too_old = track.unseen_s > rules.max_track_age_s
    # One miss by a detector that never misses can take all of a track's confidence.
    awaited = track.was_likely and track.unseen_s <= rules.reacquire_s
    return too_old or (track.misses > 0 and track.confidence < rules.end_confidence and not awaited)


@step
def corrected(
    boxes: np.ndarray, predicted: np.ndarray, histogram: np.ndarray, stream: Row, rules: Row
) -> np.ndarray:
    """Give copies of the assigned tracks with their detections taken in, and then the new ones."""
    tracks, count = np.empty(len(predicted) + len(boxes), TRACK), len(predicted)
    blank = np.zeros(1, TRACK)
    taken, rates = np.full(len(boxes), 0), fading_rates(stream.step_s)
    for row in range(count):
        tracks[row] = predicted[row]
        track = tracks[row]
        track.misses += 1
        if track.detection >= 0:
            _take(track, boxes[track.detection], stream, rules)
            taken[track.detection] = 1
        remember_frame(track, stream.step_s, rates)
    for row, box in enumerate(boxes):
        if not taken[row] and (box.score > rules.birth_score or not rules.birth_score):
            tracks[count] = blank[0]
            _start(tracks[count], box, row, stream)
            count += 1
        elif not taken[row]:
            stream.weak += 1
    for track in tracks[:count]:
        if track.detection >= 0:
            credit(histogram, track)
        if not rules.refines:
            correct_velocity(track, rules)
            track.confidence = plain_confidence(track, stream, rules)
    return tracks[:count]


@step
def _take(track: Row, box: Row, stream: Row, rules: Row) -> None:
    earlier_heading = track.last.heading
    leap = track.hits == 1 and norm(box.centre - track.centre) > _LEAP_M
    track.has_leapt = leap and rules.fast_births
    correct(track, box, rules)
    remember_match(track, box)
    if rules.use_height:
        fit_height(track, box)
    vote_on_class(track, box)
    track.last = box
    if rules.steady_heading:
        vote_on_heading(track, earlier_heading, stream)
    track.hits += 1
    track.misses, track.unseen_s = 0, 0.0


@step
def _start(track: Row, box: Row, row: int, stream: Row) -> None:
    track.id, track.last = stream.next_id, box
    stream.next_id += 1
    track.centre, track.hits, track.confidence = box.centre, 1, box.strength
    track.earlier_row, track.detection = -1, row
    start_history(track, box)
    start_filter(track)
    fit_height(track, box)
    start_votes(track, box)
