"""Mistakes of unit and frame that the numbers give away, in one frame or in a whole table.

Each test asks about a large share of the boxes, so one odd box never trips it.
"""

import numpy as np

from grae3dmot.core.boxes import WEAK_SCORE
from grae3dmot.core.errors import GraeError

THICKEST_M = 12.0  # a box's shortest side; no road vehicle comes near it
UNWRAPPED_RAD = 20.0  # detectors that don't wrap their yaw stay within three turns
_SENSOR_RANGE_M = 300.0


def check_frame(geometry: np.ndarray, scores: np.ndarray, pose: np.ndarray | None) -> None:
    """Refuse (N, 7) boxes as `Tracker.update` got them; `pose` is 4×4, world from ego."""
    geometry = geometry[telling(scores)]
    if not len(geometry):
        return
    if too_large(geometry):
        cause = "most boxes are over 12 m on every side; pass metres, not centimetres"
    elif in_degrees(geometry[:, 6]):
        cause = f"yaw reaches {abs(geometry[:, 6]).max():g}; pass radians, not degrees"
    elif in_camera_axes(geometry):
        cause = (
            "the boxes spread along z and hardly along y, as in a camera's axes; pass z up "
            "(x = z_camera, y = -x_camera, z = -y_camera, yaw = -ry - pi/2)"
        )
    elif pose is not None and around(geometry[:, :2], pose[:2, 3], np.zeros(2)):
        cause = (
            "the boxes lie around the ego's place in the world, but with ego_pose they must be in "
            "the ego's frame; pass them in that frame, or leave ego_pose out"
        )
    else:
        return
    raise GraeError(f"boxes: {cause}. If they are right, use Tracker(check_units=False)")


def telling(scores: np.ndarray) -> np.ndarray | slice:
    """The rows to judge by: the confident ones, unless a detector scores everything low."""
    confident = scores >= WEAK_SCORE
    return confident if confident.any() else slice(None)


def too_large(geometry: np.ndarray) -> bool:
    return most(geometry[:, 3:6].min(1) > THICKEST_M)


def in_degrees(yaw: np.ndarray) -> bool:
    """Angles far beyond two turns in degrees can only be radians that nobody wrapped."""
    size = abs(yaw)
    return most(size > UNWRAPPED_RAD, 0.1) and size.max() <= 720


def in_camera_axes(geometry: np.ndarray) -> bool:
    """Depth in z: boxes are spread far along it and few are near zero, while y is a height."""
    y, z = geometry[:, 1], geometry[:, 2]
    if len(z) < 3 or not (most(abs(z) > 2.5, 0.75) and most(abs(y) < 5, 0.8)):
        return False
    (low_y, low_z), (high_y, high_z) = np.quantile(geometry[:, 1:3], (0.1, 0.9), axis=0)
    return bool(high_z - low_z > max(8, 4 * (high_y - low_y)))


def around(xy: np.ndarray, place: np.ndarray, sensor: np.ndarray) -> bool:
    """Whether most boxes are out of range of where their `sensor` should be, and near `place`."""
    distance = np.hypot(*(xy - sensor).T)
    return most((distance > _SENSOR_RANGE_M) & (np.hypot(*(xy - place).T) < distance / 2))


def most(found: np.ndarray, share: float = 0.5) -> bool:
    return np.count_nonzero(found) > share * len(found)
