"""The errors that an average hides from a planner, as docs/reference/metrics.md defines them.

A label is plainly seen if a strong detection lies within 2 m, and withheld if no row does too.
Matching is one to one and ignores classes.
"""

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.names import canonical_class
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.core.spatial.search import pairs_within
from grae3dmot.evaluation.metrics.corpus import Corpus
from grae3dmot.evaluation.metrics.groups import MATCH_DISTANCE_M
from grae3dmot.evaluation.metrics.hota import one_to_one

NEAR_M = 20.0  # about the stopping distance in town
MEANINGS = {
    "withheld": "percent of plainly seen labels that have no row",
    "withheld_near": f"the same within {NEAR_M:g} m of the ego",
    "withheld_vru": "the same for pedestrians and two-wheelers",
    "blinks": "per 1,000 matched rows: a track leaves its object and is back within 1 s",
    "jolts": "per 1,000 matched rows of tracks over 1 s old: the speed is over 3 m/s off",
    "strong_score": "a label is plainly seen if a detection of this score lies within 2 m",
}
_PER = np.array([100, 100, 100, 1000, 1000])
_VULNERABLE = ("pedestrian", "bicycle", "motorcycle")
_BLINK_S, _SETTLED_S = 1.1, 0.95  # a second each, with room for uneven frames
_JOLT_MPS = 3.0
_MATCH_GAIN_M = 6.0  # less its distance, so that one more match outweighs nearer ones

Marks = tuple[np.ndarray, np.ndarray, int]


def marked_detections(corpus: Corpus) -> Marks:
    """Give each detection's score and whether it is right, and the number of labels.

    By falling score, each detection takes the closest label that its sensor has left free. If
    another sensor had taken it, the detection is neither right nor wrong, and is left out.
    """
    labels, detections = corpus.labels, corpus.counted_detections
    box, label, distance = _close(detections, labels)
    order = np.lexsort((distance, box, -detections.scores[box]))
    placed, right = [False] * len(detections), np.zeros(len(detections), bool)
    sensors, taken_by = np.maximum(detections.sensor_bits, 1).tolist(), [0] * len(labels)
    for i, j in zip(box[order].tolist(), label[order].tolist(), strict=True):
        if not (placed[i] or taken_by[j] & sensors[i]):
            placed[i], right[i] = True, not taken_by[j]
            taken_by[j] |= sensors[i]
    counted = right | ~np.array(placed, bool)
    return detections.scores[counted], right[counted], len(labels)


def strong_score(parts: list[Marks]) -> float:
    """Find the score from which the bare detector has its best F1; NaN without detections."""
    scores, right, labels = zip(*parts, strict=True)
    joined = np.concatenate(scores)
    order = np.argsort(-joined, kind="stable")
    half_f1 = np.concatenate(right)[order].cumsum() / (np.arange(len(order)) + 1 + sum(labels))
    return float(joined[order[half_f1.argmax()]]) if len(order) else np.nan


def figures(counts: np.ndarray, strong: float) -> dict[str, float]:
    """Turn summed `Coverage.counts` into the figures of MEANINGS; NaN where nothing counts."""
    faults, chances = counts.T
    rates = _PER * faults / np.where(chances > 0, chances, np.nan)
    return dict(zip(MEANINGS, [*rates.tolist(), strong], strict=True))


class Coverage:
    """For each label of a corpus, its `row` and its strong `detection`, or -1, and `range_m`."""

    def __init__(self, corpus: Corpus, strong: float) -> None:
        self._corpus, labels, detections = corpus, corpus.labels, corpus.counted_detections
        self.detections = detections[detections.scores >= strong]
        self.row, self.detection = (
            _partners(labels, corpus.rows),
            _partners(labels, self.detections),
        )
        self.range_m = abs(as_complex(labels.xy) - corpus.ego[labels.frames])
        self.withheld = (self.detection >= 0) & (self.row < 0)

    def counts(self) -> np.ndarray:
        """Count each rate's faults and chances, as (5, 2) that can be added over scenes."""
        corpus, seen = self._corpus, self.detection >= 0
        vulnerable = np.isin(list(map(canonical_class, corpus.class_names)), _VULNERABLE)
        among = seen, seen & (self.range_m < NEAR_M), seen & vulnerable[corpus.labels.classes]
        order = np.lexsort((corpus.labels.frames, corpus.labels.ids))
        lives = corpus.labels[order], self.row[order]
        withheld = [(self.withheld[own].sum(), own.sum()) for own in among]
        return np.array([*withheld, self._blinks(*lives), self._jolts(*lives)])

    def _blinks(self, labels: Boxes, row: np.ndarray) -> tuple[int, int]:
        held = np.flatnonzero(row >= 0)
        same = (np.diff(labels.ids[held]) == 0) & (np.diff(self._corpus.rows.ids[row[held]]) == 0)
        clock_us = np.concatenate([scene.timestamps_us for scene in self._corpus.scenes])
        brief = np.diff((clock_us[labels.frames[held]] / 1e6).round(3)) <= _BLINK_S
        return (same & brief & (np.diff(held) > 1)).sum(), len(held)

    def _jolts(self, labels: Boxes, row: np.ndarray) -> tuple[int, int]:
        rows, times_s = self._corpus.rows, self._corpus.times_s
        born_s = np.full(rows.ids.max(initial=0) + 1, np.inf)
        np.minimum.at(born_s, rows.ids, times_s[rows.frames])
        inner = 1 + np.flatnonzero((labels.ids[:-2] == labels.ids[2:]) & (row[1:-1] >= 0))
        before, now, after = labels[inner - 1], rows[row[inner]], labels[inner + 1]
        elapsed_s = times_s[after.frames] - times_s[before.frames]
        errors = abs(np.hypot(*(after.xy - before.xy).T) / elapsed_s - np.hypot(*now.velocities.T))
        errors = errors[(times_s[now.frames] - born_s[now.ids] >= _SETTLED_S) & ~np.isnan(errors)]
        return (errors > _JOLT_MPS).sum(), len(errors)


def _close(a: Boxes, b: Boxes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    i, j, distance = pairs_within(a.xy, a.frames, b.xy, b.frames, MATCH_DISTANCE_M)
    close = distance < MATCH_DISTANCE_M
    return i[close], j[close], distance[close]


def _partners(labels: Boxes, boxes: Boxes) -> np.ndarray:
    label, box, distance = _close(labels, boxes)
    chosen, partners = one_to_one(label, box, _MATCH_GAIN_M - distance), np.full(len(labels), -1)
    partners[label[chosen]] = box[chosen]
    return partners
