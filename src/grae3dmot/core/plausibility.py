"""Mistakes of unit and frame that the numbers give away, in one frame or in a whole table.

Each test asks about a large share of the boxes, so one odd box never trips it, and asks for
something that no honest scene has, so a hill, a shelf, a ship or a roundabout never does.
"""

import numpy as np

from grae3dmot.core.boxes import WEAK_SCORE
from grae3dmot.core.errors import GraeError

_TALLEST_M = 80.0  # the tallest ships stand 72 m above the water, and a child is 100 cm
_UNWRAPPED_RAD = 20 * np.pi  # ten turns: less than the 90 of a right angle in degrees
_CAR_SIDES_M = (1.2, 1.2, 3.0), (2.5, 2.8, 7.0)  # the least and the most, shortest side first
_STEEPEST_ROAD = 0.5  # rise over run; the steepest streets have 0.35
_CAR_PARK_M = 15.0  # five decks, over which cars may honestly stand above each other
_SENSOR_RANGE_M = 300.0


def check_frame(geometry: np.ndarray, scores: np.ndarray, pose: np.ndarray | None) -> None:
    """Refuse (N, 7) boxes as `Tracker.update` got them; `pose` is 4×4, world from ego."""
    geometry = geometry[telling(scores)]
    if not len(geometry):
        return
    if too_large(geometry):
        cause = "most boxes are over 80 m tall; pass metres, not centimetres"
    elif in_degrees(geometry[:, 6]):
        cause = f"yaw reaches {abs(geometry[:, 6]).max():g}; pass radians, not degrees"
    elif in_camera_axes(geometry):
        cause = (
            "the cars spread along z and hardly along y, as in a camera's axes; pass z up "
            "(x = z_camera, y = -x_camera, z = -y_camera, yaw = -ry - pi/2)"
        )
    elif pose is not None and around(geometry[:, :2], pose[:2, 3]):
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
    """Whether most of (N, 7) boxes are taller than anything that moves, if read as metres."""
    return most(geometry[:, 5] > _TALLEST_M)


def in_degrees(yaw: np.ndarray) -> bool:
    """Whether (N,) angles, in the order of time, leap to more turns than radians plausibly have.

    Radians that nobody wraps grow a little at a time, and may grow past two turns in degrees.
    """
    size = abs(yaw)
    if not most(size > _UNWRAPPED_RAD, 0.1) or size.max() > 720:
        return False
    peak = np.maximum.accumulate(size)
    return bool((np.diff(peak, prepend=0)[peak > _UNWRAPPED_RAD] > 2 * np.pi).any())


def in_camera_axes(geometry: np.ndarray) -> bool:
    """Whether z is a depth in (N, 7) boxes: those of a car's size climb faster than a road can.

    Anything else may fly, or stand on a shelf.
    """
    sides = np.sort(geometry[:, 3:6])
    places = geometry[((sides > _CAR_SIDES_M[0]) & (sides < _CAR_SIDES_M[1])).all(1), :3]
    if len(places) < 3 or not (most(abs(places[:, 2]) > 2.5, 0.75) and most(abs(places[:, 1]) < 5)):
        return False
    x, y, z = np.ptp(np.quantile(places, (0.1, 0.9), axis=0), axis=0)
    return bool(z > max(_CAR_PARK_M, 4 * y, _STEEPEST_ROAD * x))


def around(xy: np.ndarray, place: np.ndarray) -> bool:
    """Whether most of (N, 2) points are beyond a sensor's range of zero, and close to `place`."""
    distance = np.hypot(*xy.T)
    return most((distance > _SENSOR_RANGE_M) & (np.hypot(*(xy - place).T) < distance / 4))


def most(found: np.ndarray, share: float = 0.5) -> bool:
    """Whether more than this share of an (N,) mask is true."""
    return np.count_nonzero(found) > share * len(found)
