"""A message's boxes as arrays, in the frames that its headers name."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from grae3dmot.core.boxes import MAX_BOXES_PER_FRAME
from grae3dmot.core.scene import MIN_STEP_S
from grae3dmot.core.spatial.geometry import make_poses, yaw_of
from grae3dmot.formats.ros.cdr import Detections, unpack_detections
from grae3dmot.formats.ros.definitions import (
    CYLINDER,
    LABELS,
    POLYGON,
    UUID_TAIL,
    BadMessage,
    decode,
    is_humble_vision,
)

SAME_TIME_NS = round(MIN_STEP_S * 1e9) + 2000  # closer stamps are one frame, even when rounded
xyz, wxyz = attrgetter("x", "y", "z"), attrgetter("w", "x", "y", "z")
_NO_TWIST = (np.nan,) * 3
_THINNEST_M = 0.05  # a cluster of points on a wall has an outline without any width
_DEPTHAI_DEPTH = 0.01  # the `bbox.size.z` that depthai-ros gives its rectangles of pixels
_FEWEST_PIXELS = 12  # on a rectangle's shorter side; no object is so many metres across
# For each of a box's own axes that may point up: those of its length, width and height.
_AXES = np.array([[1, 2, 0], [0, 2, 1], [0, 1, 2]])

# Class, id, and the numbers: score, position, quaternion, size, twist, and the centre's offset.
_Row = tuple[str, str, tuple[float, ...]]


@dataclass
class Objects:
    """The N boxes of one message, in metres. Its stamp and frame are the first that it names."""

    stamp_ns: int
    frame_id: str
    has_frame: bool  # in its own header
    arrival: int  # by `Transforms.tick`
    headers: dict[tuple[str, int], list[int]]  # the rows of the boxes in each frame and stamp
    classes: list[str]
    ids: list[str]  # blank for none
    scores: np.ndarray  # (N,)
    poses: np.ndarray  # (N, 4, 4) the frame from the box, whose origin is its centre
    sizes: np.ndarray  # (N, 3) along the box's own axes
    twists: np.ndarray  # (N, 3) m/s along the box's own axes; NaN where unknown

    def __len__(self) -> int:
        return len(self.classes)

    def repeats(self, other: "Objects") -> bool:
        """Tell whether it is the other message again."""
        is_alike = (
            abs(self.stamp_ns - other.stamp_ns) < SAME_TIME_NS and self.frame_id == other.frame_id
        )
        return is_alike and np.array_equal(self.poses, other.poses)

    def upright(self, world_from_frame: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the world's (N, 7) geometry, (N, 2) velocities and (N,) tilts in degrees.

        A box's height is its side that is nearest to the vertical: in an optical frame, its y.
        """
        with np.errstate(invalid="ignore"):  # a broken box is reported later, by its row
            poses = world_from_frame @ self.poses
            velocities = np.einsum("nij,nj->ni", poses[:, :2, :3], self.twists)
        rises = abs(poses[:, 2, :3])
        axes, tilts = _AXES[rises.argmax(1)], np.degrees(np.arccos(rises.max(1).clip(max=1)))
        rows = np.arange(len(axes))
        yaws, sizes = yaw_of(poses[rows, :, axes[:, 0], None]), self.sizes[rows[:, None], axes]
        return np.concatenate([poses[:, :3, 3], sizes, yaws[:, None]], 1), velocities, tilts


def stamp_ns(header: Any) -> int:
    """Return a header's stamp in nanoseconds."""
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def frame_name(frame_id: str) -> str:
    """Drop the leading slash that nodes from ROS 1 may write, as tf2 does."""
    return frame_id.removeprefix("/")


def decode_objects(data: bytes, message_type: str, definition: str, arrival: int = 0) -> Objects:
    """Do `read_objects` on CDR bytes; `definition` is as for `decode`."""
    plain = unpack_detections(data) if is_humble_vision(message_type, definition) else None
    if plain is None or not _says_all(plain):
        return read_objects(decode(data, message_type, definition), arrival)
    stamp, frame, count = plain.stamp_ns, frame_name(plain.frame_id), len(plain.ids)
    headers, classes = {(frame, stamp): list(range(count))}, list(map(_class_name, plain.classes))
    numbers = np.empty((count, 17))
    numbers[:, :11], numbers[:, 11:] = plain.numbers, (*_NO_TWIST, 0, 0, 0)
    return Objects(stamp, frame, True, arrival, headers, classes, plain.ids, *_columns(numbers))


