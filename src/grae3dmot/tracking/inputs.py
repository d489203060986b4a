"""Checks on what a caller passes to a `Tracker`."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from grae3dmot.core import plausibility
from grae3dmot.core.boxes import (
    MAX_COORDINATE_M,
    MAX_SENSORS,
    MAX_SIZE_M,
    MAX_SPEED_MPS,
    MAX_YAW_RAD,
    Boxes,
    check_count,
    without_weak_broken,
)
from grae3dmot.core.compiled import kernel
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import MAX_STEP_S, MAX_TIMESTAMP_S, MIN_STEP_S
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.tracking.engine.detections import NO_POSE

_NO_VELOCITIES = np.zeros((0, 2))
_PLAIN_NAMES = {str, int}


class Given(NamedTuple):
    """A frame's input as sound arrays."""

    geometry: np.ndarray
    scores: np.ndarray
    names: list[Any]
    velocities: np.ndarray  # empty if there are none
    pose: np.ndarray  # likewise
    broken: int = 0  # weak boxes that were left out
    rows: np.ndarray | None = None  # of the others, if any was

    def check_units(self) -> None:
        """Refuse boxes that are plainly in another unit, other axes or another frame."""
        plausibility.check_frame(self.geometry, self.scores, self.pose if len(self.pose) else None)


def read_frame(boxes: Any, scores: Any, classes: Any, velocities: Any, ego_pose: Any) -> Given:
    """Check the arguments of `Tracker.update`, and leave out weak boxes that are broken."""
    geometry = _numbers("boxes", boxes)
    count = len(geometry) if geometry.ndim else 1
    check_count(count, "boxes")
    geometry = _shaped("boxes", geometry, (count, 7))
    scores = _shaped("scores", _numbers("scores", scores), (count,))
    names = _names(classes, count)
    if velocities is None:
        velocities = _NO_VELOCITIES
    else:
        velocities = _shaped("velocities", _numbers("velocities", velocities), (count, 2))
    pose = read_pose(ego_pose)
    if _glance(geometry, scores, velocities):
        return Given(geometry, scores, names, velocities, pose)
    whole = Boxes.of(geometry, 0, scores, velocities if len(velocities) else np.nan)
    kept, broken = without_weak_broken(whole, lambda row: f"boxes, row {row}")
    names = [names[row] for row in kept.sources]
    return Given(kept.geometry, kept.scores, names, kept.velocities, pose, broken, kept.sources)


@kernel
def _glance(geometry: np.ndarray, scores: np.ndarray, velocities: np.ndarray) -> bool:
    """Whether all boxes are sound, which spares checks that take longer than tracking does."""
    for row in range(len(geometry)):
        box = geometry[row]
        sound = 0 <= scores[row] <= 1 and abs(box[6]) <= MAX_YAW_RAD
        for axis in range(3):
            sound &= abs(box[axis]) <= MAX_COORDINATE_M and 0 < box[3 + axis] <= MAX_SIZE_M
        for axis in range(2 if len(velocities) else 0):
            sound &= not abs(velocities[row, axis]) > MAX_SPEED_MPS
        if not sound:
            return False
    return True


def read_pose(ego_pose: Any) -> np.ndarray:
    """A rigid 4×4 matrix, or an empty one for None."""
    if ego_pose is None:
        return NO_POSE
    pose = _numbers("ego_pose", ego_pose)
    if pose.shape == (4,):
        x, y, z, yaw = pose.tolist()
        cos, sin = (math.cos(yaw), math.sin(yaw)) if math.isfinite(yaw) else (yaw, yaw)
        pose = np.array([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, z], [0, 0, 0, 1]])
    if pose.shape != (4, 4):
        raise GraeError(f"ego_pose: has shape {pose.shape}; give a 4×4 matrix or x, y, z, yaw")
    bounded, rigid = _pose_checks(pose)
    if not bounded:
        raise GraeError("ego_pose: has a NaN or infinite value, or one beyond 1e8 m")
    if not rigid:
        raise GraeError("ego_pose: is not a rotation and a translation with 0, 0, 0, 1 below them")
    return pose


