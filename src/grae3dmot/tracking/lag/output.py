"""Which revised tracks are output. The floor is the online tracker's, with later frames in view."""

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import norm
from grae3dmot.core.spatial.sweep import Sweep, sweep_of
from grae3dmot.core.spatial.sweep import window as within_x
from grae3dmot.tracking.calibration.scores import score_at
from grae3dmot.tracking.engine.confidence import FAIR_SHARE, deserves_floor
from grae3dmot.tracking.engine.nms import is_riding, on_one_level
from grae3dmot.tracking.engine.output import estimated
from grae3dmot.tracking.engine.state import CLASS_SLOTS, ESTIMATE, LENGTH, REPORT, TRACK, Row, typed
from grae3dmot.tracking.lag.lives import Lives, Snapshot
from grae3dmot.tracking.lag.reviser import Revision
from grae3dmot.tracking.offline.refiner import PRESENT

_LEAST_UNSEEN = 0.2  # the confidence that an undetected row needs, however low the threshold is
# These two trade blinks against false rows, on training drives that the networks had not seen.
_BRIDGED = 0.65  # the share of the floor that keeps a track held, if it is held again later
_FORESIGHT_S = 0.7  # with less in view, a doubted track is also held in hope, as it is online
_BESIDE_M, _DUPLICATE_SHARE = 2.0, 0.5  # from trials on those drives and on the `val` tables
_NO_REPORTS = np.zeros(0, REPORT)


def estimates_of(
    window: Lives,
    revision: Revision,
    frame: Snapshot,
    held: np.ndarray,
    rules: np.ndarray,
    classes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Give a row of ESTIMATE for each track of the due `frame`, and the ids that the floor holds.

    `held` are the ids that it held in the frame before, and `classes` are rows of CLASS.
    """
    tracks = typed(_revised(window, revision, held, frame.stream, frame.histogram, rules), TRACK)
    estimates = typed(estimated(tracks, _NO_REPORTS, frame.stream, rules), ESTIMATE)
    _decide(estimates, tracks, revision, rules, classes)
    return estimates, tracks["id"][tracks["is_held"]]


@kernel
def _revised(
    window: Lives,
    revision: Revision,
    held: np.ndarray,
    streams: np.ndarray,
    histogram: np.ndarray,
    rule_rows: np.ndarray,
) -> np.ndarray:
    """Give rows of TRACK with the revised confidence, the later class, and the floor's verdict."""
    stream, rules, tracks = streams[0], rule_rows[0], np.zeros(len(window.lives), TRACK)
    fair_score, place = score_at(histogram, FAIR_SHARE * rules.strong_precision), 0
    for row, life in enumerate(window.lives):
        due, newest = window.moments[life.due], window.tracks[life.newest]
        tracks[row] = window.tracks[due.row if life.is_born else life.newest]
        track = tracks[row]
        track.confidence, track.was_likely = revision.confidences[row], True
        track.seen_confidence = max(track.confidence, newest.seen_confidence * (not due.detected))
        track.class_id = newest.class_id
        for slot in range(CLASS_SLOTS):
            track.class_ids[slot] = newest.class_ids[slot]
            track.class_votes[slot] = newest.class_votes[slot]

        while place < len(held) and held[place] < track.id:
            place += 1
        was_held = place < len(held) and held[place] == track.id
        since_s = track.unseen_s if life.is_born else np.inf
        until_s, returns = _next_detection(life, window)
        if not due.detected:  # a miss is judged by all that is known of its length
            track.misses += window.times_s[-1] > 0
            track.unseen_s += min(until_s, window.times_s[-1])
        track.is_held = was_held and window.times_s[-1] < _FORESIGHT_S
        present = due.detected or revision.presences[row] >= PRESENT
        track.is_held = rules.floor_score > 0 and (
            (present and track.confidence >= rules.floor_score)
            or (was_held and returns and track.confidence >= _BRIDGED * rules.floor_score)
            or deserves_floor(track, stream, fair_score, rules)
        )
        track.unseen_s = min(since_s, until_s)
    return tracks


@step
def _next_detection(life: Row, window: Lives) -> tuple[float, bool]:
    """The time to it, which may be infinite, and whether any later one is held online."""
    until_s, is_held = np.inf, False
    for moment in window.moments[life.due + 1 : life.stop]:
        if moment.detected:
            until_s = min(until_s, moment.time_s)
            is_held |= window.tracks[moment.row].is_held
    return until_s, is_held


@kernel
def _decide(
    estimates: np.ndarray,
    tracks: np.ndarray,
    revision: Revision,
    rule_rows: np.ndarray,
    classes: np.ndarray,
) -> None:
    """Give each estimate its revised box and its score, and say whether it is output."""
    for row, estimate in enumerate(estimates):
        track, report = tracks[row], estimate.report
        for column in range(7):
            report.box[column] = revision.boxes[row, column]
        report.velocity = revision.velocities[row]
        report.score = max(track.confidence, track.is_held * rule_rows[0].floor_score)
        expected = revision.presences[row] >= PRESENT and track.confidence >= _LEAST_UNSEEN
        present = track.is_held or not track.misses or expected
        estimate.is_output = present and report.score >= classes[track.class_id].min_output_score
        track.centre = complex(report.box[0], report.box[1])
    sweep = sweep_of(tracks)
    for row, estimate in enumerate(estimates):
        least = classes[estimate.report.class_id].min_output_score
        if estimate.is_output and estimate.confidence < least:
            _yield_to_likelier(row, estimates, tracks, sweep, rule_rows[0])


@step
def _yield_to_likelier(
    row: int, estimates: np.ndarray, tracks: np.ndarray, sweep: Sweep, rules: Row
) -> None:
    """Withhold a lifted row beside a far likelier one, which takes its detection if it has none.

    A strong detection stays in the output, through one row or the other.
    """
    own, track = estimates[row], tracks[row]
    reach_m = min(track.sizes[LENGTH], _BESIDE_M)  # two people may well stand a metre apart
    for place in within_x(sweep, track.centre, reach_m):
        other, rival = estimates[sweep.rows[place]], tracks[sweep.rows[place]]
        if (
            other.is_output
            and own.confidence < _DUPLICATE_SHARE * other.confidence
            and norm(rival.centre - track.centre) < reach_m
            and (rules.merge_classes or rival.class_id == track.class_id)
            and on_one_level(track.last, rival.last, rules)
            and not is_riding(track.last, rival.last)
        ):
            takes = other.report.unseen_s > 0 and not own.report.unseen_s
            if takes:
                other.report.source, other.report.flags = own.report.source, own.report.flags
                other.report.unseen_s, own.report.unseen_s = 0.0, other.report.unseen_s
                other.is_strong, own.is_strong, own.report.source = own.is_strong, False, -1
                other.report.score = max(other.report.score, own.report.score)
            if not own.is_strong:
                own.is_output = track.is_held = False
                return
