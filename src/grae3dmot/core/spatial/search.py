"""Pairs of boxes across whole scenes, for labels and scores.

Only boxes of one group are ever paired.
"""

from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.geometry import reach

# Groups lie this far apart along a third axis, beyond any distance between boxes.
_APART = 1e10


def _lifted(xy: np.ndarray, groups: np.ndarray) -> np.ndarray:
    points = np.empty((len(xy), 3))
    points[:, :2] = xy[:, :2]
    points[:, 2] = groups * _APART
    return points


def _tree(xy: np.ndarray, groups: np.ndarray) -> Any:
    from scipy.spatial import cKDTree  # tracking starts without scipy

    return cKDTree(_lifted(xy, groups), balanced_tree=False, compact_nodes=False)


def pairs_within(
    a: np.ndarray, a_groups: np.ndarray, b: np.ndarray, b_groups: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows of `a`, rows of `b` and ground-plane distances, sorted by `a` then `b`."""
    found = _tree(a, a_groups).sparse_distance_matrix(
        _tree(b, b_groups), radius, output_type="ndarray"
    )
    found = found[np.argsort(found["i"] * len(b) + found["j"])]
    return found["i"], found["j"], found["v"]


def first_crowded(a: Boxes, b: Boxes, radius: float, most: int) -> tuple[int, int, int] | None:
    """Find a frame with over `most` pairs within `radius` for each of its boxes, listing none.

    Returns the frame, its number of pairs and the number that it may have.
    """
    tree = _tree(b.xy, b.frames)
    beyond = tree.query(_lifted(a.xy, a.frames), [most + 1], distance_upper_bound=radius)[0]
    for frame in np.unique(a.frames[np.isfinite(beyond[:, 0])]).tolist():
        own_a, own_b = (boxes.xy[boxes.frames == frame] for boxes in (a, b))
        first, second = (_tree(xy, np.zeros(len(xy))) for xy in (own_a, own_b))
        pairs, limit = first.count_neighbors(second, radius), most * (len(own_a) + len(own_b))
        if pairs > limit:
            return frame, pairs, limit
    return None


def touching(
    a: np.ndarray, a_groups: np.ndarray, b: np.ndarray, b_groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of boxes that are close enough to overlap."""
    a_reach, b_reach = reach(a), reach(b)
    radius = a_reach.max(initial=0) + b_reach.max(initial=0)
    i, j, distance = pairs_within(a, a_groups, b, b_groups, radius)
    close = distance < a_reach[i] + b_reach[j]
    return i[close], j[close]


def all_pairs(a_groups: np.ndarray, b_groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair within a group, sorted by `a` then `b`."""
    order = np.argsort(b_groups, kind="stable")
    first = np.searchsorted(b_groups[order], a_groups)
    counts = np.searchsorted(b_groups[order], a_groups, side="right") - first
    i = np.repeat(np.arange(len(a_groups)), counts)
    return i, order[np.arange(len(i)) + np.repeat(first - np.cumsum(counts) + counts, counts)]


def latest_marked(boxes: Boxes, is_marked: np.ndarray, step: int = 1) -> np.ndarray:
    """For each box, the latest marked one of its id so far, or -1. A `step` of -1 looks ahead."""
    order = np.lexsort((boxes.frames, boxes.ids))[::step]
    last = order[np.maximum.accumulate(np.where(is_marked[order], np.arange(len(order)), 0))]
    found = np.empty_like(order)
    found[order] = np.where(is_marked[last] & (boxes.ids[last] == boxes.ids[order]), last, -1)
    return found
