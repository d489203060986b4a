"""What a frame's boxes say about their detector: its reach, and how it crowds them."""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import is_known, norm, squared
from grae3dmot.core.spatial.sweep import sweep_of, window
from grae3dmot.tracking.engine.nms import on_one_level
from grae3dmot.tracking.engine.state import LARGE_M, LENGTH, Row

_REACH_FADE_S = 600.0
_MIDDLE_S = 3.0


@step
def note_habits(boxes: np.ndarray, stream: Row) -> None:
    """Note whether the detector gives velocities, and how far it reports boxes."""
    for large in range(2):
        stream.reach_m[large] *= math.exp(-stream.step_s / _REACH_FADE_S)
    for box in boxes:
        stream.has_velocities |= abs(box.velocity.real) > 0 or abs(box.velocity.imag) > 0
        if is_known(stream.ego):
            large = int(box.sizes[LENGTH] > LARGE_M)
            stream.reach_m[large] = max(stream.reach_m[large], norm(box.centre - stream.ego))


@step
def note_middle(boxes: np.ndarray, stream: Row) -> None:
    """Without a pose, the sensor is taken to be amid its boxes."""
    rate = -math.expm1(-stream.step_s / _MIDDLE_S) if stream.spread else 1.0
    middle, spread = 0j, 1.0
    for box in boxes:
        middle += box.centre / len(boxes)
    if len(boxes):
        stream.middle += rate * (middle - stream.middle)
        for box in boxes:
            spread += squared(box.centre - stream.middle) / len(boxes)
        stream.spread += rate * (spread - stream.spread)


@step
def note_crowding(boxes: np.ndarray, rules: Row) -> None:
    """Some detectors put a ring of weaker boxes round each object, which NMS leaves standing."""
    sweep = sweep_of(boxes)
    for row, box in enumerate(boxes):
        reach = min(0.6 + 0.5 * box.sizes[LENGTH], 4.0)
        for place in window(sweep, box.centre, 2 * reach):
            gap = squared(sweep.centres[place] - box.centre) / reach**2
            better = boxes[sweep.rows[place]]
            if sweep.rows[place] < row and gap < 4 and better.class_id == box.class_id:
                closeness = math.exp(-gap) * on_one_level(box, better, rules)
                box.shade = max(box.shade, closeness)
                better.echoes += closeness * box.strength
