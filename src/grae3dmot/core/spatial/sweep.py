"""Finding nearby boxes by a sweep along x, without looking at every pair."""

from typing import NamedTuple

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import norm


class Sweep(NamedTuple):
    """Centres by rising x, with the row that each came from."""

    rows: np.ndarray
    centres: np.ndarray


@step
def sorted_rows(keys: np.ndarray) -> np.ndarray:
    """A stable merge sort of (N, K) keys: by the first column, then the second, and so on."""
    count = len(keys)
    order, merged, width = np.full(count, 0), np.full(count, 0), 1
    for row in range(count):
        order[row] = row
    while width < count:
        for start in range(0, count, 2 * width):
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for place in range(start, stop):
                from_right = left == middle
                if left < middle and right < stop:
                    a, b, column = order[left], order[right], 0
                    while column + 1 < keys.shape[1] and keys[a, column] == keys[b, column]:
                        column += 1
                    from_right = keys[b, column] < keys[a, column]
                merged[place] = order[right if from_right else left]
                right += from_right
                left += not from_right
        order, merged, width = merged, order, 2 * width
    return order


@step
def sweep_of(boxes: np.ndarray) -> Sweep:
    """Sort detections or tracks by their centres' x."""
    keys, centres = np.empty((len(boxes), 1)), np.empty(len(boxes), np.complex128)
    for row in range(len(boxes)):
        keys[row, 0] = boxes[row].centre.real
    rows = sorted_rows(keys)
    for place in range(len(boxes)):
        centres[place] = boxes[rows[place]].centre
    return Sweep(rows, centres)


@step
def _first_from(sweep: Sweep, x: float) -> int:
    low, high = 0, len(sweep.rows)
    while low < high:
        middle = (low + high) // 2
        if sweep.centres[middle].real < x:
            low = middle + 1
        else:
            high = middle
    return low


@step
def window(sweep: Sweep, centre: complex, radius: float) -> range:
    """The places in the sweep that hold every box within `radius`, among others."""
    return range(_first_from(sweep, centre.real - radius), _first_from(sweep, centre.real + radius))


class Shortlist(NamedTuple):
    """The rows with the least costs so far, least first; -1 where there are no more."""

    rows: np.ndarray
    costs: np.ndarray


@step
def shortlist_of(count: int) -> Shortlist:
    """An empty shortlist with room for `count` rows."""
    return Shortlist(np.full(count, -1), np.full(count, np.inf))


@step
def clear(shortlist: Shortlist) -> None:
    """Empty the shortlist, to use it again."""
    for place in range(len(shortlist.rows)):
        shortlist.rows[place], shortlist.costs[place] = -1, np.inf


@step
def offer(shortlist: Shortlist, row: int, cost: float) -> None:
    """Of equal costs the lower row comes first, whatever the rounding and the map's orientation."""
    rows, costs, cost = shortlist.rows, shortlist.costs, np.rint(cost * 1e6) / 1e6
    place = len(rows)
    while place and (cost, row) < (costs[place - 1], rows[place - 1]):
        if place < len(rows):
            rows[place], costs[place] = rows[place - 1], costs[place - 1]
        place -= 1
    if place < len(rows):
        rows[place], costs[place] = row, cost


@step
def find_nearest(sweep: Sweep, centre: complex, shortlist: Shortlist) -> None:
    """Fill the shortlist with the boxes nearest to `centre`, and their distances."""
    clear(shortlist)
    start = _first_from(sweep, centre.real)
    for direction in (1, -1):
        place = start if direction > 0 else start - 1
        while 0 <= place < len(sweep.rows):
            offset, bound = sweep.centres[place] - centre, shortlist.costs[-1] + 1e-6
            if abs(offset.real) > bound:
                break
            if abs(offset.imag) <= bound:
                offer(shortlist, sweep.rows[place], norm(offset))
            place += direction
