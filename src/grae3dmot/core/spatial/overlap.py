"""How much upright boxes overlap."""

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import unit


@step
def shared_area(
    offset: complex, turn: complex, length: float, width: float, half_x: float, half_y: float
) -> float:
    """The area that a box at `offset`, with the unit heading `turn`, has within ±half_x, ±half_y.

    Clamping the box's outline into that rectangle leaves a path that encloses exactly the overlap.
    That has no special cases, so it holds for equal and touching boxes too.
    """
    front, left = turn * (length / 2), turn * 1j * (width / 2)
    reach_x, reach_y = abs(front.real) + abs(left.real), abs(front.imag) + abs(left.imag)
    if abs(offset.real) > half_x + reach_x or abs(offset.imag) > half_y + reach_y:
        return 0.0
    corners = (front + left, left - front, -front - left, front - left)
    twice, last = 0.0, _clamped(offset + corners[0], half_x, half_y)
    for corner in range(4):
        start, side = offset + corners[corner], corners[(corner + 1) % 4] - corners[corner]
        enter_x, leave_x = _crossings(start.real, side.real, half_x)
        enter_y, leave_y = _crossings(start.imag, side.imag, half_y)
        late, early = max(enter_x, enter_y), min(leave_x, leave_y)
        bends = min(enter_x, enter_y), min(late, early), max(late, early), max(leave_x, leave_y)
        for bend in (bends[0], bends[1], bends[2], bends[3], 1.0):
            point = _clamped(start + side * bend, half_x, half_y)
            twice += (last.conjugate() * point).imag
            last = point
    return abs(twice) / 2


@step
def _crossings(start: float, change: float, half: float) -> tuple[float, float]:
    """The shares of a side at which it crosses −half and half, the earlier first."""
    if change == 0:
        return 0.0, 0.0
    low, high = (-half - start) / change, (half - start) / change
    return min(max(min(low, high), 0.0), 1.0), min(max(low, high, 0.0), 1.0)


@step
def _clamped(point: complex, half_x: float, half_y: float) -> complex:
    return complex(min(max(point.real, -half_x), half_x), min(max(point.imag, -half_y), half_y))


@kernel
def overlap_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The ground-plane area that each row of `a` shares with the same row of `b`."""
    areas = np.empty(len(a))
    for row in range(len(a)):
        one, other = a[row], b[row]
        unturn = unit(-other[6])
        offset = complex(one[0] - other[0], one[1] - other[1]) * unturn
        turn = unit(one[6]) * unturn
        areas[row] = shared_area(offset, turn, one[3], one[4], other[3] / 2, other[4] / 2)
    return areas


def ground_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Give the IoU seen from above of each row of the (N, 7) boxes `a` with that of `b`."""
    shared = overlap_area(a, b)
    return shared / (a[:, 3] * a[:, 4] + b[:, 3] * b[:, 4] - shared)


def volume_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Give the IoU in 3D of each row of the (N, 7) boxes `a` with that of `b`."""
    top = np.minimum(a[:, 2] + a[:, 5] / 2, b[:, 2] + b[:, 5] / 2)
    bottom = np.maximum(a[:, 2] - a[:, 5] / 2, b[:, 2] - b[:, 5] / 2)
    shared = overlap_area(a, b) * np.maximum(top - bottom, 0)
    return np.minimum(shared / (a[:, 3:6].prod(1) + b[:, 3:6].prod(1) - shared), 1)