@kernel
def _pose_checks(pose: np.ndarray) -> tuple[bool, bool]:
    bounded, rigid, determinant = True, True, 0.0
    for i in range(4):
        rigid &= abs(pose[3, i] - (i == 3)) <= 1e-6
        for j in range(4):
            bounded &= abs(pose[i, j]) <= MAX_COORDINATE_M
    for i in range(3):
        a, b = (i + 1) % 3, (i + 2) % 3
        determinant += pose[0, i] * (pose[1, a] * pose[2, b] - pose[1, b] * pose[2, a])
        for j in range(3):
            product = pose[i, 0] * pose[j, 0] + pose[i, 1] * pose[j, 1] + pose[i, 2] * pose[j, 2]
            rigid &= abs(product - (i == j)) < 0.01
    return bounded, rigid and determinant > 0


def place_of(pose: np.ndarray, mount: Sequence[float] | None = None) -> complex:
    """Where a sensor is in the world, as x + iy. It is NaN with neither a 4×4 pose nor a mount."""
    if mount is None:
        return complex(pose.item(0, 3), pose.item(1, 3)) if len(pose) else complex(np.nan, np.nan)
    return complex(*(pose[:2, :2] @ mount[:2] + pose[:2, 3] if len(pose) else mount[:2]))


def ego_centres(poses: np.ndarray | None, count: int) -> np.ndarray:
    """Where the ego is in each of `count` frames, as x + iy; NaN without (F, 4, 4) poses."""
    return np.full(count, complex(np.nan, np.nan)) if poses is None else as_complex(poses[:, :2, 3])


def read_sensor(sensor: Any, known: Collection[Any]) -> Any:
    """A sensor's name, which may be one more than those `known` so far."""
    if not isinstance(sensor, str | int | np.integer | None):
        raise GraeError(f"sensor: {sensor!r} is neither a name nor a whole number")
    if len(known) >= MAX_SENSORS and sensor not in known:
        raise GraeError(f"sensor: {sensor!r} is one too many; the limit is {MAX_SENSORS}")
    return sensor


def read_seconds(timestamp: Any) -> float:
    """A timestamp as one plausible number of seconds."""
    if isinstance(timestamp, float) and abs(timestamp) <= MAX_TIMESTAMP_S:
        return float(timestamp)
    value = _numbers("timestamp", timestamp)
    if value.size != 1 or not math.isfinite(now := value.item()):
        raise GraeError(f"timestamp: {timestamp!r} is not one finite number of seconds")
    if abs(now) > MAX_TIMESTAMP_S:
        raise GraeError(f"timestamp: {now:g} is too large for seconds; is it in ms, µs or ns?")
    return now


def check_horizon(timestamp: Any, last: float | None) -> float:
    """The seconds from the last frame to the time of a prediction."""
    now = read_seconds(timestamp)
    if last is not None and now < last:
        raise GraeError(f"timestamp: {now!r} is before the last frame's, {last!r}")
    return 0.0 if last is None else now - last


def check_step(now: float, last: float | None, second_frame: bool) -> None:
    """Refuse a frame at `now` that does not come after the `last` one."""
    if last is None:
        return
    if now - last < MIN_STEP_S:
        raise GraeError(
            f"timestamp: {now!r} is not at least {MIN_STEP_S} s after the last one, {last!r}. "
            "Call reset() before a new sequence"
        )
    # Later on, a long step is a gap. As the very first, it is far more likely another unit.
    if second_frame and now - last >= MAX_STEP_S:
        raise GraeError(
            f"timestamp: the first two frames are {now - last:g} s apart; timestamps must be in "
            "seconds, not ms, µs or ns"
        )


def _names(classes: Any, count: int) -> list[Any]:
    if type(classes) is np.ndarray and classes.dtype.kind in "Uiu":  # these can hold nothing else
        return _shaped("classes", classes, (count,)).tolist()
    names = _shaped("classes", np.asarray(_on_host(classes), object), (count,)).tolist()
    if not _PLAIN_NAMES.issuperset(map(type, names)):
        for row, name in enumerate(names):
            if not isinstance(name, str | int | float | np.number) or name != name:
                raise GraeError(f"classes, row {row}: {name!r} is neither a name nor a number")
    return names


def _on_host(values: Any) -> Any:
    return values.detach().cpu().tolist() if hasattr(values, "detach") else values


def _numbers(name: str, values: Any) -> np.ndarray:
    """A copy, so that the kernels meet one kind of array and are compiled once."""
    try:
        return np.array(_on_host(values), np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise GraeError(f"{name}: is not an array of numbers ({error})") from None


def _shaped(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if array.shape == shape:
        return array
    if shape[0] or array.size:
        raise GraeError(f"{name}: has shape {array.shape}, and must have {shape}")
    return array.reshape(shape)
