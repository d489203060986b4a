"""Finding nearby boxes without looking at every pair. Only boxes of one group are ever paired."""

import numpy as np
from scipy.spatial import cKDTree

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.geometry import as_complex, ground_iou, reach

# Groups lie this far apart along a third axis, beyond any distance between boxes.
_APART = 1e10


def _lifted(xy: np.ndarray, groups: np.ndarray) -> np.ndarray:
    points = np.empty((len(xy), 3))
    points[:, :2] = xy[:, :2]
    points[:, 2] = groups * _APART
    return points


def _tree(xy: np.ndarray, groups: np.ndarray) -> cKDTree:
    return cKDTree(_lifted(xy, groups), balanced_tree=False, compact_nodes=False)


def nearest(
    queries: np.ndarray,
    query_groups: np.ndarray,
    points: np.ndarray,
    groups: np.ndarray,
    count: int,
    within: float = _APART / 2,
) -> np.ndarray:
    """(Q, count) indices of the nearest points, nearest first; -1 where there are no more."""
    tree = _tree(points, groups)
    _, index = tree.query(_lifted(queries, query_groups), count, distance_upper_bound=within)
    index = index.reshape(len(queries), count)
    index[index == len(points)] = -1
    return index


def neighbour_table(xy: np.ndarray, frames: np.ndarray, count: int) -> np.ndarray:
    """(N, count): each box itself, then its frame's nearest others; -1 where there are no more."""
    own = np.arange(len(xy))[:, None]
    table = nearest(xy, frames, xy, frames, count + 2)
    # Boxes of different classes often share one centre. The better-ranked then comes first,
    # whatever the rounding, and the box itself is never crowded out.
    distance = np.linalg.norm(xy[table] - xy[:, None], axis=2).round(6)
    distance[table < 0] = np.inf
    distance[table == own] = -1
    table = np.take_along_axis(table, np.lexsort((table, distance)), axis=1)
    table[:, :1] = own
    return table[:, :count]


def pairs_within(
    a: np.ndarray, a_groups: np.ndarray, b: np.ndarray, b_groups: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows of `a`, rows of `b` and ground-plane distances, sorted by `a` then `b`."""
    found = _tree(a, a_groups).sparse_distance_matrix(
        _tree(b, b_groups), radius, output_type="ndarray"
    )
    found = found[np.argsort(found["i"] * len(b) + found["j"])]
    return found["i"], found["j"], found["v"]


def close_pairs(
    xy: np.ndarray, groups: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of different rows both ways round, with its distance, in no order."""
    i, j = _tree(xy, groups).query_pairs(radius, output_type="ndarray").T
    centres = as_complex(xy)
    distance = abs(centres[i] - centres[j])
    return np.concatenate([i, j]), np.concatenate([j, i]), np.concatenate([distance, distance])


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


def select_detections(boxes: Boxes, min_score: float, nms_iou: float) -> Boxes:
    """Drop weak boxes and apply per-class NMS in each frame.

    The result is sorted by frame, then best first, with ties broken by shape before place, so it
    depends on neither the input's order nor the map's orientation.
    """
    rows = np.flatnonzero(boxes.scores >= min_score)
    x, y, z, length, width, height, yaw = boxes.geometry[rows].T
    keys = (yaw, y, x, z, height, width, length, boxes.classes[rows], -boxes.scores[rows])
    boxes = boxes[rows[np.lexsort((*keys, boxes.frames[rows]))]]
    if len(boxes) < 2 or nms_iou >= 1:
        return boxes
    geometry = boxes.geometry
    radii, centres = reach(geometry), as_complex(geometry)
    groups = boxes.frames * (boxes.classes.max() + 1) + boxes.classes
    better, worse = _tree(geometry, groups).query_pairs(2 * radii.max(), output_type="ndarray").T
    close = abs(centres[better] - centres[worse]) < radii[better] + radii[worse]
    better, worse = better[close], worse[close]
    overlapping = np.zeros(len(better), bool)
    for start in range(0, len(better), 50_000):  # bounds the memory of a pile of boxes
        part = slice(start, start + 50_000)
        overlapping[part] = ground_iou(geometry[better[part]], geometry[worse[part]]) > nms_iou
    better, worse = better[overlapping], worse[overlapping]
    order = np.argsort(better)
    keep = [True] * len(boxes)
    for first, second in zip(better[order].tolist(), worse[order].tolist(), strict=True):
        if keep[first]:
            keep[second] = False
    return boxes[np.array(keep)]
