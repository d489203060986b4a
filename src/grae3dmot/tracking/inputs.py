"""Checks on what a caller passes to `Tracker.update`."""

import math
from typing import Any

import numpy as np

from grae3dmot.core.boxes import MAX_COORDINATE_M, Boxes, check_boxes, check_count
from grae3dmot.core.errors import GraeError
from grae3dmot.core.geometry import make_poses, quaternion_from_yaw
from grae3dmot.core.scene import MAX_STEP_S, MAX_TIMESTAMP_S, MIN_STEP_S


def read_frame(boxes: Any, scores: Any, classes: Any, velocities: Any) -> tuple[Boxes, list[Any]]:
    """A copy of the detections, and their classes as plain Python values."""
    geometry = _numbers("boxes", boxes)
    count = len(geometry) if geometry.ndim else 1
    check_count(count, "boxes")
    names = np.asarray(_on_host(classes), object)
    arrays = {
        "boxes": (geometry, (count, 7)),
        "scores": (_numbers("scores", scores), (count,)),
        "classes": (names, (count,)),
    }
    if velocities is not None:
        arrays["velocities"] = (_numbers("velocities", velocities), (count, 2))
    for name, (array, shape) in arrays.items():
        if array.shape != shape and (count or array.size):
            raise GraeError(f"{name}: has shape {array.shape}, and must have {shape}")
    for row, name in enumerate(names.flat):
        if not isinstance(name, str | int | float | np.number) or name != name:
            raise GraeError(f"classes, row {row}: {name!r} is neither a name nor a number")
    detections = Boxes.of(
        geometry,
        scores=arrays["scores"][0],
        velocities=np.nan if velocities is None else arrays["velocities"][0],
    )
    check_boxes(detections, lambda row: f"boxes, row {row}")
    return detections, list(names.flat)


def read_pose(ego_pose: Any) -> np.ndarray:
    pose = _numbers("ego_pose", ego_pose)
    if pose.shape not in ((4,), (4, 4)):
        raise GraeError(f"ego_pose: has shape {pose.shape}; give a 4×4 matrix or x, y, z, yaw")
    if not (abs(pose) <= MAX_COORDINATE_M).all():
        raise GraeError("ego_pose: has a NaN or infinite value, or one beyond 1e8 m")
    if pose.shape == (4,):
        return make_poses(pose[None, :3], quaternion_from_yaw(pose[3:]))[0]
    rotation = pose[:3, :3]
    rigid = abs(rotation @ rotation.T - np.eye(3)).max() < 0.01 and np.linalg.det(rotation) > 0
    if not rigid or abs(pose[3] - (0, 0, 0, 1)).max() > 1e-6:
        raise GraeError("ego_pose: is not a rotation and a translation with 0, 0, 0, 1 below them")
    return pose


def check_step(timestamp: Any, last: float | None, second_frame: bool) -> tuple[float, float]:
    """The timestamp as a number, and the seconds since `last`."""
    value = _numbers("timestamp", timestamp)
    if value.size != 1 or not math.isfinite(now := value.item()):
        raise GraeError(f"timestamp: {timestamp!r} is not one finite number of seconds")
    if abs(now) > MAX_TIMESTAMP_S:
        raise GraeError(f"timestamp: {now:g} is too large for seconds; is it in ms, µs or ns?")
    if last is None:
        return now, 0.0
    if now - last < MIN_STEP_S:
        raise GraeError(
            f"timestamp: {now!r} is not at least {MIN_STEP_S} s after the last one, {last!r}. "
            "Call reset() before a new sequence"
        )
    # Later on, a long step is a gap. As the very first, it is far more likely another unit.
    if second_frame and now - last > MAX_STEP_S:
        raise GraeError(
            f"timestamp: the first two frames are {now - last:g} s apart; timestamps must be in "
            "seconds, not ms, µs or ns. After a real pause, call reset()"
        )
    return now, now - last


def _on_host(values: Any) -> Any:
    return values.detach().cpu().tolist() if hasattr(values, "detach") else values


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        return np.asarray(_on_host(values), np.float64)
    except (TypeError, ValueError) as error:
        raise GraeError(f"{name}: is not an array of numbers ({error})") from None
