"""Which cause each wrong or missing row has, and the oracle that mends a cause."""

from collections.abc import Collection

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.search import latest_marked, pairs_within
from grae3dmot.evaluation.diagnosis.causes import CAUSES
from grae3dmot.evaluation.metrics import hota
from grae3dmot.evaluation.metrics.corpus import Corpus
from grae3dmot.evaluation.metrics.groups import MATCH_DISTANCE_M

_MISPLACED_WITHIN_M = 4.0


class Findings:
    """An entry for each label, with its row if it has one, then one for each row without a label.

    `faults` says for each cause how far each entry has that fault, from 0 to 1.
    """

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, labels, rows = corpus, corpus.labels, corpus.rows
        partners = _partners(corpus)
        lone = np.setdiff1d(np.arange(len(rows)), partners)
        self.row = np.concatenate([partners, lone])  # or -1
        self.boxes = Boxes.concatenate([labels, rows[lone]])  # the label's, or else the row's
        self._paired = np.flatnonzero(partners >= 0)
        self._lone = len(labels) + np.arange(len(lone))
        self.tracks = np.append(rows.ids, -1)[self.row]
        # The entry's object, or the one that its lone row doubles or has outlived; else -1.
        self.objects = np.concatenate([labels.ids, np.full(len(lone), -1)])
        self.offsets_m = np.full(len(self.row), np.inf)  # between a row and its label, if any
        offsets = labels.xy[self._paired] - rows.xy[partners[self._paired]]
        self.offsets_m[self._paired] = np.hypot(*offsets.T)
        self.detected = self._detected()
        # Ids that no track has: one for each object, and one for each track.
        self._spare_ids = rows.ids.max(initial=0) + 1 + 2 * self.boxes.ids
        self._spare_ids[self._lone] += 1
        self._main_ids = self._main_tracks()
        earlier, later = (latest_marked(labels, partners >= 0, step) for step in (1, -1))
        self._neighbour = np.where(earlier >= 0, earlier, later)
        found = self._of_misses((earlier < 0) & (later >= 0)) | self._of_lone() | self._of_pairs()
        self.faults = {name: np.zeros(len(self.row)) for name in CAUSES if name in found}
        for name, (entries, degree) in found.items():
            self.faults[name][entries] = degree

    def mended(self, causes: Collection[str]) -> Boxes:
        """The rows without the faults of these causes, and with all their others."""
        faulty = np.zeros(len(self.row), bool)
        for name in set(causes) - {"placement", "wrong_class", "switches"}:
            faulty |= self.faults[name] > 0
        boxes, paired = self.boxes, self._paired
        rows = self.corpus.rows[self.row[paired]]
        geometry, classes, ids = boxes.geometry.copy(), boxes.classes.copy(), self.tracks.copy()
        if "placement" not in causes:
            geometry[paired] = rows.geometry
        if "wrong_class" not in causes:
            classes[paired] = rows.classes
        labelled = slice(len(self._neighbour))
        if "switches" in causes:
            ids[labelled] = self._main_ids
        else:  # a row that is added joins the track that its object had last, or has next
            ids[labelled] = np.append(self.tracks, -1)[self._neighbour]
        # A mended miss gains a row, and a mended lone row goes.
        added, stays = (np.flatnonzero(faulty[labelled]), self._lone[~faulty[self._lone]])
        kept = np.concatenate([paired, stays, added])
        boxes = boxes.with_(geometry=geometry, classes=classes, ids=ids)[kept]
        # No track may be in two places at once, and the first in `kept` has the best claim.
        cells = self._cells(boxes) * (boxes.ids.max(initial=0) + 2) + boxes.ids + 1
        first = np.zeros(len(boxes), bool)
        first[np.unique(cells, return_index=True)[1]] = True
        return boxes.with_(ids=np.where(first & (boxes.ids >= 0), boxes.ids, self._spare_ids[kept]))

    def following(self, subject: int) -> np.ndarray:
        """The entries in which an object has a row, by frame."""
        entries = self._paired[self.objects[self._paired] == subject]
        return entries[np.argsort(self.boxes.frames[entries])]

    def _cells(self, boxes: Boxes) -> np.ndarray:
        return _cells(boxes, len(self.corpus.class_names))

    def _detected(self) -> np.ndarray:
        """Whether each entry has a detection of its own. Labels choose first."""
        detections, detected = self.corpus.detections, np.zeros(len(self.row), bool)
        if detections is not None:
            for entries in np.arange(len(self.corpus.labels)), self._lone:
                boxes = self.boxes[entries]
                cells = self._cells(boxes), self._cells(detections)
                found, used = _closest(boxes, detections, *cells, MATCH_DISTANCE_M)
                detected[entries[found]] = True
                detections = detections[np.delete(np.arange(len(detections)), used)]
        return detected

    def _main_tracks(self) -> np.ndarray:
        """For each label, its object's own track. Objects share them out for the most frames."""
        labels, count = self.corpus.labels, len(self.corpus.class_names)
        # To HOTA, an id in another class is another object or track.
        objects = np.unique(labels.ids * count + labels.classes, return_inverse=True)[1]
        tracks = self.tracks[self._paired] * count + labels.classes[self._paired]
        size = tracks.max(initial=0) + 1
        links, frames = np.unique(objects[self._paired] * size + tracks, return_counts=True)
        links = links[hota.one_to_one(links // size, links % size, frames.astype(float))]
        main = np.full(len(labels), -1)
        main[links // size] = links % size // count
        return main[objects]

    def _of_misses(self, is_early: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        missed = np.flatnonzero(self.row < 0)
        early, seen = is_early[missed], self.detected[missed]
        if self.corpus.detections is None:
            return {"missed": (missed, ~early), "late_starts": (missed, early)}
        return {
            "never_detected": (missed, ~seen),
            "not_output": (missed, seen & ~early),
            "late_starts": (missed, seen & early),
        }

    def _of_lone(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Also notes the objects that lone rows concern, and their offsets."""
        labels, rows, lone = self.corpus.labels, self.corpus.rows, self.boxes[self._lone]
        object_of_row = np.full(len(rows) + 1, -1)  # the last is for "no row"
        object_of_row[self.row[self._paired]] = labels.ids[self._paired]
        # Once the detector has carried a track on, its rows are no predictions of its object.
        is_backed = object_of_row[:-1] >= 0
        is_backed[self.row[self._lone]] = self.detected[self._lone]
        outlived = object_of_row[latest_marked(rows, is_backed)[self.row[self._lone]]]
        near, label, distance = pairs_within(
            lone.xy, lone.frames, labels.xy, labels.frames, MATCH_DISTANCE_M
        )
        order, doubled = np.argsort(-distance), np.full(len(lone), -1)
        doubled[near[order]] = labels.ids[label[order]]  # the closest is written last
        self.offsets_m[self._lone[near[order]]] = distance[order]
        # A track that only passes by objects is no duplicate: half its lone rows must lie on one.
        on_objects = np.bincount(lone.ids, doubled >= 0)[lone.ids]
        double = (doubled >= 0) & (2 * on_objects >= np.bincount(lone.ids)[lone.ids])
        overlong = ~double & (outlived >= 0)
        self.objects[self._lone] = np.select([double, overlong], [doubled, outlived], -1)
        return {
            "duplicates": (self._lone, double),
            "overlong_predictions": (self._lone, overlong),
            "false_tracks": (self._lone, ~double & ~overlong),
        }

    def _of_pairs(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        paired = self._paired
        labels, rows = self.boxes[paired], self.corpus.rows[self.row[paired]]
        similarity = 1 - self.offsets_m[paired] / MATCH_DISTANCE_M
        passed = np.searchsorted(hota.ALPHAS, similarity + np.finfo(float).eps, side="right")
        return {
            "wrong_class": (paired, labels.classes != rows.classes),
            "switches": (paired, rows.ids != self._main_ids[paired]),
            "placement": (paired, 1 - passed / len(hota.ALPHAS)),
        }


def _partners(corpus: Corpus) -> np.ndarray:
    """Each label's row, or -1: HOTA's match, else a row of another class, else one further off."""
    labels, rows, count = corpus.labels, corpus.rows, len(corpus.class_names)
    partners = np.full(len(labels), -1)
    label, row = hota.matches(labels, rows, count)
    partners[label] = row
    for cells, reach_m in (
        (lambda boxes: boxes.frames, MATCH_DISTANCE_M),
        (lambda boxes: _cells(boxes, count), _MISPLACED_WITHIN_M),
    ):
        label, row = np.flatnonzero(partners < 0), np.setdiff1d(np.arange(len(rows)), partners)
        a, b = labels[label], rows[row]
        i, j = _closest(a, b, cells(a), cells(b), reach_m)
        partners[label[i]] = row[j]
    return partners


def _cells(boxes: Boxes, class_count: int) -> np.ndarray:
    return boxes.frames * class_count + boxes.classes


def _closest(
    a: Boxes, b: Boxes, a_cells: np.ndarray, b_cells: np.ndarray, reach_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of boxes in one cell, one to one."""
    i, j, distance = pairs_within(a.xy, a_cells, b.xy, b_cells, reach_m)
    chosen = hota.one_to_one(i, j, 1.1 * reach_m - distance)
    return i[chosen], j[chosen]
