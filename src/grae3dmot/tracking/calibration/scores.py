"""Reading a detector's scores without knowing their scale.

A ledger holds the stream's earlier scores, best first, with what their boxes turned out to be:
steady, when their track had been detected throughout the last moments, or else fleeting. That needs
no label. From it a score is read in four ways, of which only the first depends on the scale:

    VALUE     the score itself
    RANK      the share of boxes that score lower
    STANDING  how seldom a fleeting box scores as high; false boxes are alike from scene to scene
    WORTH     the steady share among boxes that score about the same
"""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.tracking.engine.state import RANK, STANDING, VALUE, WORTH, Row

ENTRY = np.dtype([("score", float), ("boxes", float), ("steady", float), ("fleeting", float)])
ENDURANCE_S = 1.5
_BOXES, _STEADY, _FLEETING = range(3)
_MEMORY_S = 120.0
_PRIOR_BOXES = 2.0
_UNDOUBTED = 0.6
_FEW_BOXES = 16


@step
def read_scores(ledger: np.ndarray, boxes: np.ndarray, stream: Row, rules: Row) -> np.ndarray:
    """Fill in the readings of boxes that are sorted best first. Returns the ledger with them."""
    fade = math.exp(-stream.step_s / _MEMORY_S)
    stream.births, stream.steady_s = stream.births * fade, stream.steady_s * fade
    ledger = _with_boxes(ledger[: _shrink(ledger, fade, stream.boxes * fade)], boxes)
    above = np.zeros((len(ledger) + 1, 3))  # sums over the entries before each
    for row, entry in enumerate(ledger):
        for column, value in enumerate((entry.boxes, entry.steady, entry.fleeting)):
            above[row + 1, column] = above[row, column] + value
    total = stream.boxes = above[-1, _BOXES]
    stream.weakest_worth = _worth(above, 0.75 * total, total)
    for box in boxes:
        stream.best_score = max(stream.best_score, box.score)
        stream.lowest_score = min(stream.lowest_score, box.score)
        better = (above[box.entry, _BOXES] + above[box.entry + 1, _BOXES]) / 2
        around = max(0.06 * total, 3.0)
        fleeting = _fleeting_above(above, box.entry, better / total)
        box.readings[VALUE] = box.score
        box.readings[RANK] = 1 - better / total
        box.readings[STANDING] = math.log(fleeting + 0.005) / math.log(0.005)
        box.readings[WORTH] = _worth(above, better - around, better + around)
        box.strength, box.rival_strength = box.score, box.rival_score
        if rules.rank_scores:
            box.strength, row = box.readings[RANK], box.entry
            while box.rival_class >= 0 and row < len(ledger):
                if ledger[row].score <= box.rival_score:
                    break
                row += 1
            box.rival_strength = 1 - above[row, _BOXES] / total if box.rival_class >= 0 else 0.0
    # Each box counts as fleeting until a track shows otherwise. Nothing can have lasted longer
    # than the stream, so the first frames count little.
    for box in boxes:
        ledger[box.entry].fleeting -= math.expm1(-stream.age_s / ENDURANCE_S)
    return ledger


@step
def credit(ledger: np.ndarray, track: Row, stream: Row) -> None:
    """Record how steady the track is that took a detection of this frame."""
    stream.births += track.hits == 1 and stream.age_s > 0
    stream.steady_s += min((track.hits - 1) / 3, 1.0) * stream.step_s
    entry = ledger[track.last.entry]
    entry.steady += track.endurance
    entry.fleeting = max(entry.fleeting - track.endurance, 0.0)


@step
def least_confidence(track: Row, stream: Row, rules: Row) -> float:
    """What a detected track gets at least, where ranking its score tells nothing."""
    if track.misses or not rules.rank_scores:
        return 0.0
    if stream.best_score == stream.lowest_score:  # whoever gave the boxes has already chosen them
        return _UNDOUBTED
    # Until there are enough scores to rank, a score is taken at its value.
    return track.last.score * min(1.5 - stream.boxes / _FEW_BOXES, 1.0)


@step
def _shrink(ledger: np.ndarray, fade: float, total: float) -> int:
    """Fade the entries and join small neighbours, in place. Returns how many are left.

    High scores, where the real boxes are, stay the finest. A few hundred entries remain at most.
    """
    count, passed = 0, 0.0
    for row in range(len(ledger)):
        entry = ledger[row]
        entry.boxes *= fade
        entry.steady *= fade
        entry.fleeting *= fade
        passed += entry.boxes
        kept = ledger[max(count - 1, 0)]
        if count and kept.boxes + entry.boxes <= max(0.05 * passed, total / 300):
            if entry.boxes > kept.boxes:
                kept.score = entry.score
            kept.boxes += entry.boxes
            kept.steady += entry.steady
            kept.fleeting += entry.fleeting
        else:
            ledger[count] = entry
            count += 1
    return count


@step
def _with_boxes(ledger: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    merged, count, row = np.zeros(len(ledger) + len(boxes), ENTRY), 0, 0
    for box in boxes:
        while row < len(ledger) and ledger[row].score >= box.score:
            merged[count] = ledger[row]
            count, row = count + 1, row + 1
        if not count or merged[count - 1].score != box.score:
            merged[count].score = box.score
            count += 1
        merged[count - 1].boxes += 1
        box.entry = count - 1
    for rest in range(row, len(ledger)):
        merged[count] = ledger[rest]
        count += 1
    return merged[:count]


@step
def _fleeting_above(above: np.ndarray, entry: int, prior: float) -> float:
    higher = (above[entry, _FLEETING] + above[entry + 1, _FLEETING]) / 2
    return (higher + _PRIOR_BOXES * prior) / (above[-1, _FLEETING] + _PRIOR_BOXES)


@step
def _worth(above: np.ndarray, start: float, stop: float) -> float:
    """The steady share of the entries that reach between two places, counted in boxes."""
    first, last = _entry_at(above, start), min(_entry_at(above, stop) + 1, len(above) - 1)
    steady = above[last, _STEADY] - above[first, _STEADY]
    fleeting = above[last, _FLEETING] - above[first, _FLEETING]
    return (steady + 0.05) / (steady + fleeting + 0.1)


@step
def _entry_at(above: np.ndarray, place: float) -> int:
    low, high = 0, len(above) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if above[middle, _BOXES] <= place + 1e-9:
            low = middle
        else:
            high = middle
    return low
