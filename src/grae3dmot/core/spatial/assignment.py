"""Parts of matching that the evaluators and readers share."""

import numpy as np

MOST_DENSE_COSTS = 250_000  # a larger matrix of costs is solved on its pairs alone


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


def sparse_matching(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Mask the pairs with the most summed gain, each row and column used once, with no matrix."""
    from scipy.sparse import csr_array  # tracking starts without scipy
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    # The solver is quickest from the smaller side. Each row gets a column for staying unmatched.
    rows, columns = sorted((_renumber(rows), _renumber(columns)), key=np.max)
    own, unmatched = np.arange(rows.max() + 1), gains.max() + 1
    places = np.append(rows, own), np.append(columns, columns.max() + 1 + own)
    costs = np.append(unmatched - gains, np.full(len(own), unmatched))
    graph = csr_array((costs, np.array(places, np.int32)))
    return min_weight_full_bipartite_matching(graph)[1][rows] == columns


def runs(keys: np.ndarray) -> list[np.ndarray]:
    """The indices of each distinct key, by rising key."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _degree(index: np.ndarray) -> np.ndarray:
    return np.bincount(index)[index]


def _renumber(index: np.ndarray) -> np.ndarray:
    return (np.cumsum(np.bincount(index) > 0) - 1)[index]
