"""Two associators that need no weights."""

import math

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import is_known, norm
from grae3dmot.core.spatial.sweep import sweep_of, window
from grae3dmot.tracking.associators.interface import Associator, candidates
from grae3dmot.tracking.engine.height import HEIGHT_COST, height_miss
from grae3dmot.tracking.engine.kalman import (
    bulk,
    detection_variance,
    explained_motion,
    starts_backwards,
    top_speed,
)
from grae3dmot.tracking.engine.state import Frame, Pairs, Row
from grae3dmot.tracking.settings import PAPER_METHOD

_GREEDY_GATE_M = 1.0, 1.0, 3.0  # always; more after half a second; more again for a vehicle
# These are logarithms of likelihoods.
_LOG_NEW_DENSITY = -6.0  # of a new object, per m²
_OTHER_CLASS_COST, _BACKWARDS_COST = 2.5, 1.5
_FAST_COST, _FAST_BACKWARDS_COST = 0.5, 2.0  # of a new track's high speed
_FULL_AFFINITY = 10  # the lead over a new object that makes an affinity of 1

_ACROSS_SAVING = 0.85  # vehicles move along their heading far more than across it
_LANE_DRIFT = 0.03  # metres across for each metre along


class Greedy(Associator):
    """Best detection first, each takes the nearest free track of its class within a gate."""

    rules = PAPER_METHOD | {
        "birth_score": 0.0,
        "high_score": 0.0,
        "max_track_age": 0,
        "max_track_age_s": 1.75,
        "output_misses": 0,
        "min_output_score": 0.45,
    }

    def associate(self, frame: Frame, tracks: np.ndarray) -> Pairs:
        """Give only the chosen pairs, each with an affinity of 1."""
        chosen = _greedy_choice(frame.detections, tracks)
        taken = np.flatnonzero(chosen >= 0)
        return Pairs(chosen[taken], taken, np.ones(len(taken)))


@kernel
def _greedy_choice(boxes: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """Each detection's track, or -1."""
    chosen, used, sweep = np.full(len(boxes), -1), np.full(len(tracks), 0), sweep_of(tracks)
    for row, box in enumerate(boxes):
        least = np.inf
        for place in window(sweep, box.centre, sum(_GREEDY_GATE_M)):
            track, distance = tracks[sweep.rows[place]], norm(sweep.centres[place] - box.centre)
            gate, growth, for_bulk = _GREEDY_GATE_M
            gate += (growth + for_bulk * bulk(track)) * min(track.unseen_s * 2, 1.0)
            free = not used[sweep.rows[place]] and track.class_id == box.class_id
            if free and distance < min(gate, least):
                chosen[row], least = sweep.rows[place], distance
        if chosen[row] >= 0:
            used[chosen[row]] = 1
    return chosen


class Kalman(Associator):
    """Optimal assignment on the log likelihood ratio of the same object against a new one."""

    rules = {
        "max_track_age_s": 2.25,
        "end_confidence": 0.0,
        "high_affinity": 0.0,
        "low_affinity": 0.0,
        "output_misses": 1,
        "coast_when_held": True,
        "floor_score": 0.35,
        "min_output_score": 0.35,
    }

    def associate(self, frame: Frame, tracks: np.ndarray) -> Pairs:
        """Score each track's gated detections."""
        rows = candidates(frame, tracks)
        return Pairs(*rows, likelihoods(frame.detections, tracks, frame.rules, *rows))


@kernel
def likelihoods(
    boxes: np.ndarray,
    tracks: np.ndarray,
    rules: np.ndarray,
    track_rows: np.ndarray,
    box_rows: np.ndarray,
) -> np.ndarray:
    """Give the affinities of `Kalman`."""
    affinity = np.full(len(track_rows), 0.0)
    for pair in range(len(track_rows)):
        track, box = tracks[track_rows[pair]], boxes[box_rows[pair]]
        support = math.log(track.last.strength + 1e-6) / 2
        support -= rules[0].use_height * HEIGHT_COST * height_miss(track, box) ** 2
        support -= _OTHER_CLASS_COST * (box.class_id != track.class_id)
        affinity[pair] = (
            _log_density(track, box, rules[0]) + support - _LOG_NEW_DENSITY
        ) / _FULL_AFFINITY
    return affinity


@step
def _log_density(track: Row, box: Row, rules: Row) -> float:
    offset = explained_motion(track, box, rules) * track.last.heading.conjugate()
    along = track.position_variance + detection_variance(track)
    across = detection_variance(track) + track.position_variance * (
        1 - _ACROSS_SAVING * bulk(track)
    )
    density = _log_normal(offset, along, across)
    if rules.fast_births and track.hits == 1 and not is_known(track.last.velocity):
        # A new track may also be at any speed up to the top one, in its lane and mostly forwards.
        reach = top_speed(track) * track.unseen_s
        in_lane = detection_variance(track) + (_LANE_DRIFT * offset.real) ** 2
        fast = _log_normal(offset, along + (reach / 1.5) ** 2, in_lane)
        density -= _BACKWARDS_COST * starts_backwards(track, box)
        density = max(density, fast - (_FAST_COST if offset.real > 0 else _FAST_BACKWARDS_COST))
    return density


@step
def _log_normal(offset: complex, along: float, across: float) -> float:
    return -(offset.real**2 / along + offset.imag**2 / across + math.log(along * across)) / 2


BASELINES = {"greedy": Greedy, "kalman": Kalman}
