"""HOTA, CLEAR MOT and IDF1 over every row, equal to trackeval's.

A label and a row of one class have the similarity 1 - distance / 2 m on the ground. Only the pairs
with some similarity are ever held, and those of all scenes and classes are matched together.
A group is one class in one scene, a cell is one frame of a group, and a link is an object and a
track that are close in some frame.
"""

from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.assignment import MOST_DENSE_COSTS, runs, sparse_matching
from grae3dmot.core.spatial.search import pairs_within
from grae3dmot.evaluation.metrics.groups import MATCH_DISTANCE_M, stack

FIGURES = ("hota", "idf1", "mota_all_rows", "false_rows", "switches")
ALPHAS = np.arange(0.05, 0.99, 0.05)  # HOTA is a mean over these least similarities
COUNTS = ("labels", "rows", "hits", "switches", "identity_hits")
_LEAST_SIMILARITY = 1e-6
_CONTINUATION_BONUS = 1000.0  # CLEAR MOT keeps the last frame's match wherever it can


class RowMatches:
    """The matches of some scenes. `sums` can be added over scenes and classes, then `figures`."""

    def __init__(self, labels: list[Boxes], tracks: list[Boxes], class_count: int) -> None:
        self._shape = len(labels), class_count
        self._labels, self._label_group, objects = stack(labels, class_count)
        rows, self._row_group, identities = stack(tracks, class_count)
        steps = max(self._labels.frames.max(initial=0), rows.frames.max(initial=0)) + 1
        label_cell = self._label_group * steps + self._labels.frames
        row_cell = self._row_group * steps + rows.frames
        label, row, distance = pairs_within(
            self._labels.xy, label_cell, rows.xy, row_cell, MATCH_DISTANCE_M
        )
        similarity = 1 - distance / MATCH_DISTANCE_M
        near = similarity >= _LEAST_SIMILARITY
        # These have an entry a pair, sorted by cell.
        self._label, self._row, self._similarity = label[near], row[near], similarity[near]
        self._group, self._cell = self._label_group[self._label], label_cell[self._label]
        self._object, self._track = objects[self._label], identities[self._row]
        keys = self._object * (identities.max(initial=0) + 1) + self._track
        _, self._first_of_link, self._link = np.unique(keys, True, True)
        self._link_lengths = (
            np.bincount(objects)[self._object] + np.bincount(identities)[self._track]
        )[self._first_of_link]
        self._row_sources, self._steps, self._cells = rows.sources, steps, (label_cell, row_cell)

    def sums(self) -> np.ndarray:
        """(scenes, classes, sums): COUNTS, then HOTA's hits and their association by alpha."""
        links = self._identity_links()
        counts = [
            self._per_group(self._label_group),
            self._per_group(self._row_group),
            self._per_group(self._group[self._hits]),
            self._per_group(self._group[self._switches()]),
            self._per_group(self._group[links[self._link]]),
        ]
        return np.stack([*counts, *self._hota_sums()], axis=-1)

    def hota_sums(self) -> np.ndarray:
        """`sums` with only what `hota_by_alpha` reads, which is quicker."""
        counts = [self._per_group(self._label_group), self._per_group(self._row_group)]
        unknown = [np.full(self._shape, np.nan)] * (len(COUNTS) - len(counts))
        return np.stack([*counts, *unknown, *self._hota_sums()], axis=-1)

    def matched_sources(self) -> tuple[np.ndarray, np.ndarray]:
        """The `sources` of the labels and the rows that HOTA matches."""
        matched = self._hota_matches()
        return self._labels.sources[self._label[matched]], self._row_sources[self._row[matched]]

    def matched_frames(self) -> dict[tuple[int, int], int]:
        """By scene and label id, the frames in which the object has a row that is no switch."""
        pairs = np.setdiff1d(self._hits, self._switches())
        keys = [self._group[pairs] // self._shape[1], self._labels.ids[self._label[pairs]]]
        found, counts = np.unique(np.column_stack(keys), axis=0, return_counts=True)
        return dict(zip(map(tuple, found.tolist()), counts.tolist(), strict=True))

    def _per_group(self, groups: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(groups, weights, self._shape[0] * self._shape[1]).reshape(self._shape)

    def _hota_matches(self) -> np.ndarray:
        label, row, similarity, link = self._label, self._row, self._similarity, self._link
        rivalry = np.bincount(label, similarity)[label] + np.bincount(row, similarity)[row]
        together = np.bincount(link, similarity / (rivalry - similarity))
        alignment = together / (self._link_lengths - together)
        return _assign(label, row, alignment[link] * similarity, self._cell)

    def _hota_sums(self) -> list[np.ndarray]:
        matched = self._hota_matches()
        link, similarity = self._link[matched], self._similarity[matched] + np.finfo(float).eps
        groups, hits, association = self._group[self._first_of_link], [], []
        for alpha in ALPHAS:
            count = np.bincount(link[similarity >= alpha], minlength=len(groups))
            hits.append(self._per_group(groups, count))
            association.append(self._per_group(groups, count**2 / (self._link_lengths - count)))
        return hits + association

    @cached_property
    def _hits(self) -> np.ndarray:
        """The pairs that CLEAR MOT matches. It skips cells that lack either labels or rows."""
        label, row, shared = self._label, self._row, np.intersect1d(*self._cells)
        turn = shared.searchsorted(self._cell) - shared.searchsorted(self._group * self._steps)
        by_link = np.argsort(self._link, kind="stable")
        follows = (np.diff(self._link[by_link]) == 0) & (np.diff(turn[by_link]) == 1)
        before = np.full(len(label), -1)  # the link's pair a turn earlier, or the spare entry
        before[by_link[1:][follows]] = by_link[:-1][follows]
        alone = (np.bincount(label)[label] == 1) & (np.bincount(row)[row] == 1)
        matched, contested = np.append(alone, False), np.flatnonzero(~alone)
        for part in runs(turn[contested]):
            pairs = contested[part]
            gains = self._similarity[pairs] + _CONTINUATION_BONUS * matched[before[pairs]]
            matched[pairs] = _assign(label[pairs], row[pairs], gains, self._cell[pairs])
        return np.flatnonzero(matched)

    def _switches(self) -> np.ndarray:
        """The matched pairs whose object last had another track."""
        hits = self._hits[np.argsort(self._object[self._hits], kind="stable")]
        return hits[1:][(np.diff(self._object[hits]) == 0) & (np.diff(self._track[hits]) != 0)]

    def _identity_links(self) -> np.ndarray:
        """A mask of the links that give each object one track for good, with the most frames."""
        objects, tracks = self._object[self._first_of_link], self._track[self._first_of_link]
        return one_to_one(objects, tracks, np.bincount(self._link).astype(float))


def matches(labels: Boxes, rows: Boxes, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the labels and the rows that HOTA matches in one scene."""
    labels, rows = (boxes.with_(sources=np.arange(len(boxes))) for boxes in (labels, rows))
    return RowMatches([labels], [rows], class_count).matched_sources()


def figures(sums: np.ndarray) -> dict[str, np.ndarray]:
    """FIGURES from (..., sums): percentages, and the number of switches."""
    labels, rows, hits, switches, identity_hits = np.moveaxis(sums[..., : len(COUNTS)], -1, 0)
    boxes = np.where(labels + rows > 0, labels + rows, np.nan)
    values = (
        100 * hota_by_alpha(sums).mean(-1),
        200 * identity_hits / boxes,
        100 * (hits - (rows - hits) - switches) / np.where(labels > 0, labels, np.nan),
        100 * (rows - hits) / np.where(rows > 0, rows, np.nan),
        switches,
    )
    return dict(zip(FIGURES, values, strict=True))


def hota_by_alpha(sums: np.ndarray) -> np.ndarray:
    """The root of DetA × AssA. Their product is the hits' summed association over TP + FN + FP."""
    hits, association = np.split(sums[..., len(COUNTS) :], 2, axis=-1)
    union = sums[..., :1] + sums[..., 1:2] - hits
    return np.sqrt(association / np.where(union > 0, union, np.nan))


def errors(sums: np.ndarray) -> np.ndarray:
    """Misses, false rows and switches together."""
    labels, rows, hits, switches = np.moveaxis(sums[..., :4], -1, 0)
    return labels + rows - 2 * hits + switches


def one_to_one(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """A mask of the pairs with the most summed gain, each row and column used once."""
    others = columns + rows.max(initial=0) + 1
    size = others.max(initial=0) + 1
    graph = coo_array((np.ones(len(rows)), (rows, others)), shape=(size, size))
    return _assign(rows, columns, gains, connected_components(graph, directed=False)[1][rows])


def _assign(
    rows: np.ndarray, columns: np.ndarray, gains: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    """A mask of the pairs with the most summed gain. Pairs of different `parts` never compete."""
    rows, columns = (np.unique(side, return_inverse=True)[1] for side in (rows, columns))
    # A pair that is worth more than its row's and its column's alternatives together is in every
    # best matching. That settles nearly all, and the solver gets the rest.
    chosen = gains > _best_other(rows, gains) + _best_other(columns, gains)
    taken = np.zeros((2, len(gains)), bool)
    taken[0, rows[chosen]] = taken[1, columns[chosen]] = True
    rest = np.flatnonzero(~taken[0, rows] & ~taken[1, columns])
    for part in runs(parts[rest]):
        pairs = rest[part]
        row, column = (np.unique(side[pairs], return_inverse=True)[1] for side in (rows, columns))
        if row.max() * column.max() > MOST_DENSE_COSTS:
            chosen[pairs] = sparse_matching(row, column, gains[pairs])
            continue
        table = np.full((row.max() + 1, column.max() + 1), -1)
        table[row, column] = pairs
        picked = table[linear_sum_assignment(np.where(table < 0, 0, -gains[table]))]
        chosen[picked[picked >= 0]] = True
    return chosen


def _best_other(keys: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """For each pair, the highest gain among the other pairs with its key, or 0."""
    best, second = np.zeros((2, len(keys)))
    np.maximum.at(best, keys, gains)
    leads = gains == best[keys]
    leads &= np.bincount(keys, leads)[keys] == 1
    np.maximum.at(second, keys[~leads], gains[~leads])
    return np.where(leads, second[keys], best[keys])
