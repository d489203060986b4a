"""Which tracks are output, and what is reported of them."""

import math

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import squared
from grae3dmot.core.spatial.sweep import Sweep, sweep_of, window
from grae3dmot.tracking.calibration.covariance import estimate_errors
from grae3dmot.tracking.calibration.residuals import note_residuals, yaw_rate
from grae3dmot.tracking.engine.confidence import detector_score
from grae3dmot.tracking.engine.nms import on_one_level
from grae3dmot.tracking.engine.state import REPORT, Row

_DUPLICATE_M = 2.0  # the distance over which a likelier track's claim fades


@kernel
def reported(tracks: np.ndarray, streams: np.ndarray, rule_rows: np.ndarray) -> np.ndarray:
    """Give rows of REPORT for the tracks that are output, and count the others."""
    stream, rules = streams[0], rule_rows[0]
    note_residuals(tracks, stream)
    reports, sweep, count = np.zeros(len(tracks), REPORT), sweep_of(tracks), 0
    for track in tracks:
        score = detector_score(track, rules)
        score += (1 - rules.detector_share) * (track.confidence - score)
        likely = not rules.refines or track.confidence >= rules.min_missed_confidence
        in_time = track.misses <= rules.output_misses
        if score < rules.min_output_score or not in_time:
            stream.unlikely += not track.misses
        elif track.misses > rules.grace_misses and not likely:
            pass
        elif _is_duplicate(track, tracks, sweep, rules):
            stream.duplicate += not track.misses
        else:
            report = reports[count]
            report.id, report.class_id, report.score = track.id, track.class_id, score
            report.source = -1 if track.misses else track.last.source
            report.flags, report.velocity = track.last.flags, track.velocity
            report.age_s, report.hits, report.unseen_s = track.age_s, track.hits, track.unseen_s
            report.yaw_rate = yaw_rate(track)
            _place(report.box, track, rules)
            estimate_errors(report, track, stream)
            count += 1
    return reports[:count]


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
    centre = track.centre if smooth or track.misses else last.centre
    box[0], box[1], box[2] = centre.real, centre.imag, last.z + smooth * track.z_lag
    for axis in range(3):
        mean = track.sizes[axis]
        blend = mean + track.size_weight * (last.sizes[axis] - mean)
        box[3 + axis] = blend if smooth else last.sizes[axis]
    box[6] = last.yaw + smooth * track.yaw_lag
