"""Which of the refiner's rows are output, and the floor under its confidence."""

from typing import NamedTuple

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.compiled import kernel
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.tracking.calibration.scores import BIN, score_at
from grae3dmot.tracking.engine.confidence import FAIR_SHARE, deserves_floor
from grae3dmot.tracking.engine.state import STREAM, TRACK, rules_row
from grae3dmot.tracking.offline.passes import Observations
from grae3dmot.tracking.offline.recording import Recording
from grae3dmot.tracking.offline.spans import Spans
from grae3dmot.tracking.settings import Method

# With hindsight, a box that the refiner rejects outright needs this precision, whatever the rules.
_LEAST_PRECISION = 0.45
_BLINK_FRAMES = 2  # a track is never dropped for so few


class JudgedRows(NamedTuple):
    """A row for every frame of every track's life, track by track, with ids that count from 0."""

    boxes: Boxes  # the `sources` are rows of the scene's detections
    present: np.ndarray  # (N,) whether the row is detected, or expected to be close to its object


class Verdicts(NamedTuple):
    """What becomes of each of the judged rows."""

    scores: np.ndarray  # with the floor
    is_output: np.ndarray
    is_strong: np.ndarray  # its detection has a strong score


def verdicts_on(
    judged: JudgedRows,
    seen: Observations,
    recording: Recording,
    rules: Method,
    thresholds: np.ndarray,
) -> Verdicts:
    """A row is output if it reaches its class's entry in `thresholds`."""
    boxes, present = judged
    spans, least = Spans(np.bincount(boxes.ids)), thresholds[boxes.classes]
    scores, is_strong = boxes.scores, np.zeros(len(boxes), bool)
    if rules.floor_score:
        held = present & (scores >= rules.floor_score)
        lifted, strong = _strong_rows(boxes, held, seen, rules)
        held[lifted] = is_strong[strong] = True
        held[_coasting_rows(boxes, held, spans, recording, rules)] = True
        before, after = spans.nearest(held)
        held |= spans.between(held) & (after - before - 1 <= _BLINK_FRAMES)
        scores, present = np.maximum(scores, held * rules.floor_score), present | held
    kept = (scores >= least) & present
    return Verdicts(scores, kept | (spans.between(kept) & (scores >= least / 2)), is_strong)


def output_rows(judged: JudgedRows, verdicts: Verdicts) -> Boxes:
    """Give the rows that are output, with their ids renumbered."""
    boxes = judged.boxes.with_(scores=verdicts.scores)[verdicts.is_output]
    return boxes.with_(ids=np.cumsum(np.diff(boxes.ids, prepend=-1) != 0) - 1)


def _strong_rows(
    boxes: Boxes, held: np.ndarray, seen: Observations, rules: Method
) -> tuple[np.ndarray, np.ndarray]:
    """Find the rows that the floor lifts for their detection's score, and the strong ones.

    What is strong or fair follows from the refiner's confidences over the whole recording.
    """
    rows = np.flatnonzero(boxes.sources >= 0)
    own = seen.rows.searchsorted(boxes.sources[rows])
    believed, stream = np.bincount(own, boxes.scores[rows], len(seen)), np.zeros(1, STREAM)
    strong = least_score_at(seen.scores, believed, max(rules.strong_precision, _LEAST_PRECISION))
    fair = least_score_at(seen.scores, believed, FAIR_SHARE * rules.strong_precision)
    stream["strong_score"] = strong
    is_asked = ~held[rows] & (seen.scores[own] >= fair)
    asked, tracks = rows[is_asked], np.zeros(is_asked.sum(), TRACK)
    tracks["confidence"], tracks["last"]["score"] = boxes.scores[asked], seen.scores[own[is_asked]]
    tracks["sizes"] = boxes.geometry[asked, 3:6]
    lifted = asked[_deserve_floor(tracks, stream, fair, rules_row(rules, True))]
    return lifted, rows[seen.scores[own] >= strong]


def _coasting_rows(
    boxes: Boxes, held: np.ndarray, spans: Spans, recording: Recording, rules: Method
) -> np.ndarray:
    """Find the rows that the floor lifts in a short miss.

    A miss is judged by its whole length, which only a detection or the recording's end can close.
    """
    detected, times_s = boxes.sources >= 0, recording.times_s[boxes.frames]
    before, after = spans.nearest(detected)
    ends = np.where(before < after, after - 1, spans.last[spans.tracks])
    closed = np.where(before < after, held[after], times_s[ends] == recording.times_s[-1])
    rows = np.flatnonzero(closed & held[before] & ~held & (before < np.arange(len(boxes))))
    tracks, stream = np.zeros(len(rows), TRACK), np.zeros(1, STREAM)
    hits, lives = spans.sum(detected), before[spans.last] - after[spans.first] + 1
    own = spans.tracks[rows]
    tracks["is_held"], tracks["hits"], tracks["last_presence"] = (
        True,
        hits[own],
        (hits / lives)[own],
    )
    tracks["misses"] = (ends - before)[rows]
    tracks["unseen_s"] = (times_s[ends] - times_s[before])[rows]
    tracks["centre"] = recording.rays(as_complex(boxes.geometry[rows]), boxes.frames[rows])
    tracks["sizes"], stream["reach_m"] = boxes.geometry[rows, 3:6], recording.reach_m
    return rows[_deserve_floor(tracks, stream, 0.0, rules_row(rules, True))]


@kernel
def _deserve_floor(
    tracks: np.ndarray, stream: np.ndarray, fair_score: float, rules: np.ndarray
) -> np.ndarray:
    """Put the online tracker's question to rows of TRACK that hold just what it reads."""
    floored = np.full(len(tracks), False)
    for row, track in enumerate(tracks):
        floored[row] = deserves_floor(track, stream[0], fair_score, rules[0])
    return floored


def least_score_at(scores: np.ndarray, confidences: np.ndarray, precision: float) -> float:
    """Find the online tracker's `score_at` for detections with (N,) scores and confidences."""
    falling, bins, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    histogram = np.zeros(len(falling), BIN)
    histogram["score"], histogram["boxes"] = -falling, counts
    histogram["believed"] = np.bincount(bins, confidences)
    return _score_at(histogram, precision)


@kernel
def _score_at(histogram: np.ndarray, precision: float) -> float:
    return score_at(histogram, precision)
