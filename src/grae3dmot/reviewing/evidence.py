"""What lies around a track: other tracks, tracks that it may continue, and detections."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.overlap import overlap_area
from grae3dmot.reviewing.paths import Paths

NEAR_M = 2.0  # as in the metrics
FAR_M = 10.0  # anything further has no bearing on a box
_CANDIDATES = 4  # so many are looked at in a search, which bounds its cost in any crowd
_GAPS_S = (0, 1, 2, 4, 8)  # at which a track's earlier part is looked for
_DRIFT_MPS = 1.0  # how fast a hidden object strays from its straight path


class Ranks:
    """Turns scores of any scale into their share of a file's lower ones, from 0 to 1."""

    def __init__(self, parts: Sequence[Boxes]) -> None:
        self._sorted = np.sort(np.concatenate([part.scores for part in parts]))
        self.vary = bool(len(self._sorted) and self._sorted[0] < self._sorted[-1])

    def __len__(self) -> int:
        return len(self._sorted)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Rank some scores. Equal ones share the middle of their ranks."""
        rising, back = np.unique(scores, return_inverse=True)  # far quicker to look up
        below, up_to = (self._sorted.searchsorted(rising, side) for side in ("left", "right"))
        return np.asarray(below + up_to)[back] / (2 * max(len(self._sorted), 1))

    def share_above(self, scores: np.ndarray) -> np.ndarray:
        """Give the share of the file's scores that are higher than each of these."""
        return 1 - self._sorted.searchsorted(scores, "right") / len(self._sorted)


def nearest_boxes(boxes: Boxes, among: Boxes, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Find (N, count) rows of `among` in each box's frame, and their distances, nearest first.

    Where there are no more within FAR_M, the row is -1 and the distance is FAR_M.
    """
    asked, known = (np.column_stack([own.xy, own.frames * 2 * FAR_M]) for own in (boxes, among))
    tree = cKDTree(known, balanced_tree=False, compact_nodes=False)
    apart, rows = tree.query(asked, range(1, count + 1), distance_upper_bound=FAR_M)
    return np.where(apart < FAR_M, rows, -1), apart.clip(max=FAR_M)


def covered(boxes: Boxes, among: Boxes, rows: np.ndarray) -> np.ndarray:
    """Give the share of the smaller footprint that each box has in common with its `rows`."""
    own, column = np.nonzero(rows >= 0)
    a, b, shares = boxes.geometry[own], among.geometry[rows[own, column]], np.zeros(rows.shape)
    shares[own, column] = overlap_area(a, b) / np.minimum(a[:, 3] * a[:, 4], b[:, 3] * b[:, 4])
    return shares


class Neighbours(NamedTuple):
    """The rows of other tracks nearest to each of N rows, as from `nearest_boxes`."""

    rows: np.ndarray  # (N, K)
    apart_m: np.ndarray  # (N, K)
    overlap: np.ndarray  # (N,) with the nearest, as from `covered`


def neighbours_of(paths: Paths) -> Neighbours:
    """Look around every row."""
    boxes = paths.boxes
    rows, apart = nearest_boxes(boxes, boxes, _CANDIDATES + 1)
    # A box is its own nearest, unless another has the same centre.
    rows = np.where(rows[:, 1:] == np.arange(len(rows))[:, None], rows[:, :1], rows[:, 1:])
    return Neighbours(rows, apart[:, 1:], covered(boxes, boxes, rows[:, :1])[:, 0])


def swap_gains(paths: Paths, neighbours: Neighbours) -> np.ndarray:
    """Give the metres by which each row's track and its nearest neighbour would run straighter, had
    they swapped ids just before it. Each is carried on from its past, and met with the future."""
    rows, after = np.arange(len(paths.boxes)), paths.moved(1)
    last = np.maximum(rows - 1, paths.spans.first[paths.spans.tracks])
    ahead_s = paths.times_s[after] - paths.times_s[last]
    expected = paths.centres[last] + paths.velocity(paths.moved(-2)[last], last) * ahead_s
    other, reached = neighbours.rows[:, 0], paths.centres[after]
    kept = abs(expected - reached) + abs(expected - reached)[other]
    swapped = abs(expected - reached[other]) + abs(expected[other] - reached)
    return (kept - swapped) * ((other >= 0) & (last < rows) & (last < rows)[other])


class Continuations(NamedTuple):
    """For each of T tracks, the track that best continues it in one direction of time."""

    tracks: np.ndarray  # -1 for none
    gap_s: np.ndarray
    apart_m: np.ndarray  # between the two ends
    miss_m: np.ndarray  # the same, once both are carried on through the gap
    fit: np.ndarray  # from 0 for none to 1


def continuations_of(paths: Paths, direction: int) -> Continuations:
    """Look before each track's start, for a `direction` of -1, or after its end, for 1."""
    own, others = (paths.spans.first, paths.spans.last)[::-direction]
    times_s, centres = paths.times_s, paths.centres
    velocities = paths.velocity(paths.moved(-2), paths.moved(2))

    def points(rows: np.ndarray, later_s: float) -> np.ndarray:
        places = centres[rows] + velocities[rows] * later_s
        return np.column_stack([places.real, places.imag, (times_s[rows] + later_s) * _DRIFT_MPS])

    tree, nearest = cKDTree(points(others, 0)), range(1, min(_CANDIDATES, len(own)) + 1)
    tracks = np.hstack([tree.query(points(own, direction * gap), nearest)[1] for gap in _GAPS_S])
    a, b = own[:, None], others[tracks]
    elapsed_s, offsets = times_s[b] - times_s[a], centres[b] - centres[a]
    gap_s, mean = direction * elapsed_s, (velocities[a] + velocities[b]) / 2
    miss_m = np.min([abs(offsets - v * elapsed_s) for v in (mean, velocities[a], velocities[b])], 0)
    spread_m = 1 + abs(gap_s) * (0.3 + 0.2 * abs(mean))
    fit = np.exp(-miss_m / spread_m) / np.sqrt(spread_m)
    fit *= np.where(paths.classes[tracks] == paths.classes[:, None], 1, 0.3)
    fit *= (gap_s > -1) & (direction * (times_s[own[tracks]] - times_s[a]) > 0) & (miss_m < FAR_M)
    best = np.arange(len(own)), fit.argmax(1)
    found = fit[best] > 0
    gap_s, apart_m, miss_m = (
        np.where(found, v[best], FAR_M) for v in (gap_s, abs(offsets), miss_m)
    )
    return Continuations(np.where(found, tracks[best], -1), gap_s, apart_m, miss_m, fit[best])


class Support(NamedTuple):
    """For each of N rows, the detections within NEAR_M of it, or -1."""

    own: np.ndarray  # the nearest of its class that is nearer to no other track of that class
    rival: np.ndarray  # the strongest of another class


def support_of(paths: Paths, detections: Boxes) -> Support:
    """Pair rows with detections by their places, since a file of tracks doesn't name them."""
    boxes, every = paths.boxes, np.arange(len(paths.boxes))
    rows, apart = nearest_boxes(boxes, detections, _CANDIDATES)
    near = apart < NEAR_M
    same = near & (np.append(detections.classes, -1)[rows] == boxes.classes[:, None])
    least = np.full(len(detections) + 1, np.inf)
    np.minimum.at(least, rows[same], apart[same])
    ours = same & (apart <= least[rows])
    scores = np.where(near & ~same, np.append(detections.scores, 0)[rows], -np.inf)
    return Support(
        np.where(ours.any(1), rows[every, ours.argmax(1)], -1),
        np.where((near & ~same).any(1), rows[every, scores.argmax(1)], -1),
    )
