"""Rows that lie track by track, each track's in the order of time, and sums over them."""

import math
from collections.abc import Iterator

import numpy as np

from grae3dmot.core.compiled import kernel


class Spans:
    """Where each of T tracks lies among N rows. `lengths` (T,) are each at least one."""

    def __init__(self, lengths: np.ndarray) -> None:
        self.lengths = lengths
        self.last = np.cumsum(lengths) - 1
        self.first = self.last - lengths + 1
        self.tracks = np.repeat(np.arange(len(lengths)), lengths)  # of each row

    def __len__(self) -> int:
        return len(self.lengths)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Add up each track's values, (N, *) to (T, *)."""
        return np.add.reduceat(values, self.first, dtype=np.result_type(values, float))

    def max(self, values: np.ndarray) -> np.ndarray:
        """Take each track's largest value, (N, *) to (T, *)."""
        return np.maximum.reduceat(values, self.first)

    def mean(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Average each track's values by `weights` (N,), from (N, *) to (T, *)."""
        weights = np.ones(len(values)) if weights is None else weights
        return (self.sum((values.T * weights).T).T / (self.sum(weights) + 1e-300)).T

    def steps(self) -> np.ndarray:
        """Count each row's place in its track, from 0."""
        return np.arange(len(self.tracks)) - self.first[self.tracks]

    def nearest(self, marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find each row's last and next marked row. Where its track has only one, both are that."""
        rows = np.arange(len(marked))
        before = np.maximum.accumulate(np.where(marked, rows, -1))
        after = np.minimum.accumulate(np.where(marked, rows, len(rows))[::-1])[::-1]
        return (
            np.where(before < self.first[self.tracks], after, before),
            np.where(after > self.last[self.tracks], before, after),
        )

    def between(self, marked: np.ndarray) -> np.ndarray:
        """Mark the unmarked rows that have a marked one of their track on each side."""
        before, after = self.nearest(marked)
        return (before != after) & self.max(marked)[self.tracks]

    def fading(self, values: np.ndarray, times_s: np.ndarray, memory_s: float) -> np.ndarray:
        """Sum (N, K) values over each row's past and its future, itself included, as (2, N, K). A
        value's weight falls to 1/e in `memory_s`."""
        return _fading(np.ascontiguousarray(values, float), times_s, self.tracks, memory_s)

    def batches(self, rows: int) -> Iterator[tuple[slice, slice]]:
        """Yield whole tracks with about so many rows together, as slices of tracks and of rows."""
        bounds = [0, *(np.flatnonzero(np.diff(self.first // rows)) + 1), len(self)]
        for start, stop in zip(bounds, bounds[1:], strict=False):
            yield slice(start, stop), slice(self.first[start], self.last[stop - 1] + 1)


@kernel
def _fading(
    values: np.ndarray, times_s: np.ndarray, tracks: np.ndarray, memory_s: float
) -> np.ndarray:
    count, width = values.shape
    sums, kept = np.empty((2, count, width)), np.full(count + 1, 0.0)
    for row in range(1, count):
        if tracks[row] == tracks[row - 1]:
            kept[row] = math.exp((times_s[row - 1] - times_s[row]) / memory_s)
    for row in range(count):
        back = count - 1 - row
        for column in range(width):
            past = kept[row] * sums[0, row - 1, column] if kept[row] else 0.0
            future = kept[back + 1] * sums[1, back + 1, column] if kept[back + 1] else 0.0
            sums[0, row, column] = values[row, column] + past
            sums[1, back, column] = values[back, column] + future
    return sums
