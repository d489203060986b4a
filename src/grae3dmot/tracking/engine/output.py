"""Which tracks are output, and what is reported of them."""

import math

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import squared
from grae3dmot.core.spatial.sweep import Sweep, sweep_of, window
from grae3dmot.tracking.calibration.covariance import estimate_errors
from grae3dmot.tracking.calibration.residuals import note_residuals, yaw_rate
from grae3dmot.tracking.calibration.scores import score_at
from grae3dmot.tracking.engine.confidence import (
    FAIR_SHARE,
    deserves_floor,
    detector_score,
)
from grae3dmot.tracking.engine.nms import on_one_level
from grae3dmot.tracking.engine.state import CLASS_SLOTS, ESTIMATE, REPORT, Row

_DUPLICATE_M = 2.0  # the distance over which a likelier track's claim fades
PLAUSIBLE = 0.03  # a track with less confidence adds nothing to another sensor's


@kernel
def reported(
    tracks: np.ndarray,
    histogram: np.ndarray,
    streams: np.ndarray,
    rule_rows: np.ndarray,
    classes: np.ndarray,
) -> np.ndarray:
    """Give rows of REPORT for the tracks that are output, and count the others."""
    stream, rules = streams[0], rule_rows[0]
    note_residuals(tracks, stream)
    for track in tracks:
        if track.detection >= 0:
            histogram[track.last.bin].believed += track.confidence
            track.seen_confidence = track.confidence
    stream.strong_score = max(score_at(histogram, rules.strong_precision), stream.faint_score)
    fair_score = score_at(histogram, FAIR_SHARE * rules.strong_precision)
    reports, sweep, count = np.zeros(len(tracks), REPORT), sweep_of(tracks), 0
    for track in tracks:
        floored = rules.floor_score > 0 and deserves_floor(track, stream, fair_score, rules)
        track.is_held = floored or track.confidence >= rules.floor_score > 0
        score = max(_own_score(track, rules), floored * rules.floor_score)
        likely = floored or not rules.refines or track.confidence >= rules.min_missed_confidence
        coasts = floored and rules.coast_when_held and rules.output_misses > 0
        in_time = coasts or track.misses <= rules.output_misses
        if score < classes[track.class_id].min_output_score or not in_time:
            stream.unlikely += not track.misses
        elif track.misses > rules.grace_misses and not likely:
            pass
        elif not floored and _is_duplicate(track, tracks, sweep, rules):
            stream.duplicate += not track.misses
        else:
            _describe(reports[count], track, score, stream, rules)
            count += 1
    return reports[:count]


@kernel
def estimated(
    tracks: np.ndarray, reports: np.ndarray, streams: np.ndarray, rule_rows: np.ndarray
) -> np.ndarray:
    """Give rows of ESTIMATE for the tracks in this frame's `reports`, and the plausible others."""
    stream, rules = streams[0], rule_rows[0]
    estimates, count, place = np.zeros(len(tracks), ESTIMATE), 0, 0
    for track in tracks:
        is_output = place < len(reports) and reports[place].id == track.id
        if is_output or track.was_likely or track.confidence >= PLAUSIBLE:
            estimate = estimates[count]
            if is_output:
                estimate.report = reports[place]
            else:
                _describe(estimate.report, track, _own_score(track, rules), stream, rules)
            estimate.is_output, estimate.confidence = is_output, track.confidence
            estimate.is_strong = not track.misses and track.last.score >= stream.strong_score
            estimate.seen_confidence = track.seen_confidence
            count, place = count + 1, place + is_output
    return estimates[:count]


@step
def _own_score(track: Row, rules: Row) -> float:
    score = detector_score(track, rules)
    return score + (1 - rules.detector_share) * (track.confidence - score)


@step
def _describe(report: Row, track: Row, score: float, stream: Row, rules: Row) -> None:
    report.id, report.class_id, report.score = track.id, track.class_id, score
    report.source, report.flags = -1 if track.misses else track.last.source, track.last.flags
    report.age_s, report.hits, report.unseen_s = track.age_s, track.hits, track.unseen_s
    report.velocity, report.climb = 0j if track.has_leapt else track.velocity, track.climb
    report.yaw_rate = yaw_rate(track)
    for slot in range(CLASS_SLOTS):
        report.class_ids[slot] = track.class_ids[slot]
        report.class_votes[slot] = track.class_votes[slot]
    _place(report.box, track, rules)
    estimate_errors(report, track, stream)


@step
def _is_duplicate(track: Row, tracks: np.ndarray, sweep: Sweep, rules: Row) -> bool:
    """Whether a track stands beside a far likelier one of its class.

    Second boxes on a person or a bicycle are too small to overlap the first, so NMS keeps them.
    """
    if track.confidence >= rules.duplicate_share:
        return False
    for place in window(sweep, track.centre, 2 * _DUPLICATE_M):
        gap = squared(sweep.centres[place] - track.centre) / _DUPLICATE_M**2
        if gap <= 4:
            other = tracks[sweep.rows[place]]
            if (
                other.class_id == track.class_id
                and track.confidence < rules.duplicate_share * other.confidence * math.exp(-gap)
                and on_one_level(track.last, other.last, rules)
            ):
                return True
    return False


@step
def _place(box: np.ndarray, track: Row, rules: Row) -> None:
    last, smooth = track.last, rules.smooth_boxes
    centre = track.centre if (smooth and not track.has_leapt) or track.misses else last.centre
    box[0], box[1] = centre.real, centre.imag
    box[2] = last.z + smooth * track.z_lag + track.climb * track.unseen_s
    for axis in range(3):
        mean = track.sizes[axis]
        blend = mean + track.size_weight * (last.sizes[axis] - mean)
        box[3 + axis] = blend if smooth else last.sizes[axis]
    box[6] = last.yaw + smooth * track.yaw_lag
