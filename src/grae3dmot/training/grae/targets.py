"""What the labels say about one stream's tracks, for the track head."""

import cmath

import numpy as np

from grae3dmot.core.boxes import IGNORED, NO_HEIGHT
from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import is_known, norm, squared, wrap
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.tracking.engine.state import LENGTH, Row
from grae3dmot.training.data.identities import FOLLOWED_M, HIT_DISTANCE_M

# Columns of `track_targets`. Errors are the label minus the track, along and across its heading.
RIGHT, COUNTED, FOLLOWED, HAS_VELOCITY = range(4)
POSITION_ERROR, VELOCITY_ERROR, LAG, LEVER = (slice(start, start + 2) for start in (4, 6, 8, 10))
SIZE_ERROR, SIZE_JUMP = slice(12, 15), slice(15, 18)  # both as shares of the running mean
_COLUMNS = 18


@kernel
def track_targets(
    tracks: np.ndarray,
    labels: np.ndarray,
    view: np.ndarray,
    class_weights: np.ndarray,
    any_class: bool,
) -> np.ndarray:
    """A track is RIGHT if an evaluator would give it a label: of `any_class`, or else of its own.

    COUNTED weighs that verdict, and FOLLOWED its errors against the object that its last detection
    was on. A right track whose detection has no label takes on its label's identity.
    """
    targets, most = np.zeros((len(tracks), _COLUMNS), np.float32), 4 * len(tracks)
    track_rows, label_rows, gains = np.full(most, 0), np.full(most, 0), np.full(most, 0.0)
    count = 0
    for row, track in enumerate(tracks):
        weight = class_weights[track.class_id]
        bearing = cmath.phase(
            (track.centre - complex(view[0], view[1])) * cmath.rect(1.0, -view[2])
        )
        targets[row, COUNTED] = weight * (
            not (track.last.flags & IGNORED or abs(bearing) > view[3])
        )
        for place, label in enumerate(labels):
            if squared(label.centre - track.centre) < FOLLOWED_M**2:
                distance, own = norm(label.centre - track.centre), label.id == track.last.source
                if own:
                    targets[row, FOLLOWED] = weight * (0.2 + track.confidence)
                    _errors(targets[row], track, label)
                same = label.class_id == track.class_id
                if distance <= HIT_DISTANCE_M and (same or any_class) and count < most:
                    track_rows[count], label_rows[count] = row, place
                    gains[count] = 2.0 - distance / 2 + own + track.confidence + same * any_class
                    count += 1
    for pair in best_matching(track_rows[:count], label_rows[:count], gains[:count]):
        row, label = track_rows[pair], labels[label_rows[pair]]
        targets[row, RIGHT] = 1
        if tracks[row].last.source < 0:
            tracks[row].last.source = label.id
            targets[row, FOLLOWED] = class_weights[label.class_id] * (0.2 + tracks[row].confidence)
            _errors(targets[row], tracks[row], label)
        targets[row, COUNTED] = class_weights[label.class_id] * (not label.flags & IGNORED)
    return targets


@step
def _errors(out: np.ndarray, track: Row, label: Row) -> None:
    last, unturn = track.last, track.last.heading.conjugate()
    out[HAS_VELOCITY] = is_known(label.velocity)
    position = (label.centre - track.centre) * unturn
    velocity = (label.velocity - track.velocity) * unturn if is_known(label.velocity) else 0j
    lag = label.z - last.z, wrap(label.yaw - last.yaw, np.pi)
    # In metres: a turn counts by how far it moves the box's ends.
    seen = 1.0 * (track.detection >= 0)
    has_height = not label.flags & NO_HEIGHT
    lever = seen * has_height, seen * min(track.sizes[LENGTH] / 2, 2.0)
    vectors = position.real, position.imag, velocity.real, velocity.imag
    for column, value in enumerate(vectors + lag + lever):
        out[4 + column] = value
    for axis in range(2 + has_height):
        out[12 + axis] = label.sizes[axis] / track.sizes[axis] - 1
        out[15 + axis] = last.sizes[axis] / track.sizes[axis] - 1
