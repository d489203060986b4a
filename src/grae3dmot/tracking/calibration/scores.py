"""Score calibration: reading a detector's scores without knowing their scale.

A histogram holds the stream's earlier scores, best first, with what their boxes turned out to be:
steady, when their track had been detected throughout the last moments, or else fleeting. That needs
no label. From it a score is read in four ways, of which only the first depends on the scale:

    VALUE        the score itself
    RANK         the share of boxes that score lower
    RARITY       how seldom a fleeting box scores as high; false boxes are alike in all scenes
    PERSISTENCE  the steady share among boxes that score about the same
"""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.tracking.engine.state import PERSISTENCE, RANK, RARITY, VALUE, Row

# `believed` sums the confidences of the tracks that took its boxes.
BIN = np.dtype([(name, float) for name in ("score", "boxes", "steady", "fleeting", "believed")])
ENDURANCE_S = 1.5  # the "last moments"
_BOXES, _STEADY, _FLEETING = range(3)
MEMORY_S = 120.0  # of the histogram
_ALIKE_SHARE, _ALIKE_BOXES = 0.06, 3.0  # to either side of a box, these score about the same
_PRIOR_BOXES, _PRIOR_STEADY = 2.0, 0.05  # made-up boxes that keep a young stream's readings mild
_RAREST = 0.005  # the share of fleeting boxes at which RARITY is 1
_BIN_SHARE, _FINEST_BINS = 0.05, 300  # a bin holds this share of the boxes above it, or 1 in 300


@step
def read_scores(histogram: np.ndarray, boxes: np.ndarray, stream: Row, rules: Row) -> np.ndarray:
    """Fill in the readings of boxes that are sorted best first. Returns the histogram with them."""
    fade = math.exp(-stream.step_s / MEMORY_S)
    histogram = _with_boxes(_faded(histogram, fade, stream.boxes * fade), boxes)
    above = np.zeros((len(histogram) + 1, 3))  # sums over the bins before each
    boxes_so_far = steady = fleeting = 0.0
    for row, bin_ in enumerate(histogram):
        boxes_so_far += bin_.boxes
        steady, fleeting = steady + bin_.steady, fleeting + bin_.fleeting
        above[row + 1, _BOXES] = boxes_so_far
        above[row + 1, _STEADY], above[row + 1, _FLEETING] = steady, fleeting
    total = stream.boxes = above[-1, _BOXES]
    stream.weakest_persistence = _persistence(above, 0.75 * total, total)
    for box in boxes:
        stream.best_score = max(stream.best_score, box.score)
        stream.lowest_score = min(stream.lowest_score, box.score)
        better = (above[box.bin, _BOXES] + above[box.bin + 1, _BOXES]) / 2
        around = max(_ALIKE_SHARE * total, _ALIKE_BOXES)
        fleeting = _fleeting_above(above, box.bin, better / total)
        box.readings[VALUE] = box.score
        box.readings[RANK] = 1 - better / total
        box.readings[RARITY] = math.log(fleeting + _RAREST) / math.log(_RAREST)
        box.readings[PERSISTENCE] = _persistence(above, better - around, better + around)
        box.strength, box.rival_strength = box.score, box.rival_score
        if rules.rank_scores:
            box.strength, row = box.readings[RANK], box.bin
            while box.rival_class >= 0 and row < len(histogram):
                if histogram[row].score <= box.rival_score:
                    break
                row += 1
            box.rival_strength = 1 - above[row, _BOXES] / total if box.rival_class >= 0 else 0.0
    # Each box counts as fleeting until a track shows otherwise. Nothing can have lasted longer
    # than the stream, so the first frames count little.
    share = -math.expm1(-stream.age_s / ENDURANCE_S)
    for box in boxes:
        histogram[box.bin].fleeting += share
    return histogram


@step
def credit(histogram: np.ndarray, track: Row) -> None:
    """Record how steady the track is that took a detection of this frame."""
    bin_ = histogram[track.last.bin]
    bin_.steady += track.endurance
    bin_.fleeting = max(bin_.fleeting - track.endurance, 0.0)


@step
def score_at(histogram: np.ndarray, precision: float) -> float:
    """The lowest score at which boxes are believed to be real with this probability.

    It is where the sum, from the best score down, of belief minus `precision` peaks, so a few odd
    boxes don't move it. It is never above the best score.
    """
    score, lead, best = 1.0, 0.0, -np.inf
    for bin_ in histogram:
        lead += bin_.believed - precision * bin_.boxes
        if lead >= best:
            score, best = bin_.score, lead
    return score


@step
def _faded(earlier: np.ndarray, fade: float, total: float) -> np.ndarray:
    """A copy with the bins faded, and small neighbours joined.

    High scores, where the real boxes are, stay the finest. A few hundred bins remain at most.
    """
    histogram, count, passed = np.zeros(len(earlier), BIN), 0, 0.0
    for row in range(len(earlier)):
        histogram[count] = earlier[row]
        bin_ = histogram[count]
        bin_.boxes *= fade
        bin_.steady *= fade
        bin_.fleeting *= fade
        bin_.believed *= fade
        passed += bin_.boxes
        kept = histogram[max(count - 1, 0)]
        if count and kept.boxes + bin_.boxes <= max(_BIN_SHARE * passed, total / _FINEST_BINS):
            if bin_.boxes > kept.boxes:
                kept.score = bin_.score
            kept.boxes += bin_.boxes
            kept.steady += bin_.steady
            kept.fleeting += bin_.fleeting
            kept.believed += bin_.believed
        else:
            count += 1
    return histogram[:count]


@step
def _with_boxes(histogram: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    merged, count, row = np.zeros(len(histogram) + len(boxes), BIN), 0, 0
    for box in boxes:
        while row < len(histogram) and histogram[row].score >= box.score:
            merged[count] = histogram[row]
            count, row = count + 1, row + 1
        if not count or merged[count - 1].score != box.score:
            merged[count].score = box.score
            count += 1
        merged[count - 1].boxes += 1
        box.bin = count - 1
    for rest in range(row, len(histogram)):
        merged[count] = histogram[rest]
        count += 1
    return merged[:count]


@step
def _fleeting_above(above: np.ndarray, bin_: int, prior: float) -> float:
    higher = (above[bin_, _FLEETING] + above[bin_ + 1, _FLEETING]) / 2
    return (higher + _PRIOR_BOXES * prior) / (above[-1, _FLEETING] + _PRIOR_BOXES)


@step
def _persistence(above: np.ndarray, start: float, stop: float) -> float:
    """The steady share of the bins that reach between two places, counted in boxes."""
    first, last = _bin_at(above, start), min(_bin_at(above, stop) + 1, len(above) - 1)
    steady = above[last, _STEADY] - above[first, _STEADY]
    fleeting = above[last, _FLEETING] - above[first, _FLEETING]
    return (steady + _PRIOR_STEADY) / (steady + fleeting + 2 * _PRIOR_STEADY)


@step
def _bin_at(above: np.ndarray, place: float) -> int:
    low, count = 0, len(above) - 1
    while count > 1:  # a binary search without branches
        low += count // 2 * (above[low + count // 2, _BOXES] <= place + 1e-9)
        count -= count // 2
    return low
