"""Two mistakes that show before the association, when boxes are set beside the tracks."""

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import norm
from grae3dmot.tracking.engine.kalman import predict, start_filter
from grae3dmot.tracking.engine.state import LENGTH, WIDTH, Row

_OBLONG = 1.3  # the least ratio of sides at which a quarter turn shows
_LIKE_SIDE = 0.75  # the least ratio of two sides that are taken to be the same
_SQUARE_ON = 0.5  # the most |cos| between two headings that are a quarter turn apart
_CONFIRM_M, _CONFIRM_SHARE = 2.0, 0.25  # a leap's next box is within this, and this share of it


@step
def settle_sides(boxes: np.ndarray, tracks: np.ndarray) -> None:
    """A rectangle turned by 90° with its sides swapped is the same one.

    Where a box and a track differ only so, the one that is wider than long is turned.
    """
    for box in boxes:
        if box.sizes[WIDTH] > _OBLONG * box.sizes[LENGTH]:
            for track in tracks:
                if _is_turned(box, track):
                    _turn(box, track.last.heading)
                    break
    for track in tracks:
        if track.sizes[WIDTH] > _OBLONG * track.sizes[LENGTH]:
            for box in boxes:
                if _is_turned(box, track):
                    _turn(track.last, box.heading)
                    _swap(track.sizes)
                    track.facing, track.residuals.yaw = 0.0, track.last.yaw
                    break


@step
def _is_turned(box: Row, track: Row) -> bool:
    offset, reach = box.centre - track.centre, max(box.sizes[LENGTH], box.sizes[WIDTH])
    if abs(offset.real) > reach or norm(offset) > reach:
        return False
    along, across = box.sizes[WIDTH] / track.sizes[LENGTH], box.sizes[LENGTH] / track.sizes[WIDTH]
    alike = min(along, across, 1 / along, 1 / across) > _LIKE_SIDE
    return alike and abs((box.heading * track.last.heading.conjugate()).real) < _SQUARE_ON


@step
def _turn(box: Row, towards: complex) -> None:
    side = 1.0 if (towards * box.heading.conjugate()).imag > 0 else -1.0
    box.heading, box.yaw = box.heading * 1j * side, box.yaw + side * np.pi / 2
    _swap(box.sizes)


@step
def _swap(sizes: np.ndarray) -> None:
    sizes[LENGTH], sizes[WIDTH] = sizes[WIDTH], sizes[LENGTH]


@step
def settle_leaps(boxes: np.ndarray, tracks: np.ndarray) -> None:
    """Two boxes far apart may be one fast object or two that stand, and only a third can tell.

    Without a box where the leap leads, the track stands at its last detection.
    """
    for track in tracks:
        if track.has_leapt:
            reach = _CONFIRM_M + _CONFIRM_SHARE * norm(track.centre - track.last.centre)
            for box in boxes:
                if norm(box.centre - track.centre) < reach:
                    break
            else:
                track.centre, track.velocity, track.cross_variance = track.last.centre, 0j, 0.0
                track.has_leapt = False
                start_filter(track)
                predict(track, track.unseen_s)
