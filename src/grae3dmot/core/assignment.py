"""Optimal one-to-one matching on a list of candidate pairs."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_SOLVED_AT_ONCE = 300


def best_matching(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The indices of the pairs that maximise the summed gain, each row and column used once."""
    pairs = np.flatnonzero(gains > 0)
    alone = (_degree(rows[pairs]) == 1) & (_degree(columns[pairs]) == 1)
    chosen, rest = [pairs[alone]], pairs[~alone]
    if len(rest):
        for part in _independent_parts(rows[rest], columns[rest]):
            pair = rest[part]
            row, column = _renumber(rows[pair]), _renumber(columns[pair])
            table = np.full((row.max() + 1, column.max() + 1), -1)
            table[row, column] = pair
            picked = table[linear_sum_assignment(np.where(table < 0, 0, -gains[table]))]
            chosen.append(picked[picked >= 0])
    return np.sort(np.concatenate(chosen))


def greedy_matching(rows: np.ndarray, columns: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Take the pairs in `order` whose row and column are still free."""
    used_rows: set[int] = set()
    used_columns: set[int] = set()
    chosen = []
    for pair, row, column in zip(order, rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in used_rows and column not in used_columns:
            used_rows.add(row)
            used_columns.add(column)
            chosen.append(pair)
    return np.sort(np.array(chosen, np.int64))


def settle_stars(
    rows: np.ndarray, columns: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve the parts in which one row or column chooses among partners that nobody else wants.

    Returns masks of the chosen pairs and of those left open, which include all ties.
    """
    chosen, unsettled = np.zeros(len(rows), bool), np.ones(len(rows), bool)
    for hub, tip in ((rows, columns), (columns, rows)):
        hub = _renumber(hub)
        cheapest = np.full(len(hub), np.inf)
        np.minimum.at(cheapest, hub, costs)
        best = costs < cheapest[hub] + 1e-9
        star = ((np.bincount(hub, _degree(tip) > 1) == 0) & (np.bincount(hub, best) == 1))[hub]
        chosen |= star & best
        unsettled &= ~star
    return chosen, unsettled


def runs(keys: np.ndarray) -> list[np.ndarray]:
    """The indices of each distinct key, by rising key."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _degree(index: np.ndarray) -> np.ndarray:
    return np.bincount(index)[index]


def _renumber(index: np.ndarray) -> np.ndarray:
    return (np.cumsum(np.bincount(index) > 0) - 1)[index]


def _independent_parts(rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
    """Batches of whole connected components, since the solver's cost is cubic."""
    if len(rows) <= _SOLVED_AT_ONCE:
        return [np.arange(len(rows))]
    rows, columns = _renumber(rows), _renumber(columns)
    columns = columns + rows.max() + 1
    size = columns.max() + 1
    graph = coo_array((np.ones(len(rows)), (rows, columns)), shape=(size, size))
    component = connected_components(graph, directed=False)[1][rows]
    return runs((np.cumsum(np.bincount(component)) // (_SOLVED_AT_ONCE // 2))[component])
