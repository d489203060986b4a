"""The vote on which end of a box is its front, in arithmetic that numba and numpy both run."""

from typing import Any

import numpy as np

from grae3dmot.core.compiled import step

# These are tuned. A detection's own heading weighs 1.
_STILL_MPS, _SLOW_RANGE_MPS = 0.7, 1.5  # motion starts to count, and counts fully this much above
_SLOW_WEIGHT = 0.6
_REVERSING_MPS = 6.0  # nothing backs up much faster over the ground
_FAST_WEIGHT = 2.0  # added from that speed on, and in full at twice it


@step
def heading_vote(alignment: Any, speed_mps: Any, has_ego: bool) -> Any:
    """Weigh one detection's evidence that a heading points forwards; below 0 it points backwards.

    `alignment` is the cosine between that heading and the detected one, and `speed_mps` is the
    track's velocity along it. Both are numbers, or arrays of one shape.

    Slow motion weighs less than a detection, so a reversing car keeps its heading. So does all
    motion without a pose, since the frame may be a moving sensor's.
    """
    motion = _SLOW_WEIGHT * _ramp((abs(speed_mps) - _STILL_MPS) / _SLOW_RANGE_MPS)
    motion += _FAST_WEIGHT * has_ego * _ramp(abs(speed_mps) / _REVERSING_MPS - 1)
    return alignment + np.copysign(motion, speed_mps)


@step
def _ramp(value: Any) -> Any:
    return np.minimum(np.maximum(value, 0.0), 1.0)
