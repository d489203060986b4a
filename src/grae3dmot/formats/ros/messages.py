"""A frame's tracks as serialised messages: those of the detections' package, and markers."""

import colorsys
from functools import lru_cache
from struct import Struct
from types import SimpleNamespace
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.details import DetailedBoxes, turned_covariances
from grae3dmot.core.names import canonical_class
from grae3dmot.core.spatial.geometry import as_complex, quaternion_from_yaw
from grae3dmot.formats.ros import cdr
from grae3dmot.formats.ros import definitions as ros
from grae3dmot.formats.ros.definitions import LABELS, known_types

TRACKS_TOPIC, MARKERS_TOPIC = "/grae/tracks", "/grae/markers"
_STATIONARY_MPS = 0.5

# The serialiser asks only for attributes, so these stand in for every message class.
Fields = SimpleNamespace
_ZERO = Fields(x=0.0, y=0.0, z=0.0)
_NO_ACCELERATION = Fields(accel=Fields(linear=_ZERO, angular=_ZERO), covariance=np.zeros(36))

_CUBE, _LINE_LIST, _TEXT, _ADD, _DELETE_ALL = 1, 5, 9, 0, 3
_ID_TYPE_ACTION, _COLOUR = Struct("<3i"), Struct("<4f")
_WHITE, _NONE, _BLANK = _COLOUR.pack(1, 1, 1, 1), cdr.COUNT.pack(0), cdr.text("")
# A marker's pose and scale: of the one that deletes all, of the velocities and of a name.
_NOWHERE, _THIN, _LETTERS = np.array(
    [[0, 0, 0, 0, 0, 0, 1, *scale] for scale in ((0, 0, 0), (0.1, 0, 0), (0, 0, 0.7))]
)
# The fields of a marker that we never set, by where they lie.
_BEFORE_POINTS = bytes(12)  # lifetime, frame_locked
# colors, texture_resource, texture, uv_coordinates
_BEFORE_TEXT = _NONE + _BLANK + cdr.header(0, "") + _BLANK + _NONE + _NONE
_AFTER_TEXT = _BLANK + _BLANK + _NONE + bytes(4)  # mesh_resource, mesh_file and a last bool


def serialised(
    tracks: Boxes, class_names: list[str], message_type: str, stamp_ns: int, frame_id: str
) -> list[tuple[str, bytes]]:
    """Return each output topic with its CDR bytes, for `tracks` in the frame `frame_id`."""
    geometry, header = tracks.geometry, cdr.header(stamp_ns, frame_id)
    turns = quaternion_from_yaw(geometry[:, 6])
    # As ROS orders them: the position, the quaternion's x, y, z and w, and the size.
    boxes = np.concatenate([geometry[:, :3], turns[:, 1:], turns[:, :1], geometry[:, 3:6]], 1)
    names = [class_names[kind] for kind in tracks.classes.tolist()]
    if message_type == ros.VISION:
        data = _vision(header, tracks, boxes, names)
    else:
        seconds, nanoseconds = divmod(stamp_ns, 10**9)
        message = Fields(
            header=Fields(stamp=Fields(sec=seconds, nanosec=nanoseconds), frame_id=frame_id),
            objects=_autoware(tracks, boxes, names),
        )
        data = bytes(known_types(message_type).serialize_cdr(message, message_type))
    return [(TRACKS_TOPIC, data), (MARKERS_TOPIC, _markers(header, tracks, boxes, names))]


def _covariances(tracks: Boxes, of_twist: bool = False) -> np.ndarray:
    """(N, 36) of the pose, in the header's frame, or of the twist, in each object's own."""
    matrices = np.zeros((len(tracks), 6, 6))
    if isinstance(tracks, DetailedBoxes):
        own = tracks.covariances
        if of_twist:
            own = turned_covariances(own, -tracks.geometry[:, 6])[:, 2:, 2:]
        matrices[:, :2, :2] = own[:, :2, :2]
    return matrices.reshape(-1, 36)


def _vision(header: bytes, tracks: Boxes, boxes: np.ndarray, names: list[str]) -> bytes:
    """A detection is its header, one result (class, score, pose, covariance), its box and id."""
    doubles = np.concatenate([tracks.scores[:, None], boxes[:, :7], _covariances(tracks), boxes], 1)
    opening, rows = header + cdr.COUNT.pack(1), zip(names, cdr.rows_of(doubles), strict=True)
    ids = [cdr.text(str(one), k == len(names)) for k, one in enumerate(tracks.ids.tolist(), 1)]
    items = [(opening + cdr.text(name), row + ids[k]) for k, (name, row) in enumerate(rows)]
    return cdr.message(header + cdr.COUNT.pack(len(items)), items)


