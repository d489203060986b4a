"""Detector statistics: how far it reaches, and where it is if no pose says so."""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import is_known, norm, squared
from grae3dmot.tracking.engine.state import LARGE_M, LENGTH, Row

_REACH_FADE_S, _MIDDLE_S = 600.0, 3.0  # how long each is remembered


@step
def note_reach(boxes: np.ndarray, stream: Row) -> None:
    """Note how far from the ego the detector reports small and large boxes."""
    for large in range(2):
        stream.reach_m[large] *= math.exp(-stream.step_s / _REACH_FADE_S)
    for box in boxes:
        if is_known(stream.ego):
            large = int(box.sizes[LENGTH] > LARGE_M)
            stream.reach_m[large] = max(stream.reach_m[large], norm(box.centre - stream.ego))


@step
def note_middle(boxes: np.ndarray, stream: Row) -> None:
    """Note each box's range. Without a pose, the sensor is taken to be amid its boxes."""
    rate = -math.expm1(-stream.step_s / _MIDDLE_S) if stream.spread else 1.0
    middle, spread = 0j, 1.0
    for box in boxes:
        middle += box.centre * (1 / len(boxes))
    if len(boxes):
        stream.middle += rate * (middle - stream.middle)
        for box in boxes:
            spread += squared(box.centre - stream.middle) / len(boxes)
        stream.spread += rate * (spread - stream.spread)
    for box in boxes:
        box.range_m = norm(ray_to(box, stream))


@step
def ray_to(box: Row, stream: Row) -> complex:
    """The vector from the sensor, which without a pose is taken to be amid its boxes."""
    return box.centre - (stream.ego if is_known(stream.ego) else stream.middle)
