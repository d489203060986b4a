"""Which tracks are output, and their boxes."""

import cmath
import math

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.tracking.life_cycle import detector_score
from grae3dmot.tracking.scalars import squared, wrap
from grae3dmot.tracking.search import Sweep, sweep_of, window
from grae3dmot.tracking.selection import on_one_level
from grae3dmot.tracking.state import Row

_DUPLICATE_M = 2.0

Output = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@kernel
def output_tracks(
    tracks: np.ndarray, streams: np.ndarray, rule_rows: np.ndarray, pose: np.ndarray
) -> Output:
    """Ids, geometry, velocities, scores, classes, sources and flags; with a pose, in its frame."""
    stream, rules, most = streams[0], rule_rows[0], len(tracks)
    ids, classes = np.full(most, 0), np.full(most, 0)
    sources, flags, scores = np.full(most, 0), np.full(most, 0), np.full(most, 0.0)
    geometry, velocities = np.empty((most, 7)), np.empty((most, 2))
    turn = math.atan2(pose[1, 0], pose[0, 0]) if len(pose) else 0.0
    sweep, count = sweep_of(tracks), 0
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
            ids[count], classes[count], scores[count] = track.id, track.class_id, score
            sources[count] = -1 if track.misses else track.last.source
            flags[count] = track.last.flags
            _place(geometry[count], track, rules)
            if len(pose):
                _to_ego(geometry[count], pose)
            geometry[count, 6] = wrap(geometry[count, 6] - turn, 2 * np.pi)
            velocity = track.velocity * cmath.rect(1.0, -turn)
            velocities[count, 0], velocities[count, 1] = velocity.real, velocity.imag
            count += 1
    rows = slice(count)
    return (
        ids[rows],
        geometry[:count],
        velocities[:count],
        scores[rows],
        classes[rows],
        sources[rows],
        flags[rows],
    )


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


@step
def _to_ego(box: np.ndarray, pose: np.ndarray) -> None:
    """By Cramer's rule, since a pose that was saved with few digits is not quite a rotation."""
    offset = box[0] - pose[0, 3], box[1] - pose[1, 3], box[2] - pose[2, 3]
    for axis in range(3):
        a, b, top, bottom = (axis + 1) % 3, (axis + 2) % 3, 0.0, 0.0
        for row in range(3):
            i, j = (row + 1) % 3, (row + 2) % 3
            minor = pose[i, a] * pose[j, b] - pose[j, a] * pose[i, b]
            top += offset[row] * minor
            bottom += pose[row, axis] * minor
        box[axis] = top / bottom
