"""The messages that we read and write, for bags that don't define them, as Humble's don't."""

from functools import cache
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from grae3dmot.core.errors import GraeError

VISION = "vision_msgs/msg/Detection3DArray"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
MARKERS = "visualization_msgs/msg/MarkerArray"

# Autoware's classes, by their number.
LABELS = (
    *("unknown", "car", "truck", "bus", "trailer", "motorcycle", "bicycle", "pedestrian"),
    *("animal", "hazard", "over_drivable", "under_drivable"),
)
BOUNDING_BOX, CYLINDER, POLYGON = range(3)
SIGN_UNKNOWN = 1  # an `orientation_availability`
UUID_TAIL = b"grae3dmot   "  # of our UUIDs, which start with the track's number

_POSE = "geometry_msgs/PoseWithCovariance pose_with_covariance"
_TWIST = "geometry_msgs/TwistWithCovariance twist_with_covariance"
_ACCELERATION = "geometry_msgs/AccelWithCovariance acceleration_with_covariance"
_AVAILABILITY = "uint8 orientation_availability"
_OBJECT = "float32 existence_probability, ObjectClassification[] classification"
_AUTOWARE = {
    "ObjectClassification": "uint8 label, float32 probability",
    "Shape": "uint8 type, geometry_msgs/Polygon footprint, geometry_msgs/Vector3 dimensions",
    "DetectedObjectKinematics": f"{_POSE}, bool has_position_covariance, {_AVAILABILITY}, "
    f"{_TWIST}, bool has_twist, bool has_twist_covariance",
    "DetectedObject": f"{_OBJECT}, DetectedObjectKinematics kinematics, Shape shape",
    "DetectedObjects": "std_msgs/Header header, DetectedObject[] objects",
    "TrackedObjectKinematics": f"{_POSE}, {_TWIST}, {_ACCELERATION}, {_AVAILABILITY}, "
    "bool is_stationary",
    "TrackedObject": f"unique_identifier_msgs/UUID object_id, {_OBJECT}, "
    "TrackedObjectKinematics kinematics, Shape shape",
    "TrackedObjects": "std_msgs/Header header, TrackedObject[] objects",
}
_PACKAGES = {
    "vision_msgs": {
        "ObjectHypothesis": "string class_id, float64 score",
        "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis, "
        "geometry_msgs/PoseWithCovariance pose",
        "BoundingBox3D": "geometry_msgs/Pose center, geometry_msgs/Vector3 size",
        "Detection3D": "std_msgs/Header header, ObjectHypothesisWithPose[] results, "
        "BoundingBox3D bbox, string id",
        "Detection3DArray": "std_msgs/Header header, Detection3D[] detections",
    },
    "autoware_perception_msgs": _AUTOWARE,
    # Its forerunner differs in the place of one field.
    "autoware_auto_perception_msgs": _AUTOWARE
    | {
        "TrackedObjectKinematics": f"{_POSE}, {_AVAILABILITY}, {_TWIST}, {_ACCELERATION}, "
        "bool is_stationary"
    },
}

# The message type of the tracks, for each one of detections.
TRACKED_TYPE = {VISION: VISION} | {
    f"{package}/msg/DetectedObjects": f"{package}/msg/TrackedObjects"
    for package, messages in _PACKAGES.items()
    if "DetectedObjects" in messages
}


class BadMessage(GraeError):
    """One message cannot be used, though those around it may be fine."""


@cache
def known_types(message_type: str) -> Typestore:
    """Return ROS's own types, which have not changed since Humble, and this type's package."""
    store, package = get_typestore(Stores.ROS2_HUMBLE), message_type.partition("/")[0]
    types: dict[str, Any] = {}
    for name, fields in _PACKAGES.get(package, {}).items():
        types |= get_types_from_msg(fields.replace(", ", "\n"), f"{package}/msg/{name}")
    store.register(types)
    return store


def decode(data: bytes, message_type: str, definition: str = "") -> Any:
    """Deserialise CDR bytes by a bag's own .msg `definition`, or else as the type is in Humble."""
    try:
        return _types(message_type, definition).deserialize_cdr(data, message_type)
    except Exception:  # wrong bytes surface as the errors of rosbags, struct, numpy or a codec
        layout = "as the bag defines it" if definition.strip() else "of Humble or later"
        raise BadMessage(f"it is cut short, or is not a valid {message_type} {layout}") from None


@cache
def is_humble_vision(message_type: str, definition: str) -> bool:
    """Tell whether these are Detection3DArrays with just the fields that they have in Humble."""
    if message_type != VISION:
        return False
    try:
        own = _types(VISION, definition).hash_rihs01(VISION)
    except Exception:  # `decode` reports a faulty definition
        return False
    return own == known_types(VISION).hash_rihs01(VISION)


@cache
def _types(message_type: str, definition: str) -> Typestore:
    if not definition.strip():
        return known_types(message_type)
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(definition, message_type))
    return store
