"""The two kernels that advance the tracks: one before the association, and one after it."""

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.tracking.associators.grae.flow import note_flow
from grae3dmot.tracking.calibration.detector import note_crowding, note_habits, note_middle
from grae3dmot.tracking.calibration.scores import credit, least_confidence, read_scores
from grae3dmot.tracking.calibration.velocities import velocities_pass
from grae3dmot.tracking.engine.history import (
    fading_rates,
    remember_frame,
    remember_match,
    remember_place,
    start_history,
    vote_on_class,
    vote_on_heading,
)
from grae3dmot.tracking.engine.kalman import correct, correct_velocity, predict, start_filter
from grae3dmot.tracking.engine.nms import best_first, without_duplicates, without_faint
from grae3dmot.tracking.engine.state import TRACK, VALUE, Row

# Where scores are ranked, one miss by a detector that never misses can take all of a track's
# confidence. A track that has been likely may still be found again this late.
_GRACE_S = 2.5


@kernel
def begin_frame(
    given: np.ndarray,
    earlier: np.ndarray,
    tracks: np.ndarray,
    ledger: np.ndarray,
    streams: np.ndarray,
    rule_rows: np.ndarray,
    step_s: float,
    ego: complex,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frame's detections, the live tracks moved to the present, and the ledger of scores."""
    stream, rules = streams[0], rule_rows[0]
    stream.step_s, stream.ego = step_s, ego
    stream.age_s += step_s
    tracks = _predicted(tracks, step_s, rules)
    note_habits(given, stream)

    boxes = best_first(given, rules)
    scoring = len(boxes)
    boxes = without_duplicates(boxes, rules)
    duplicates = scoring - len(boxes)
    ledger = read_scores(ledger, boxes, stream, rules)
    if rules.rank_scores:
        boxes = without_faint(boxes, tracks, stream)
        note_crowding(boxes, rules)
        note_middle(boxes, stream)
    stream.duplicate += duplicates
    stream.weak += len(given) - duplicates - len(boxes)

    if not stream.has_velocities or (
        rules.check_velocities and not velocities_pass(boxes, earlier, stream)
    ):
        for box in boxes:
            box.velocity = complex(np.nan, np.nan)
    return boxes, tracks, ledger


@step
def _predicted(tracks: np.ndarray, step_s: float, rules: Row) -> np.ndarray:
    """In place."""
    count = 0
    for row in range(len(tracks)):
        track = tracks[row]
        track.unseen_s += step_s
        if rules.max_track_age:
            alive = track.misses < rules.max_track_age
        else:
            alive = track.unseen_s <= rules.max_track_age_s
        hopeful = rules.rank_scores and track.was_likely and track.unseen_s <= _GRACE_S
        if alive and (hopeful or track.misses == 0 or track.confidence >= rules.end_confidence):
            predict(track, step_s)
            track.age_s += step_s
            track.was_likely |= track.confidence >= 0.4
            track.earlier_row, track.detection = row, -1
            track.affinity = track.position_gain = track.velocity_gain = 0.0
            track.z_jump = track.yaw_jump = 0.0
            track.innovation = track.motion = 0j
            tracks[count] = track
            count += 1
    return tracks[:count]


@kernel
def take_pairs(
    boxes: np.ndarray,
    tracks: np.ndarray,
    ledger: np.ndarray,
    streams: np.ndarray,
    rule_rows: np.ndarray,
    track_rows: np.ndarray,
    box_rows: np.ndarray,
    affinity: np.ndarray,
) -> np.ndarray:
    """Assign, and update the tracks. Returns them in the same rows, followed by the new ones."""
    stream, rules = streams[0], rule_rows[0]
    taken = _assign(boxes, tracks, track_rows, box_rows, affinity, rules)
    updated, count = np.zeros(len(tracks) + len(boxes), TRACK), len(tracks)
    rates = fading_rates(stream.step_s)
    for row, track in enumerate(tracks):
        track.misses += 1
        if track.detection >= 0:
            _take(track, boxes[track.detection], stream, rules)
        remember_frame(track, stream.step_s, rates)
        updated[row] = track
    for row, box in enumerate(boxes):
        if not taken[row] and (box.score > rules.birth_score or rules.rank_scores):
            _start(updated[count], box, row, stream)
            count += 1
        elif not taken[row]:
            stream.weak += 1
    for track in updated[:count]:
        if track.detection >= 0:
            credit(ledger, track, stream)
            if not rules.refines:
                correct_velocity(track, rules)
        if not rules.refines:
            track.confidence = _plain_confidence(track, stream, rules)
    if rules.refines:
        note_flow(updated[:count], stream)
    return updated[:count]


@step
def _assign(
    boxes: np.ndarray,
    tracks: np.ndarray,
    track_rows: np.ndarray,
    box_rows: np.ndarray,
    affinity: np.ndarray,
    rules: Row,
) -> np.ndarray:
    """Confident detections first, then the others with the tracks left. Marks the boxes taken."""
    taken, gains = np.full(len(boxes), 0), np.full(len(affinity), 0.0)
    for high, threshold in ((True, rules.high_affinity), (False, rules.low_affinity)):
        for pair in range(len(affinity)):
            track, box = tracks[track_rows[pair]], boxes[box_rows[pair]]
            allowed = track.detection < 0 and (box.score > rules.high_score) == high
            allowed &= rules.merge_classes or track.class_id == box.class_id
            gains[pair] = affinity[pair] - threshold if allowed else 0.0
        for pair in best_matching(track_rows, box_rows, gains):
            track = tracks[track_rows[pair]]
            track.detection, track.affinity = box_rows[pair], affinity[pair]
            taken[box_rows[pair]] = 1
    return taken


@step
def _take(track: Row, box: Row, stream: Row, rules: Row) -> None:
    earlier_heading = track.last.heading
    correct(track, box, rules)
    remember_match(track, box, rules)
    remember_place(track, box, stream)
    vote_on_class(track, box)
    track.last = box
    if rules.steady_heading:
        vote_on_heading(track, earlier_heading, stream)
    track.hits += 1
    track.misses, track.unseen_s = 0, 0.0


@step
def _start(track: Row, box: Row, row: int, stream: Row) -> None:
    track.id, track.class_id, track.kind = stream.next_id, box.class_id, box.kind
    stream.next_id += 1
    track.last = box
    track.centre, track.hits, track.confidence = box.centre, 1, box.strength
    track.earlier_row, track.detection = -1, row
    for axis in range(3):
        track.sizes[axis] = box.sizes[axis]
    start_filter(track)
    start_history(track, box)
    remember_place(track, box, stream)


@step
def detector_score(track: Row, rules: Row) -> float:
    return track.last.score * (rules.missed_score_factor if track.misses else 1.0)


@step
def _plain_confidence(track: Row, stream: Row, rules: Row) -> float:
    """For an associator that has none of its own: a track's recent scores against the stream's
    best, or else its presence where even the weakest boxes last."""
    if not rules.rank_scores:
        return detector_score(track, rules)
    relative = track.fast[VALUE] / stream.best_score if stream.best_score else 1.0
    confidence = max(relative, track.presence * stream.weakest_worth**4)
    return max(confidence * 0.6**track.misses, least_confidence(track, stream, rules))
