"""What only GRAE's features remember: of each track, and of the stream's traffic."""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import exp32, half_logit, is_known, log32, norm, squared
from grae3dmot.core.spatial.sweep import sweep_of, window
from grae3dmot.tracking.associators.grae.flow import note_flow
from grae3dmot.tracking.calibration.scores import MEMORY_S
from grae3dmot.tracking.engine.history import (
    ERROR_RATE,
    MOST_ERROR,
    SCORE_RATE,
    fading_rates,
    own_rates,
)
from grae3dmot.tracking.engine.nms import on_one_level
from grae3dmot.tracking.engine.state import LENGTH, READINGS, VALUE, Row

# A detection's near duplicates, which NMS leaves standing.
CROWDING = np.dtype(
    [
        ("by_better", float),  # from 0 to 1 as a better box of its class comes close
        ("by_worse", float),  # the same, summed over worse boxes
    ]
)

HISTORY = np.dtype(
    [
        # `fast` and `slow` fade with time and count a miss as zero; `mean` skips misses.
        ("fast", float, READINGS),
        ("slow", float, READINGS),
        ("mean", float, READINGS),
        ("best", float, READINGS),
        ("mean_logit", float),  # still tells tracks apart where scores crowd near 1
        ("mean_turn", float),
        ("mean_resize", float),
        ("mean_velocity_error", float),
        ("mean_overlap", float),
        ("mean_crowding", float),  # by better boxes
        ("crowding", CROWDING),  # of its last detection
        ("anchor", complex),  # where it is if it stands still: the weighted mean of its detections
        ("anchor_weight", float),
        ("anchor_variance", float),
        ("anchor_share", float),  # the last detection's
        ("flow", complex),  # the velocity of the traffic around it, while it is young
        ("flow_weight", float),
        ("birthplace", complex),
    ],
    align=True,
)

TRAFFIC = np.dtype(
    [
        ("drift_mps", float),  # how fast likely tracks go other than forwards: the frame's speed
        ("top_mps", float),  # the highest speed of a steady track lately
        ("ego", complex),  # in the last frame
        ("ego_mps", float),
        ("births", float),  # these two fade as the histogram of scores does
        ("steady_s", float),  # the time that steady tracks have been seen for, summed
    ]
)

_RECENT_RATE = 0.15  # the newest detection's least share in the mean logit, overlap and crowding
_ANCHOR_S = 8.0  # how long the anchor remembers
_TOP_SPEED_S = 20.0  # and the top speed
_USUAL_RANGE_M = 25.0
_STEADY_HITS = 3  # after the first, from which on a track counts as steady
_CROWD_M, _MOST_CROWD_M = 0.6, 4.0  # a box is crowded within this plus half its length


@step
def before_association(
    tracks: np.ndarray, features: np.ndarray, history: np.ndarray, stream: Row, traffic: Row
) -> tuple[np.ndarray, np.ndarray]:
    """Give the live tracks' h_j and HISTORY, and bring the `traffic` to the present."""
    kept = np.zeros((len(tracks), features.shape[1]), np.float32)
    kept_history = np.empty(len(tracks), HISTORY)
    for row, track in enumerate(tracks):
        kept_history[row] = history[track.earlier_row]
        for column in range(features.shape[1]):
            kept[row, column] = features[track.earlier_row, column]
    fade = math.exp(-stream.step_s / MEMORY_S)
    traffic.births *= fade
    traffic.steady_s *= fade
    if stream.step_s and is_known(stream.ego - traffic.ego):
        traffic.ego_mps = norm(stream.ego - traffic.ego) / stream.step_s
    traffic.ego = stream.ego
    traffic.top_mps *= math.exp(-stream.step_s / _TOP_SPEED_S)
    for track in tracks:
        if track.hits > _STEADY_HITS and track.confidence > 0.5:
            traffic.top_mps = max(traffic.top_mps, norm(track.velocity))
    return kept, kept_history


