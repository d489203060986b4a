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
_FADE_S = 10.0
_MOVING_MPS = 0.8  # a slower box says little either way
CLEAR_LOSS_M = -10 * _REACH_M


@step
def velocities_pass(boxes: np.ndarray, earlier: np.ndarray, stream: Row) -> bool:
    """Take in a frame, and say whether the velocities so far do no worse than none."""
    stream.velocity_gain_m *= math.exp(-stream.step_s / _FADE_S)
    sweep = sweep_of(earlier)
    for box in boxes:
        if len(earlier) and norm(box.velocity) > _MOVING_MPS:
            standing = _miss(box, box.centre, earlier, sweep)
            moved = _miss(box, box.centre - box.velocity * stream.step_s, earlier, sweep)
            # Where everything moves fast, standing and wrong velocities both miss. That is no draw.
            moved += 0.1 * (moved == _REACH_M)
            stream.velocity_gain_m += box.strength**3 * (standing - moved)
    return stream.velocity_gain_m >= 0


@step
def _miss(box: Row, centre: complex, earlier: np.ndarray, sweep: Sweep) -> float:
    least = _REACH_M
    for place in window(sweep, centre, _REACH_M):
        if earlier[sweep.rows[place]].class_id == box.class_id:
            least = min(least, norm(sweep.centres[place] - centre))
    return least
