"""Whether a detector's velocities are worth using, judged from its own boxes.

Moved back by a good velocity, a box lands nearer to one of the last frame than it stood. The check
needs no tracks, so wrong velocities cannot make themselves look right.
"""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import norm
from grae3dmot.core.spatial.sweep import Sweep, sweep_of, window
from grae3dmot.tracking.engine.state import Row

_REACH_M = 1.0  # a box that lands further from every earlier one has simply missed
_FADE_S = 10.0  # how long the evidence is remembered
_MOVING_MPS = 0.8  # a slower box says little either way
_NO_DRAW_M = 0.1  # where everything moves fast, standing and wrong velocities both miss
CLEAR_LOSS_M = -10 * _REACH_M  # from here on, the user is told


@step
def check_velocities(
    boxes: np.ndarray, given: np.ndarray, earlier: np.ndarray, stream: Row, rules: Row
) -> None:
    """Set the boxes' velocities to NaN while all that were `given` are zero, or fail the check."""
    for box in given:
        stream.has_velocities |= abs(box.velocity.real) > 0 or abs(box.velocity.imag) > 0
    if not stream.has_velocities or (rules.check_velocities and not _pass(boxes, earlier, stream)):
        for box in boxes:
            box.velocity = complex(np.nan, np.nan)


@step
def _pass(boxes: np.ndarray, earlier: np.ndarray, stream: Row) -> bool:
    """Take in a frame, and say whether the velocities so far do no worse than none."""
    stream.velocity_gain_m *= math.exp(-stream.step_s / _FADE_S)
    sweep = sweep_of(earlier)
    for box in boxes:
        if len(earlier) and norm(box.velocity) > _MOVING_MPS:
            standing = _miss(box, box.centre, earlier, sweep)
            moved = _miss(box, box.centre - box.velocity * stream.step_s, earlier, sweep)
            moved += _NO_DRAW_M * (moved == _REACH_M)
            stream.velocity_gain_m += box.strength**3 * (standing - moved)
    return stream.velocity_gain_m >= 0


@step
def _miss(box: Row, centre: complex, earlier: np.ndarray, sweep: Sweep) -> float:
    least = _REACH_M
    for place in window(sweep, centre, _REACH_M):
        if earlier[sweep.rows[place]].class_id == box.class_id:
            least = min(least, norm(sweep.centres[place] - centre))
    return least
