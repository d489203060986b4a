"""The devkit's CLEAR MOT matching, run for many scenes, classes and thresholds at once.

A group is one class in one scene. All groups advance a frame at a time in step, with a row per
threshold, so Python loops only over the frames of the longest scene.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.assignment import MOST_DENSE_COSTS, runs, settle_stars, sparse_matching
from grae3dmot.core.spatial.search import pairs_within
from grae3dmot.evaluation.metrics.groups import MATCH_DISTANCE_M, stack

COUNTS = ("gt", "tp", "ids", "fp", "distance", "frames", "mt", "ml", "frag", "tid", "lgd", "found")
_PAIRS_AT_ONCE = 1_000_000  # of one step over all thresholds, which takes about 100 MB


class Matcher:
    """Prepared labels and tracks of some scenes, and the pairs that are close enough to match.

    `frame_s` is what a frame of each scene adds to TID and LGD.
    """

    def __init__(
        self,
        labels: list[Boxes],
        tracks: list[Boxes],
        class_count: int,
        frame_s: Sequence[float] = (1.0,),
    ) -> None:
        self.frame_s = np.repeat(np.broadcast_to(frame_s, len(labels)), class_count)
        self.group_count = len(labels) * class_count
        self.steps = max(int(b.frames.max(initial=0)) for b in (*labels, *tracks)) + 1
        self.labels, self.label_group, self.label_track = stack(labels, class_count)
        self.tracks, self.track_group, self.track_track = stack(tracks, class_count)
        # A cell is one frame of one group. Boxes are sorted by cell, in the devkit's order within.
        self.label_cell = self.label_group * self.steps + self.labels.frames
        self.track_cell = self.track_group * self.steps + self.tracks.frames
        label, track, _ = pairs_within(
            self.labels.xy, self.label_cell, self.tracks.xy, self.track_cell, MATCH_DISTANCE_M + 0.1
        )
        distance = _devkit_distance(self.labels.xy[label], self.tracks.xy[track])
        near = distance < MATCH_DISTANCE_M
        self.label, self.track, self.distance = label[near], track[near], distance[near]

    def match(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (T, groups) thresholds: each label's pair or -1, and whether it is a switch."""
        count, most = len(thresholds), np.bincount(self.labels.frames[self.label]).max(initial=0)
        if count > 1 and count * most > _PAIRS_AT_ONCE:
            halves = zip(*map(self.match, np.array_split(thresholds, 2)), strict=True)
            matched, switched = map(np.concatenate, halves)
            return matched, switched
        matched = np.full((count, len(self.labels)), -1, np.int32)
        switched = np.zeros(matched.shape, bool)
        partner = np.full((count, self.label_track.max(initial=0) + 1), -1, np.int32)
        for pairs in runs(self.labels.frames[self.label]):
            label, track = self.label[pairs], self.track[pairs]
            rows, columns = (np.unique(side, return_inverse=True)[1] for side in (label, track))
            identity, offered = self.label_track[label], self.track_track[track]
            level, pair = np.nonzero(
                self.tracks.scores[track] >= thresholds[:, self.label_group[label]]
            )
            row, column = level * len(pairs) + rows[pair], level * len(pairs) + columns[pair]
            earlier = partner[level, identity[pair]]
            # Labels keep their last partner; if two had the same one, the first does.
            kept = np.flatnonzero(earlier == offered[pair])
            kept = kept[np.unique(column[kept], return_index=True)[1]]
            taken = np.zeros((2, count * len(pairs)), bool)
            taken[0, row[kept]] = taken[1, column[kept]] = True
            free = np.flatnonzero(~taken[0, row] & ~taken[1, column])
            chosen, unsettled = settle_stars(
                row[free], column[free], self.distance[pairs[pair[free]]]
            )
            new = [free[chosen]]
            free = free[unsettled]
            for part in runs(level[free] * self.group_count + self.label_group[label[pair[free]]]):
                contest = free[part]
                new.append(
                    contest[self._solve(pairs[pair[contest]], thresholds[level[contest[0]]])]
                )
            made = np.concatenate([kept, *new])
            at = level[made], label[pair[made]]
            matched[at] = pairs[pair[made]]
            switched[at] = (earlier[made] >= 0) & (earlier[made] != offered[pair[made]])
            partner[level[made], identity[pair[made]]] = offered[pair[made]]
        return matched, switched

    def _solve(self, pairs: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """Solve one cell on the very matrix that the devkit would, so that ties fall alike."""
        label, track, distance = self.label[pairs], self.track[pairs], self.distance[pairs]
        cell = self.label_cell[label[0]]
        top, bottom = self.label_cell.searchsorted([cell, cell + 1])
        left, right = self.track_cell.searchsorted([cell, cell + 1])
        position = np.cumsum(self.tracks.scores[left:right] >= thresholds[cell // self.steps])
        shape = bottom - top, position[-1]
        no_match = 2 * min(shape) * (distance.max() + 1) + 1
        if shape[0] * shape[1] > MOST_DENSE_COSTS:  # far beyond the devkit's 500 boxes a frame
            return sparse_matching(label, track, no_match - distance)
        costs = np.full(shape, no_match)
        rows, columns = label - top, position[track - left] - 1
        costs[rows, columns] = distance
        assigned = np.full(shape[0], -1)
        solved_rows, solved_columns = linear_sum_assignment(costs)
        assigned[solved_rows] = solved_columns
        return assigned[rows] == columns

    def true_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """The score and group of each true positive when no threshold applies."""
        matched, switched = self.match(np.full((1, self.group_count), -np.inf))
        track = self.track[matched[(matched >= 0) & ~switched]]
        return self.tracks.scores[track], self.track_group[track]

    def count(self, thresholds: np.ndarray) -> np.ndarray:
        """(T, groups, COUNTS): sums from which every figure follows."""
        matched, switched = self.match(thresholds)
        hit = matched >= 0
        shown = self.tracks.scores >= thresholds[:, self.track_group]
        best = np.full(self.group_count * self.steps, -np.inf)
        np.maximum.at(best, self.track_cell, self.tracks.scores)
        best[self.label_cell] = np.inf
        hits = self._per_group(hit, self.label_group)
        switches = self._per_group(switched, self.label_group)
        columns = [
            np.broadcast_to(np.bincount(self.label_group, minlength=self.group_count), hits.shape),
            hits - switches,
            switches,
            self._per_group(shown, self.track_group) - hits,
            self._per_group(np.append(self.distance, 0)[matched], self.label_group),
            (best.reshape(-1, self.steps) >= thresholds[..., None]).sum(2),
            *self._per_object(hit),
        ]
        return np.stack(columns, axis=-1)

    def _per_object(self, hit: np.ndarray) -> list[np.ndarray]:
        if not len(self.labels):
            return [np.zeros((len(hit), self.group_count))] * 6
        order = np.lexsort((self.label_track, self.label_group))
        hit = hit[:, order]
        first = np.diff(self.label_track[order], prepend=-1) != 0
        starts = np.flatnonzero(first)
        lengths = np.diff(starts, append=len(order))
        index = np.arange(len(order), dtype=np.int32)
        share = np.add.reduceat(hit, starts, axis=1, dtype=np.int32) / lengths
        found = share > 0
        begins = hit & (first | ~np.roll(hit, 1, axis=1))
        wait = np.minimum.reduceat(np.where(hit, index, len(order)), starts, axis=1) - starts
        anchor = np.where(hit, index, np.repeat(starts - 1, lengths).astype(np.int32))
        gap = np.maximum.reduceat(index - np.maximum.accumulate(anchor, axis=1), starts, axis=1)
        fragments = np.add.reduceat(begins, starts, axis=1, dtype=np.int32) - found
        groups = self.label_group[order[starts]]
        seconds = found * self.frame_s[groups]
        figures = share >= 0.8, share < 0.2, fragments, wait * seconds, gap * seconds, found
        return [self._per_group(f, groups) for f in figures]

    def _per_group(self, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(values), self.group_count))
        if len(groups):
            starts = np.flatnonzero(np.diff(groups, prepend=-1))
            sums[:, groups[starts]] = np.add.reduceat(values, starts, axis=1, dtype=float)
        return sums


def _devkit_distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """|a|² − 2a·b + |b|² through a matrix product, which rounds as the devkit's does."""
    blocks = -(-len(a) // 8)
    left, right = (np.resize(side, (blocks, 8, 2)) for side in (a, b))
    dot = (left @ right.transpose(0, 2, 1)).diagonal(axis1=1, axis2=2).ravel()[: len(a)]
    squared = -2 * dot + np.einsum("ij,ij->i", a, a) + np.einsum("ij,ij->i", b, b)
    return np.sqrt(np.maximum(squared, 0))
