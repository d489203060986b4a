"""Whether a detector's velocities are worth using, judged from its own boxes."""

import math

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.search import nearest

_REACH_M = 1.0  # a box that lands further from every earlier one has simply missed
_FADE_S = 10.0
_MOVING_MPS = 0.8  # a slower box says little either way


class VelocityCheck:
    """Moved back by a good velocity, a box lands nearer to one of the last frame than it stood.

    The check needs no tracks, so wrong velocities cannot make themselves look right.
    """

    def __init__(self) -> None:
        self.last = Boxes.of()
        self.gain_m = 0.0

    @property
    def clearly_fails(self) -> bool:
        return self.gain_m < -10 * _REACH_M

    def passes(self, boxes: Boxes, step_s: float) -> bool:
        """Take in a frame, and say whether the velocities so far do no worse than none."""
        rows = np.flatnonzero(np.hypot(*boxes.velocities.T) > _MOVING_MPS)
        self.gain_m *= math.exp(-step_s / _FADE_S)
        if len(rows) and len(self.last):
            moving = boxes[rows]
            places = np.vstack([moving.xy, moving.xy - moving.velocities * step_s])
            classes = np.tile(moving.classes, 2)
            found = nearest(places, classes, self.last.xy, self.last.classes, 1, _REACH_M)[:, 0]
            misses = np.where(found < 0, _REACH_M, np.hypot(*(places - self.last.xy[found]).T))
            standing, moved = misses.reshape(2, -1)
            # Where everything moves fast, standing and wrong velocities both miss. That is no draw.
            moved += 0.1 * (moved == _REACH_M)
            self.gain_m += float(moving.scores**3 @ (standing - moved))
        self.last = boxes
        return self.gain_m >= 0
