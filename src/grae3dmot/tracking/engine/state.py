"""What the engine knows, as arrays with named columns.

Ground-plane vectors are complex numbers, so a rotation is a product. In a kernel a row's columns
are attributes, as in `track.centre`; in Python a whole column is `tracks["centre"]`. Everything is
in the world frame, in metres, seconds and radians. A saved state that lacks a column gives it
zeros.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from grae3dmot.tracking.settings import Method

Row: TypeAlias = Any  # one row of such an array

LENGTH, WIDTH, HEIGHT = range(3)  # of `sizes`
LARGE_M = 3.0  # anything longer is a large box
# The ways to read a score, which `calibration/scores.py` explains.
VALUE, RANK, RARITY, PERSISTENCE = range(4)
READINGS = 4
CLASS_SLOTS = 4  # the classes whose votes a track counts

# A row for each of the caller's classes.
CLASS = np.dtype(
    [
        ("kind", np.int64),  # the index among the associator's classes; -1 if it isn't one
        ("role", np.int64),  # as `core/names.py` tells them
        ("min_output_score", float),
    ]
)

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
        ("kind", np.int64),  # these two as in CLASS
        ("role", np.int64),
        ("flags", np.int64),  # passed on, never acted on
        ("source", np.int64),  # the row of the input
        ("readings", float, READINGS),
        ("strength", float),  # its weight as evidence: the rank, or else the score
        ("overlap", float),  # the most IoU with a better box that NMS kept
        ("range_m", float),  # from the sensor
        ("bin", np.int64),  # in the histogram of scores
        # The best box of another class that was merged into this one; the class is -1 for none.
        ("rival_class", np.int64),
        ("rival_kind", np.int64),
        ("rival_score", float),
        ("rival_strength", float),
    ],
    align=True,
)

# How steadily a track's detections follow one another.
RESIDUALS = np.dtype(
    [
        # At its last detection.
        ("age_s", float),
        ("centre", complex),
        ("yaw", float),
        ("length", float),
        ("velocity", complex),  # the track's
        ("pace", complex),  # the velocity from the detection before to that one
        ("gap_s", float),  # and the time between them
        # Running means.
        ("lag", complex),  # of the pace minus the track's velocity
        ("swerve", float),  # of the change in the track's velocity
        ("turn_rate", float),
        ("turn_noise", float),  # of the change in yaw that the rate doesn't explain
    ],
    align=True,
)

# A weighted fit of z to time: the weights' sum, the means, and the sums of squares about them.
HEIGHTS = np.dtype([(name, float) for name in ("weight", "age_s", "z", "tt", "tz", "zz")])

TRACK = np.dtype(
    [
        ("id", np.int64),
        ("class_id", np.int64),
        ("kind", np.int64),
        ("centre", complex),  # at the present time
        ("velocity", complex),
        ("climb", float),  # the vertical velocity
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
        ("seen_confidence", float),  # at its last detection
        ("was_likely", np.bool_),
        ("is_held", np.bool_),  # its confidence has reached `floor_score`, or was lifted to it
        ("has_leapt", np.bool_),  # its one step so far was so long that it may be two objects
        ("wild_s", float),  # how long its detections' yaws have been outliers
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
        # Its past.
        ("recent_score", float),  # fades with time, and counts a miss as zero
        ("mean_strength", float),  # of its detections
        ("mean_offset", float),  # the length of its innovations
        ("presence", float),  # the share of its recent frames with a detection
        ("endurance", float),  # the same, with the time before its birth counted as missed
        ("last_presence", float),  # the presence at its last detection
        ("residuals", RESIDUALS),
        ("heights", HEIGHTS),
        ("facing", float),  # votes that `last.heading` points to the front, minus those against
        ("class_ids", np.int64, CLASS_SLOTS),  # a slot without votes is free
        ("class_kinds", np.int64, CLASS_SLOTS),
        ("class_votes", float, CLASS_SLOTS),
    ],
    align=True,
)

# The detector's jitter lately: mean logarithms, which are 0 for a usual detector. A centre's jitter
# is its distance from the line between the detections before and after it.
JITTER = np.dtype(
    [("along_ray", float), ("across_ray", float), ("length", float), ("weight", float)], align=True
)

STREAM = np.dtype(
    [
        ("step_s", float),  # since the last frame
        ("age_s", float),
        ("ego", complex),  # NaN where unknown
        ("next_id", np.int64),
        # The detector's statistics.
        ("reach_m", float, 2),  # the range of the furthest small and large boxes lately
        ("middle", complex),  # of the detections lately, which stands in for an unknown ego
        ("spread", float),  # their mean squared distance from it
        ("has_velocities", np.bool_),
        ("velocity_gain_m", float),  # how much nearer detected velocities bring earlier boxes
        ("jitter", JITTER),
        # The scores so far.
        ("best_score", float),
        ("lowest_score", float),
        ("boxes", float),  # their count, which fades as the histogram does
        ("weakest_persistence", float),  # of the lowest quarter
        ("faint_score", float),  # below it, a box may be dropped unseen
        ("strong_score", float),  # from here on, a detection is always output
        # Detections that were left out of the output.
        ("weak", np.int64),
        ("duplicate", np.int64),
        ("unlikely", np.int64),
    ],
    align=True,
)

# What is output of a track.
REPORT = np.dtype(
    [
        ("id", np.int64),
        ("class_id", np.int64),
        ("source", np.int64),
        ("flags", np.int64),
        ("sensor_bits", np.int64),  # of those that saw it last, if there are several
        ("score", float),
        ("box", float, 7),
        ("velocity", complex),
        ("climb", float),
        ("class_ids", np.int64, CLASS_SLOTS),
        ("class_votes", float, CLASS_SLOTS),
        ("age_s", float),
        ("hits", np.int64),
        ("unseen_s", float),
        ("yaw_rate", float),
        # The errors of position, velocity and acceleration. A 2×2 covariance is kept as the mean of
        # its variances and as (xx - yy) / 2 + i xy, which turns by twice the ground's angle.
        ("variances", float, 3),
        ("skews", complex, 3),
    ],
    align=True,
)

# One sensor's word on a track, output or not, for the fusion with other sensors' tracks.
ESTIMATE = np.dtype(
    [
        ("report", REPORT),  # with the score that it has, or would have, in the output
        ("is_output", np.bool_),  # by this sensor alone
        ("is_strong", np.bool_),  # this frame's detection of it has a strong score
        ("confidence", float),  # without the floor
        ("seen_confidence", float),  # the same at its last detection
    ],
    align=True,
)

_TYPES, _FIELDS = {bool: np.bool_, int: np.int64, float: float}, Method.model_fields.items()
RULES = np.dtype(
    [
        *((n, _TYPES[type(f.default)]) for n, f in _FIELDS if type(f.default) in _TYPES),
        ("displacement", np.bool_),  # `motion`, since kernels take no text
        ("refines", np.bool_),  # as the associator says
    ],
    align=True,
)


def rules_row(method: Method, refines: bool) -> np.ndarray:
    """The rules as kernels read them: one row of RULES."""
    values = method.model_dump() | {"displacement": method.motion == "displacement"}
    values = {k: min(v, 2**62) if type(v) is int else v for k, v in values.items()}
    return np.array([tuple((values | {"refines": refines})[n] for n in RULES.names or ())], RULES)


# Views a kernel's result with this very dtype, whose copy later calls would check by column.
typed: Callable[[np.ndarray | bytearray, np.dtype], np.ndarray] = np.frombuffer


def copied(rows: np.ndarray) -> np.ndarray:
    """Copy rows as bytes, where numpy would go column by column."""
    return typed(bytearray(rows.tobytes()), rows.dtype)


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
