"""Motion along z: a line through a track's recent heights, by weighted least squares.

Most objects neither rise nor fall, and a detector's heights are noisy. So the line's slope counts
as the vertical velocity only as far as it stands out from its own standard error.
"""

import math

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import norm
from grae3dmot.tracking.engine.state import HEIGHT, Row

_MEMORY_S, _LEAST_KEPT = 1.0, 0.75  # how a height's weight fades, and at most at one detection
_PRIOR_ERROR_M = 0.1  # of a detected z, until the track's own errors are known
_SIGMAS = 2.0  # a slope within this many standard errors is none
# Beyond their half heights, a track and its detection may be this far apart in z.
_SLACK_M = 0.3
_SLOPE = 0.1  # more for each metre on the ground between them
_PITCH = 0.015  # and for each metre of range, since a sensor pitches
_NEW_CLIMB_MPS, _CLIMB_MPS, _NEW_HITS = 4.0, 0.5, 3  # and for each second unseen
HEIGHT_COST = 2.0  # what a pair loses of its log odds when it is that far apart


@step
def fit_height(track: Row, box: Row) -> None:
    """Take in a detected z, `track.unseen_s` after the last one, and set the track's `climb`."""
    line, kept = track.heights, max(math.exp(-track.unseen_s / _MEMORY_S), _LEAST_KEPT)
    later, higher = line.age_s + track.unseen_s, box.z - line.z
    line.weight = kept * line.weight + 1
    earlier = 1 - 1 / line.weight  # the share of the earlier heights
    line.age_s, line.z = later * earlier, box.z - higher * earlier
    line.tt = kept * line.tt + earlier * later**2
    line.tz = kept * line.tz + earlier * later * higher
    line.zz = kept * line.zz + earlier * higher**2
    explained = line.tz**2 / (line.tt + 1e-12)
    noise = (max(line.zz - explained, 0.0) + _PRIOR_ERROR_M**2) / max(line.weight - 1, 1.0)
    clear = explained > _SIGMAS**2 * noise
    track.climb = line.tz / line.tt * (1 - _SIGMAS**2 * noise / explained) if clear else 0.0


@step
def rise(track: Row, box: Row) -> float:
    """How many metres a box is above where the track's last detection has moved to."""
    return box.z - track.last.z - track.climb * track.unseen_s


@step
def height_miss(track: Row, box: Row) -> float:
    """A box's distance from a track in z, as a share of the most that it can be."""
    reach = (box.sizes[HEIGHT] + track.sizes[HEIGHT]) / 2 + _SLACK_M + _PITCH * box.range_m
    reach += _SLOPE * norm(box.centre - track.last.centre)
    reach += track.unseen_s * (_NEW_CLIMB_MPS if track.hits < _NEW_HITS else _CLIMB_MPS)
    return abs(rise(track, box)) / reach
