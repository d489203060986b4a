"""What the engine knows, as arrays with named columns.

Ground-plane vectors are complex numbers, so a rotation is a product. In a kernel a row's columns
are attributes, as in `track.centre`; in Python a whole column is `tracks["centre"]`.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from grae3dmot.tracking.settings import Method

Row: TypeAlias = Any  # one row of such an array

LENGTH, WIDTH, HEIGHT = range(3)  # of `sizes`
LARGE_M = 3.0  # anything longer is a large box
# The ways to read a score, which `scores.py` explains.
VALUE, RANK, STANDING, WORTH = range(4)
READINGS = 4

DETECTION = np.dtype(
    [
        ("centre", complex),
        ("z", float),
        ("sizes", float, 3),
        ("yaw", float),
        ("heading", complex),  # exp(i yaw)
        ("velocity", complex),  # NaN where unknown
        ("score", float),
        ("class_id", np.int64),  # equal for equal names
        ("kind", np.int64),  # the index among the associator's classes; -1 if it isn't one
        ("flags", np.int64),  # passed on, never acted on
        ("source", np.int64),  # the row of the input
        ("readings", float, READINGS),
        ("strength", float),  # its weight as evidence: the rank, or else the score
        ("overlap", float),  # the most IoU with a better box that NMS kept
        ("shade", float),  # from 0 to 1 as a better box of its class comes close
        ("echoes", float),  # the same, summed over worse boxes
        ("entry", np.int64),  # in the ledger of scores
        # The best box of another class that was merged into this one; the class is -1 for none.
        ("rival_class", np.int64),
        ("rival_kind", np.int64),
        ("rival_score", float),
        ("rival_strength", float),
    ],
    align=True,
)

TRACK = np.dtype(
    [
        ("id", np.int64),
        ("class_id", np.int64),
        ("kind", np.int64),
        ("centre", complex),  # at the present time
        ("velocity", complex),
        ("position_variance", float),  # the filter's covariance, equal on both axes
        ("cross_variance", float),
        ("velocity_variance", float),
        ("sizes", float, 3),  # a running mean
        ("size_weight", float),  # the last detection's share in the size that is output
        ("z_lag", float),  # the smoothed value minus the last detection's
        ("yaw_lag", float),
        ("last", DETECTION),
        ("hits", np.int64),
        ("misses", np.int64),  # frames since the last detection
        ("unseen_s", float),
        ("age_s", float),
        ("confidence", float),
        ("was_likely", np.bool_),
        # What this frame did to it.
        ("earlier_row", np.int64),  # in the last frame's tracks; -1 if it is new
        ("detection", np.int64),  # the row that it took or started from; -1 if it was missed
        ("affinity", float),
        ("innovation", complex),  # the detected minus the predicted centre
        ("motion", complex),  # the part of it that a change of length doesn't explain
        ("position_gain", float),
        ("velocity_gain", float),
        ("z_jump", float),  # the detected minus the smoothed value
        ("yaw_jump", float),
        # Its past. `fast` and `slow` fade with time and count a miss as zero; `mean` skips misses.
        ("fast", float, READINGS),
        ("slow", float, READINGS),
        ("mean", float, READINGS),
        ("best", float, READINGS),
        ("mean_logit", float),  # still tells tracks apart where scores crowd near 1
        ("presence", float),  # the share of its recent frames with a detection
        ("endurance", float),  # the same, with the time before its birth counted as missed
        ("mean_offset", float),
        ("mean_turn", float),
        ("mean_resize", float),
        ("mean_velocity_error", float),
        ("mean_overlap", float),
        ("mean_shade", float),
        ("anchor", complex),  # where it is if it stands still: the weighted mean of its detections
        ("anchor_weight", float),
        ("anchor_variance", float),
        ("anchor_share", float),  # the last detection's
        ("flow", complex),  # the velocity of the traffic around it, while it is young
        ("flow_weight", float),
        ("birthplace", complex),
        ("facing", float),  # votes that `last.heading` points to the front, minus those against
        ("votes", float),  # for its class
        ("rival_class", np.int64),
        ("rival_kind", np.int64),
        ("rival_votes", float),
    ],
    align=True,
)

STREAM = np.dtype(
    [
        ("step_s", float),  # since the last frame
        ("age_s", float),
        ("ego", complex),  # NaN where unknown
        ("reach_m", float, 2),  # the range of the furthest small and large boxes lately
        (
            "drift_mps",
            float,
        ),  # how fast likely tracks go other than forwards: the frame's own speed
        ("middle", complex),  # of the detections lately, which stands in for an unknown ego
        ("spread", float),  # their mean squared distance from it
        ("next_id", np.int64),
        ("has_velocities", np.bool_),
        ("velocity_gain_m", float),  # how much nearer detected velocities bring earlier boxes
        # The scores so far.
        ("best_score", float),
        ("lowest_score", float),
        ("boxes", float),  # these fade as the ledger does
        ("births", float),
        ("steady_s", float),  # the time that steady tracks have been seen for, summed
        ("weakest_worth", float),
        # Detections that were left out of the output.
        ("weak", np.int64),
        ("duplicate", np.int64),
        ("unlikely", np.int64),
    ],
    align=True,
)

_TYPES = {bool: np.bool_, int: np.int64, float: float}
RULES = np.dtype(
    [
        *((n, _TYPES[type(f.default)]) for n, f in Method.model_fields.items() if n != "motion"),
        ("displacement", np.bool_),  # `motion`, since kernels take no text
        ("refines", np.bool_),  # as the associator says
    ],
    align=True,
)


def rules_row(method: Method, refines: bool) -> np.ndarray:
    values = method.model_dump() | {"displacement": method.motion == "displacement"}
    values = {k: min(v, 2**62) if type(v) is int else v for k, v in values.items()}
    return np.array([tuple((values | {"refines": refines})[n] for n in RULES.names or ())], RULES)


class Frame(NamedTuple):
    """One time step, as an associator gets it."""

    detections: np.ndarray  # of DETECTION, in the world frame, after NMS, best first
    stream: np.ndarray  # one row of STREAM
    rules: np.ndarray  # one row of RULES


class Pairs(NamedTuple):
    """Candidate matches. The engine maximises the summed affinity above a small threshold."""

    tracks: np.ndarray  # (E,) rows of the tracks
    detections: np.ndarray  # (E,) rows of the detections
    affinity: np.ndarray  # (E,) up to 1 for a sure match