@step
def crowding_of(boxes: np.ndarray, rules: Row) -> np.ndarray:
    """Give rows of CROWDING. Some detectors put a ring of weaker boxes round each object."""
    sweep, crowding = sweep_of(boxes), np.zeros(len(boxes), CROWDING)
    for row, box in enumerate(boxes):
        reach = min(_CROWD_M + box.sizes[LENGTH] / 2, _MOST_CROWD_M)
        for place in window(sweep, box.centre, 2 * reach):
            gap, better = squared(sweep.centres[place] - box.centre) / reach**2, sweep.rows[place]
            if better < row and gap < 4 and boxes[better].class_id == box.class_id:
                closeness = exp32(-gap) * on_one_level(box, boxes[better], rules)
                crowding[row].by_better = max(crowding[row].by_better, closeness)
                crowding[better].by_worse += closeness * box.strength
    return crowding


@step
def after_update(
    earlier: np.ndarray,
    predicted: np.ndarray,
    tracks: np.ndarray,
    boxes: np.ndarray,
    crowding: np.ndarray,
    traffic: Row,
    stream: Row,
    rules: Row,
    reads_flow: bool,
) -> np.ndarray:
    """Give each track's HISTORY after this frame; `predicted` are the tracks before its update."""
    history, rates = np.zeros(len(tracks), HISTORY), fading_rates(stream.step_s)
    for row, track in enumerate(tracks):
        past, is_new, seen = history[row], row >= len(earlier), track.detection >= 0
        if not is_new:
            history[row] = earlier[row]
        if seen:
            past.crowding = crowding[track.detection]
            traffic.births += is_new and stream.age_s > 0
            traffic.steady_s += min((track.hits - 1) / _STEADY_HITS, 1.0) * stream.step_s
            _remember_place(past, track.last, 0.0 if is_new else predicted[row].unseen_s, stream)
        if is_new:
            _start(past, track.last)
            continue
        if seen:
            _remember_match(past, predicted[row], boxes[track.detection])
        fast, slow = own_rates(track, stream.step_s, rates)
        for reading in range(READINGS):
            now = track.last.readings[reading] * seen
            past.fast[reading] += fast * (now - past.fast[reading])
            past.slow[reading] += slow * (now - past.slow[reading])
    if rules.refines:
        note_flow(tracks, history, stream, traffic, reads_flow)
    return history


@step
def _start(past: Row, box: Row) -> None:
    for reading in range(READINGS):
        value = box.readings[reading]
        past.fast[reading] = past.slow[reading] = past.mean[reading] = past.best[reading] = value
    past.mean_logit, past.birthplace = half_logit(box.readings[VALUE]), box.centre
    past.mean_overlap, past.mean_crowding = box.overlap, past.crowding.by_better


@step
def _remember_match(past: Row, track: Row, box: Row) -> None:
    last, share = track.last, 1 / (track.hits + 1)
    for reading in range(READINGS):
        now = box.readings[reading]
        past.mean[reading] += max(share, SCORE_RATE) * (now - past.mean[reading])
        past.best[reading] = max(past.best[reading], now)
    rate = max(share, _RECENT_RATE)
    past.mean_logit += rate * (half_logit(box.readings[VALUE]) - past.mean_logit)
    past.mean_overlap += rate * (box.overlap - past.mean_overlap)
    past.mean_crowding += rate * (past.crowding.by_better - past.mean_crowding)

    resize, rate = 0.0, max(1 / track.hits, ERROR_RATE)
    for axis in range(3):
        resize += abs(log32(box.sizes[axis] / last.sizes[axis]))
    past.mean_turn += rate * (abs((box.heading * last.heading.conjugate()).imag) - past.mean_turn)
    past.mean_resize += rate * (min(resize, MOST_ERROR) - past.mean_resize)
    error = box.centre - last.centre - box.velocity * track.unseen_s
    missed_by = min(norm(error), MOST_ERROR) if is_known(error) else 0.0
    past.mean_velocity_error += rate * (missed_by - past.mean_velocity_error)


@step
def _remember_place(past: Row, box: Row, unseen_s: float, stream: Row) -> None:
    """Strong, near detections are the most exact, and a filter for motion soon forgets them."""
    range_m = norm(box.centre - stream.ego) if is_known(stream.ego) else _USUAL_RANGE_M
    weight = (0.05 + box.strength**3) / (0.4 + range_m / _USUAL_RANGE_M) ** 2
    past.anchor_weight = past.anchor_weight * math.exp(-unseen_s / _ANCHOR_S) + weight
    share = past.anchor_share = weight / past.anchor_weight
    offset = box.centre - past.anchor
    past.anchor += share * offset
    past.anchor_variance = (1 - share) * (past.anchor_variance + share * squared(offset))
