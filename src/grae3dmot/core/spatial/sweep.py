"""Finding nearby boxes by a sweep along x, without looking at every pair."""

from typing import NamedTuple

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import norm, squared


class Sweep(NamedTuple):
    """Centres by rising x, with the row that each came from."""

    rows: np.ndarray
    centres: np.ndarray


@step
def sorted_rows(keys: np.ndarray) -> np.ndarray:
    """A stable sort of (N, K) keys: by the first column, then the second, and so on.

    Rows are dealt into N buckets by their first key, which leaves a Shell sort little to do.
    """
    count, low, high = len(keys), np.inf, -np.inf
    for row in range(count):
        low, high = min(low, keys[row, 0]), max(high, keys[row, 0])
    order, ends, fullest = np.full(count, 0), np.full(count + 1, 0), 0
    scale = (count - 1) / (high - low + 1e-9)
    for row in range(count):
        ends[_bucket(keys[row, 0], low, scale, count) + 1] += 1
    for bucket in range(count):
        fullest = max(fullest, ends[bucket + 1])
        ends[bucket + 1] += ends[bucket]
    for row in range(count):
        bucket = _bucket(keys[row, 0], low, scale, count)
        order[ends[bucket]] = row
        ends[bucket] += 1
    gap = 1
    while gap < fullest // 16:
        gap = 3 * gap + 1
    while gap:
        for start in range(gap, count):
            row, place = order[start], start
            while place >= gap and _precedes(keys, row, order[place - gap]):
                order[place] = order[place - gap]
                place -= gap
            order[place] = row
        gap //= 3
    return order


@step
def _bucket(key: float, low: float, scale: float, count: int) -> int:
    place = (key - low) * scale
    return int(place) if 0 < place < count else 0


@step
def _precedes(keys: np.ndarray, row: int, other: int) -> bool:
    column = 0
    while column < keys.shape[1] and keys[row, column] == keys[other, column]:
        column += 1
    return keys[row, column] < keys[other, column] if column < keys.shape[1] else row < other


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
    """A binary search without branches, which a processor could not predict."""
    low, count = 0, len(sweep.rows)
    while count:
        low += (count + 1) // 2 * (sweep.centres[low + count // 2].real < x)
        count //= 2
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
    while place and (
        cost < costs[place - 1] or (cost == costs[place - 1] and row < rows[place - 1])
    ):
        if place < len(rows):
            rows[place], costs[place] = rows[place - 1], costs[place - 1]
        place -= 1
    if place < len(rows):
        rows[place], costs[place] = row, cost


@step
def cost_to_beat(shortlist: Shortlist) -> float:
    """Above this cost, a row need not be offered."""
    return shortlist.costs[-1] + 1e-6


@step
def find_nearest(sweep: Sweep, centre: complex, shortlist: Shortlist) -> None:
    """Fill the shortlist with the boxes nearest to `centre`, and their distances."""
    clear(shortlist)
    start = _first_from(sweep, centre.real)
    for direction in (1, -1):
        place = start if direction > 0 else start - 1
        while 0 <= place < len(sweep.rows):
            offset, bound = sweep.centres[place] - centre, cost_to_beat(shortlist)
            if abs(offset.real) > bound:
                break
            if squared(offset) <= bound**2:
                offer(shortlist, sweep.rows[place], norm(offset))
            place += direction
