"""A frame's tracks as serialised messages: those of the detections' package, and markers."""

import colorsys
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.details import DetailedBoxes, turned_covariances
from grae3dmot.core.names import canonical_class
from grae3dmot.core.spatial.geometry import as_complex, quaternion_from_yaw
from grae3dmot.formats.ros import definitions as ros
from grae3dmot.formats.ros.definitions import LABELS, known_types

TRACKS_TOPIC, MARKERS_TOPIC = "/grae/tracks", "/grae/markers"
_STATIONARY_MPS = 0.5

# The serialiser asks only for attributes, so these stand in for every message class.
Fields = SimpleNamespace
_ZERO = Fields(x=0.0, y=0.0, z=0.0)
_NO_BYTES, _UNKNOWN = np.zeros(0, np.uint8), np.zeros(36)
_NO_ACCELERATION = Fields(accel=Fields(linear=_ZERO, angular=_ZERO), covariance=_UNKNOWN)
_ORIGIN = Fields(position=_ZERO, orientation=Fields(x=0.0, y=0.0, z=0.0, w=1.0))
_CUBE, _LINE_LIST, _TEXT, _ADD, _DELETE_ALL = 1, 5, 9, 0, 3
_marker = partial(
    Fields,
    id=0,
    action=_ADD,
    pose=_ORIGIN,
    color=Fields(r=1.0, g=1.0, b=1.0, a=1.0),
    lifetime=Fields(sec=0, nanosec=0),
    frame_locked=False,
    points=(),
    colors=(),
    texture_resource="",
    texture=Fields(
        header=Fields(stamp=Fields(sec=0, nanosec=0), frame_id=""), format="", data=_NO_BYTES
    ),
    uv_coordinates=(),
    text="",
    mesh_resource="",
    mesh_file=Fields(filename="", data=_NO_BYTES),
    mesh_use_embedded_materials=False,
)


def serialised(
    tracks: Boxes, class_names: list[str], message_type: str, stamp_ns: int, frame_id: str
) -> list[tuple[str, bytes]]:
    """Return each output topic with its CDR bytes, for `tracks` in the frame `frame_id`."""
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    header = Fields(stamp=Fields(sec=seconds, nanosec=nanoseconds), frame_id=frame_id)
    turns = quaternion_from_yaw(tracks.geometry[:, 6]).tolist()
    rows = [
        Fields(
            id=identity,
            name=class_names[kind],
            score=score,
            pose=Fields(position=_vector(*box[:3]), orientation=Fields(x=x, y=y, z=z, w=w)),
            size=_vector(*box[3:6]),
        )
        for identity, kind, score, box, (w, x, y, z) in zip(
            *(c.tolist() for c in (tracks.ids, tracks.classes, tracks.scores, tracks.geometry)),
            turns,
            strict=True,
        )
    ]
    message = (_vision if message_type == ros.VISION else _autoware)(header, rows, tracks)
    serialise = known_types(message_type).serialize_cdr
    return [
        (TRACKS_TOPIC, bytes(serialise(message, message_type))),
        (MARKERS_TOPIC, bytes(serialise(_markers(header, rows, tracks), ros.MARKERS))),
    ]


def _vector(x: float, y: float, z: float) -> Any:
    return Fields(x=x, y=y, z=z)


def _covariances(tracks: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """(N, 36) of the pose, in the header's frame, and of the twist, in each object's own."""
    pose, twist = np.zeros((2, len(tracks), 6, 6))
    if isinstance(tracks, DetailedBoxes):
        pose[:, :2, :2] = tracks.covariances[:, :2, :2]
        twist[:, :2, :2] = turned_covariances(tracks.covariances, -tracks.geometry[:, 6])[:, 2:, 2:]
    return pose.reshape(-1, 36), twist.reshape(-1, 36)


def _vision(header: Any, rows: list[Any], tracks: Boxes) -> Any:
    detections = [
        Fields(
            header=header,
            results=[
                Fields(
                    hypothesis=Fields(class_id=row.name, score=row.score),
                    pose=Fields(pose=row.pose, covariance=covariance),
                )
            ],
            bbox=Fields(center=row.pose, size=row.size),
            id=str(row.id),
        )
        for row, covariance in zip(rows, _covariances(tracks)[0], strict=True)
    ]
    return Fields(header=header, detections=detections)


def _autoware(header: Any, rows: list[Any], tracks: Boxes) -> Any:
    own = (as_complex(tracks.velocities) * np.exp(-1j * tracks.geometry[:, 6])).tolist()
    rates = tracks.yaw_rates if isinstance(tracks, DetailedBoxes) else np.zeros(len(tracks))
    labels = {name: _label(name) for name in {row.name for row in rows}}
    objects = []
    for row, velocity, rate, of_pose, of_twist in zip(
        rows, own, rates.tolist(), *_covariances(tracks), strict=True
    ):
        twist = Fields(linear=_vector(velocity.real, velocity.imag, 0), angular=_vector(0, 0, rate))
        kinematics = Fields(
            pose_with_covariance=Fields(pose=row.pose, covariance=of_pose),
            twist_with_covariance=Fields(twist=twist, covariance=of_twist),
            acceleration_with_covariance=_NO_ACCELERATION,
            orientation_availability=ros.SIGN_UNKNOWN,
            is_stationary=abs(velocity) < _STATIONARY_MPS,
        )
        uuid = np.frombuffer(row.id.to_bytes(4, "little") + ros.UUID_TAIL, np.uint8)
        objects.append(
            Fields(
                object_id=Fields(uuid=uuid),
                existence_probability=row.score,
                classification=[Fields(label=labels[row.name], probability=1.0)],
                kinematics=kinematics,
                shape=Fields(
                    type=ros.BOUNDING_BOX, footprint=Fields(points=()), dimensions=row.size
                ),
            )
        )
    return Fields(header=header, objects=objects)


def _label(name: str) -> int:
    if (ours := canonical_class(name)) in LABELS:
        return LABELS.index(ours)
    return int(name) if name.isdecimal() and int(name) < 256 else 0  # a fork's own label


def _markers(header: Any, rows: list[Any], tracks: Boxes) -> Any:
    """Each array replaces the one before, so ended tracks vanish, also when a player seeks."""
    marker = partial(_marker, header=header)
    lines: list[Any] = []
    markers = [marker(ns="", type=_CUBE, action=_DELETE_ALL, scale=_ZERO)]
    for row, (vx, vy) in zip(rows, tracks.velocities.tolist(), strict=True):
        red, green, blue = colorsys.hsv_to_rgb(row.id * 0.618034 % 1, 0.7, 1.0)
        colour, centre = Fields(r=red, g=green, b=blue, a=0.6), row.pose.position
        above = _vector(centre.x, centre.y, centre.z + row.size.z / 2 + 0.5)
        markers += (
            marker(ns="boxes", id=row.id, type=_CUBE, pose=row.pose, scale=row.size, color=colour),
            marker(
                ns="names",
                id=row.id,
                type=_TEXT,
                pose=Fields(position=above, orientation=_ORIGIN.orientation),
                scale=_vector(0, 0, 0.7),
                text=f"{row.name}#{row.id}",  # RViz draws a space far too wide
            ),
        )
        lines += centre, _vector(centre.x + vx, centre.y + vy, centre.z)
    if lines:
        thin = _vector(0.1, 0, 0)
        markers.append(marker(ns="velocities", type=_LINE_LIST, scale=thin, points=lines))
    return Fields(markers=markers)