def _says_all(plain: Detections) -> bool:
    """Whether no rule needs the fields that were skipped: own headers and the results' poses."""
    places = plain.numbers[:, 1:4]
    has_header = plain.stamp_ns and frame_name(plain.frame_id)
    is_placed = places[:, 2].any() and places.any(1).all()
    return bool(has_header and is_placed and len(places) <= MAX_BOXES_PER_FRAME)


def read_objects(message: Any, arrival: int = 0) -> Objects:
    """Read a Detection3DArray, DetectedObjects or TrackedObjects, or raise `BadMessage`."""
    try:
        is_vision = hasattr(message, "detections")
        items = message.detections if is_vision else message.objects
        if len(items) > MAX_BOXES_PER_FRAME:
            raise BadMessage(f"it has {len(items)} boxes; the limit is {MAX_BOXES_PER_FRAME}")
        rows = list(map(_vision_row if is_vision else _autoware_row, items))
        if is_vision and items and all(map(_is_in_pixels, items)):
            raise BadMessage(
                "its bbox is a rectangle of pixels, as depthai-ros publishes it. "
                "Publish each box's centre and size in metres"
            )
        stamp, frame, headers = _headers(message.header, items)
    except AttributeError as error:
        raise BadMessage(f"its definition has no field '{error.name}'") from None
    numbers = np.array([row[2] for row in rows], np.float64).reshape(-1, 17)
    classes, ids = [row[0] for row in rows], [row[1] for row in rows]
    has_frame = bool(message.header.frame_id)
    return Objects(stamp, frame, has_frame, arrival, headers, classes, ids, *_columns(numbers))


def _columns(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The scores, poses, sizes and twists of `Objects`, from (N, 17) numbers as in a `_Row`."""
    turns = numbers[:, 4:8]
    turns[~turns.any(1), 0] = 1  # an orientation that was left empty
    poses = make_poses(numbers[:, 1:4], turns)
    poses[:, :3, 3] += np.einsum("nij,nj->ni", poses[:, :3, :3], numbers[:, 14:])
    return numbers[:, 0], poses, numbers[:, 8:11], numbers[:, 11:14]


def _headers(header: Any, items: list[Any]) -> tuple[int, str, dict[tuple[str, int], list[int]]]:
    """The stamp, frame and `Objects.headers`. A box's own header fills the message's blanks."""
    stamp, frame = stamp_ns(header), frame_name(header.frame_id)
    if stamp and frame:
        return stamp, frame, {(frame, stamp): list(range(len(items)))} if items else {}
    own = [getattr(item, "header", header) for item in items]
    stamps = [stamp or stamp_ns(one) for one in own]
    frames = [frame or frame_name(one.frame_id) for one in own]
    stamp, frame = next(filter(None, stamps), stamp), next(filter(None, frames), frame)
    rows: dict[tuple[str, int], list[int]] = {}
    for row, (own_frame, own_stamp) in enumerate(zip(frames, stamps, strict=True)):
        rows.setdefault((own_frame or frame, own_stamp or stamp), []).append(row)
    return stamp, frame, rows


def _is_in_pixels(detection: Any) -> bool:
    """depthai-ros puts a flat rectangle in `bbox`, and the place in metres in the result's pose."""
    size = detection.bbox.size
    if detection.bbox.center.position.z or size.z > _DEPTHAI_DEPTH or not size.z:
        return False
    has_depth = any(result.pose.pose.position.z > 0 for result in detection.results)
    return has_depth or min(size.x, size.y) > _FEWEST_PIXELS


def _hypothesis(result: Any) -> tuple[str, float]:
    """A result's class and score. Up to Foxy they were its own `id`, once a number, and `score`."""
    if hasattr(result, "hypothesis"):
        result = result.hypothesis
    return str(result.class_id if hasattr(result, "class_id") else result.id), result.score


def _vision_row(detection: Any) -> _Row:
    pose, name, score = detection.bbox.center, "", 1.0
    if detection.results:
        best = max(detection.results, key=lambda result: _hypothesis(result)[1])
        name, score = _hypothesis(best)
        if not any(xyz(pose.position)) and any(xyz(best.pose.pose.position)):
            pose = best.pose.pose  # pose estimators give the box nothing but its size
    box = *xyz(pose.position), *wxyz(pose.orientation), *xyz(detection.bbox.size)
    identity = getattr(detection, "id", None) or getattr(detection, "tracking_id", "")
    return _class_name(name), str(identity), (score, *box, *_NO_TWIST, 0, 0, 0)


def _class_name(class_id: str) -> str:
    return class_id.strip() or LABELS[0]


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