def _autoware(tracks: Boxes, boxes: np.ndarray, names: list[str]) -> list[Any]:
    own = (as_complex(tracks.velocities) * np.exp(-1j * tracks.geometry[:, 6])).tolist()
    rates = tracks.yaw_rates if isinstance(tracks, DetailedBoxes) else np.zeros(len(tracks))
    labels, objects = {name: _label(name) for name in set(names)}, []
    for identity, score, box, rate, name, velocity, of_pose, of_twist in zip(
        *(column.tolist() for column in (tracks.ids, tracks.scores, boxes, rates)),
        *(names, own, _covariances(tracks), _covariances(tracks, of_twist=True)),
        strict=True,
    ):
        x, y, z, w = box[3:7]
        pose = Fields(position=_vector(*box[:3]), orientation=Fields(x=x, y=y, z=z, w=w))
        twist = Fields(linear=_vector(velocity.real, velocity.imag, 0), angular=_vector(0, 0, rate))
        kinematics = Fields(
            pose_with_covariance=Fields(pose=pose, covariance=of_pose),
            twist_with_covariance=Fields(twist=twist, covariance=of_twist),
            acceleration_with_covariance=_NO_ACCELERATION,
            orientation_availability=ros.SIGN_UNKNOWN,
            is_stationary=abs(velocity) < _STATIONARY_MPS,
        )
        uuid = np.frombuffer(identity.to_bytes(4, "little") + ros.UUID_TAIL, np.uint8)
        objects.append(
            Fields(
                object_id=Fields(uuid=uuid),
                existence_probability=score,
                classification=[Fields(label=labels[name], probability=1.0)],
                kinematics=kinematics,
                shape=Fields(
                    type=ros.BOUNDING_BOX, footprint=Fields(points=()), dimensions=_vector(*box[7:])
                ),
            )
        )
    return objects


def _vector(x: float, y: float, z: float) -> Any:
    return Fields(x=x, y=y, z=z)


def _label(name: str) -> int:
    if (ours := canonical_class(name)) in LABELS:
        return LABELS.index(ours)
    return int(name) if name.isdecimal() and int(name) < 256 else 0  # a fork's own label


def _markers(header: bytes, tracks: Boxes, boxes: np.ndarray, names: list[str]) -> bytes:
    """Each array replaces the one before, so ended tracks vanish, also when a player seeks."""
    count, centres = len(boxes), boxes[:, :3]
    places = np.empty((count + 1, 2, 10))  # of two markers for each track, and of two for all
    places[:count, 0], places[:count, 1], places[count] = boxes, _LETTERS, (_NOWHERE, _THIN)
    places[:count, 1, :2], places[:count, 1, 2] = boxes[:, :2], boxes[:, 2] + boxes[:, 9] / 2 + 0.5
    *doubles, nowhere, thin = cdr.rows_of(places.reshape(-1, 10))
    markers = [_marker("", 0, _CUBE, _DELETE_ALL)]
    for own in map(_markers_of_track, tracks.ids.tolist(), names):
        markers += own
    if count:
        lines = np.concatenate([centres, centres[:, :2] + tracks.velocities, centres[:, 2:]], 1)
        points = cdr.COUNT.pack(2 * count) + b"".join(cdr.rows_of(lines))  # with no padding
        markers.append(_marker("velocities", 0, _LINE_LIST, points=points))
    items = [
        (header + before, place + after)
        for (before, after), place in zip(markers, [nowhere, *doubles, thin], strict=False)
    ]
    return cdr.message(cdr.COUNT.pack(len(items)), items)[:-3]  # nothing follows the last bool


@lru_cache(4096)
def _markers_of_track(identity: int, name: str) -> tuple[tuple[bytes, bytes], ...]:
    colour = _COLOUR.pack(*colorsys.hsv_to_rgb(identity * 0.618034 % 1, 0.7, 1.0), 0.6)
    return (
        _marker("boxes", identity, _CUBE, colour=colour),
        _marker("names", identity, _TEXT, text=f"{name}#{identity}"),  # RViz draws a space too wide
    )


def _marker(
    namespace: str,
    identity: int,
    kind: int,
    action: int = _ADD,
    colour: bytes = _WHITE,
    points: bytes = _NONE,
    text: str = "",
) -> tuple[bytes, bytes]:
    """A marker's bytes from its header to its pose, and from its scale to its end."""
    return (
        cdr.text(namespace) + _ID_TYPE_ACTION.pack(identity, kind, action),
        colour + _BEFORE_POINTS + points + _BEFORE_TEXT + cdr.text(text) + _AFTER_TEXT,
    )
