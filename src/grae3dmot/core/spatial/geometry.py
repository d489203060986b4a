"""Angles, poses and outlines, on arrays with a row a box."""

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.details import DetailedBoxes, turned_covariances

_CORNER_X = np.array([0.5, -0.5, -0.5, 0.5])
_CORNER_Y = np.array([0.5, 0.5, -0.5, -0.5])


def wrap(angle: np.ndarray, period: float = 2 * np.pi) -> np.ndarray:
    """The equal angle within half a period of zero."""
    return angle - period * np.round(angle / period)


def as_complex(xy: np.ndarray) -> np.ndarray:
    """Ground-plane vectors as x + iy, so that a rotation is a product."""
    return np.array(xy[..., :2], np.float64, order="C").view(np.complex128)[..., 0]


def as_xy(vectors: np.ndarray) -> np.ndarray:
    """Turn (...,) complex vectors into (..., 2) real ones: the inverse of `as_complex`."""
    return np.ascontiguousarray(vectors, np.complex128)[..., None].view(np.float64)


def rotation_from_quaternion(wxyz: np.ndarray) -> np.ndarray:
    """Turn (N, 4) quaternions of any length into (N, 3, 3) rotations; a zero one gives NaN."""
    with np.errstate(all="ignore"):
        w, x, y, z = (wxyz / np.linalg.norm(wxyz, axis=1, keepdims=True)).T
    entries = (
        (w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z),
    )
    return np.array(entries).transpose(2, 0, 1)


def yaw_of(rotation: np.ndarray) -> np.ndarray:
    """The heading of the x axis, for rotations or poses."""
    # On strided views, numpy picks its code by memory address, and the last bit varies by run.
    return np.arctan2(rotation[..., 1, 0].copy(), rotation[..., 0, 0].copy())


def quaternion_from_yaw(yaw: np.ndarray) -> np.ndarray:
    """Turn (N,) headings in radians into (N, 4) quaternions w, x, y, z with w ≥ 0."""
    half = wrap(yaw) / 2
    zero = np.zeros_like(half)
    return np.stack([np.cos(half), zero, zero, np.sin(half)], axis=-1)


def make_poses(positions: np.ndarray, wxyz: np.ndarray) -> np.ndarray:
    """Build (N, 4, 4) poses from (N, 3) positions in metres and (N, 4) quaternions."""
    poses = np.tile(np.eye(4), (len(positions), 1, 1))
    poses[:, :3, :3] = rotation_from_quaternion(wxyz)
    poses[:, :3, 3] = positions
    return poses


def to_world(boxes: Boxes, poses: np.ndarray) -> Boxes:
    """Move upright boxes out of the ego frame; `poses` is indexed by `boxes.frames`."""
    pose = poses[boxes.frames]
    centres = np.einsum("nij,nj->ni", pose[:, :3, :3], boxes.geometry[:, :3]) + pose[:, :3, 3]
    return _placed(boxes, centres, yaw_of(pose))


def to_ego(boxes: Boxes, poses: np.ndarray) -> Boxes:
    """The inverse of `to_world`."""
    offsets = boxes.geometry[:, :3] - poses[boxes.frames, :3, 3]
    centres = np.einsum("nij,nj->ni", np.linalg.inv(poses[:, :3, :3])[boxes.frames], offsets)
    return _placed(boxes, centres, -yaw_of(poses)[boxes.frames])


def _placed(boxes: Boxes, centres: np.ndarray, turn: np.ndarray) -> Boxes:
    geometry = np.column_stack([centres, boxes.geometry[:, 3:6], wrap(boxes.geometry[:, 6] + turn)])
    velocities = as_xy(as_complex(boxes.velocities) * np.exp(1j * turn))
    if isinstance(boxes, DetailedBoxes):
        boxes = boxes.with_(covariances=turned_covariances(boxes.covariances, turn))
    return boxes.with_(geometry=geometry, velocities=velocities)


def footprint(geometry: np.ndarray) -> np.ndarray:
    """The ground-plane corners as (N, 4) complex numbers, anticlockwise from front left."""
    local = geometry[:, 3:4] * _CORNER_X + 1j * geometry[:, 4:5] * _CORNER_Y
    return as_complex(geometry)[:, None] + local * np.exp(1j * geometry[:, 6:7])


def reach(geometry: np.ndarray) -> np.ndarray:
    """Half the ground-plane diagonal: boxes further apart than their two reaches cannot touch."""
    return np.hypot(geometry[:, 3], geometry[:, 4]) / 2
