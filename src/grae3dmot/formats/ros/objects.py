"""A message's boxes as arrays, in the frame that its header names."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from grae3dmot.core.spatial.geometry import make_poses, yaw_of
from grae3dmot.formats.ros.definitions import CYLINDER, LABELS, POLYGON, UUID_TAIL

xyz, wxyz = attrgetter("x", "y", "z"), attrgetter("w", "x", "y", "z")
_NO_TWIST = (np.nan,) * 3
_THINNEST_M = 0.05  # a cluster of points on a wall has an outline without any width
# For each of a box's own axes that may point up: those of its length, width and height.
_AXES = np.array([[1, 2, 0], [0, 2, 1], [0, 1, 2]])

# Class, id, and the numbers: score, position, quaternion, size, twist, and the centre's offset.
_Row = tuple[str, str, tuple[float, ...]]


@dataclass
class Objects:
    stamp_ns: int
    frame_id: str
    classes: list[str]
    ids: list[str]  # blank for none
    scores: np.ndarray  # (N,)
    poses: np.ndarray  # (N, 4, 4) the frame from the box, whose origin is its centre
    sizes: np.ndarray  # (N, 3) along the box's own axes
    twists: np.ndarray  # (N, 3) m/s along the box's own axes; NaN where unknown

    def __len__(self) -> int:
        return len(self.classes)

    def upright(self, world_from_frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N, 7) geometry and (N, 2) velocities in the world.

        A box's height is its side that is nearest to the vertical: in an optical frame, its y.
        """
        with np.errstate(invalid="ignore"):  # a broken box is reported later, by its row
            poses = world_from_frame @ self.poses
            velocities = np.einsum("nij,nj->ni", poses[:, :2, :3], self.twists)
        axes = _AXES[abs(poses[:, 2, :3]).argmax(1)]
        yaws = yaw_of(np.take_along_axis(poses, axes[:, None], 2))
        sizes = np.take_along_axis(self.sizes, axes, 1)
        return np.column_stack([poses[:, :3, 3], sizes, yaws]), velocities


def stamp_ns(header: Any) -> int:
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def frame_name(frame_id: str) -> str:
    """Nodes that come from ROS 1 may write a leading slash, which tf2 ignores."""
    return frame_id.removeprefix("/")


def read_objects(message: Any) -> Objects:
    """Of a Detection3DArray, DetectedObjects or TrackedObjects."""
    headers = [message.header]
    if hasattr(message, "detections"):
        rows = list(map(_vision_row, message.detections))
        headers += [first.header for first in message.detections[:1]]  # some fill only these
    else:
        rows = list(map(_autoware_row, message.objects))
    numbers = np.array([row[2] for row in rows], np.float64).reshape(-1, 17)
    scores, positions, turns, sizes, twists, offsets = np.split(numbers, [1, 4, 8, 11, 14], 1)
    turns[~turns.any(1), 0] = 1  # an orientation that was left empty
    poses = make_poses(positions, turns)
    poses[:, :3, 3] += np.einsum("nij,nj->ni", poses[:, :3, :3], offsets)
    return Objects(
        next(filter(None, map(stamp_ns, headers)), 0),
        frame_name(next(filter(None, (header.frame_id for header in headers)), "")),
        [row[0] for row in rows],
        [row[1] for row in rows],
        scores[:, 0],
        poses,
        sizes,
        twists,
    )


def _vision_row(detection: Any) -> _Row:
    pose, name, score = detection.bbox.center, "", 1.0
    if detection.results:
        best = max(detection.results, key=attrgetter("hypothesis.score"))
        name, score = best.hypothesis.class_id, best.hypothesis.score
        if not any(xyz(pose.position)) and any(xyz(best.pose.pose.position)):
            pose = best.pose.pose  # pose estimators give the box nothing but its size
    box = *xyz(pose.position), *wxyz(pose.orientation), *xyz(detection.bbox.size)
    return name.strip() or LABELS[0], detection.id, (score, *box, *_NO_TWIST, 0, 0, 0)


def _autoware_row(item: Any) -> _Row:
    name, score, kinematics = LABELS[0], item.existence_probability, item.kinematics
    best = max(item.classification, key=attrgetter("probability"), default=None)
    if best is not None:
        name = LABELS[best.label] if best.label < len(LABELS) else str(best.label)
    if score == 0:  # clustering nodes and older networks don't set it
        score = 1.0 if best is None else best.probability
    # Whatever `orientation_availability` says: CenterPoint gives a pedestrian's, and denies it.
    pose, identity = kinematics.pose_with_covariance.pose, ""
    if hasattr(item, "object_id"):
        identity = _id_name(bytes(item.object_id.uuid))
    twist = _NO_TWIST
    if getattr(kinematics, "has_twist", True):  # a tracked object always has one
        twist = xyz(kinematics.twist_with_covariance.twist.linear)
    size, offset = _extent(item.shape)
    place = *xyz(pose.position), *wxyz(pose.orientation)
    return name, identity, (score, *place, *size, *twist, *offset, 0)


def _extent(shape: Any) -> tuple[tuple[float, ...], tuple[float, float]]:
    """The size of the box round a shape, and where its centre is in the object's own frame."""
    length, width, height = xyz(shape.dimensions)
    if shape.type == POLYGON and shape.footprint.points:
        xs, ys, _ = zip(*map(xyz, shape.footprint.points), strict=True)
        sides = max(xs) - min(xs), max(ys) - min(ys), height
        middle = (max(xs) + min(xs)) / 2, (max(ys) + min(ys)) / 2
        return tuple(max(side, _THINNEST_M) for side in sides), middle
    return (length, length if shape.type == CYLINDER else width, height), (0, 0)


def _id_name(uuid: bytes) -> str:
    if uuid.endswith(UUID_TAIL):
        return str(int.from_bytes(uuid.removesuffix(UUID_TAIL), "little"))
    return uuid.hex() if any(uuid) else ""
