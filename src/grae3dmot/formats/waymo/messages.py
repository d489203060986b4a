"""The fields of Waymo's protocol buffers that we use. Others are skipped when reading."""

from typing import Any

from google.protobuf.message import DecodeError

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.protobuf import message_classes

_SCHEMA = {  # fields from 50000 on are our own, which Waymo's tools skip
    "Box": "1 double center_x, 2 double center_y, 3 double center_z, 5 double length, "
    "4 double width, 6 double height, 7 double heading",
    "Metadata": "1 double speed_x, 2 double speed_y",
    "Label": "1 Box box, 2 Metadata metadata, 3 int32 type, 4 string id, "
    "5 int32 detection_difficulty_level, 6 int32 tracking_difficulty_level, "
    "7 int32 num_lidar_points_in_box",
    "Object": "1 Label object, 2 float score=1, 3 bool overlap_with_nlz, 4 string context_name, "
    "5 int64 frame_timestamp_micros, 50000 bool predicted, 50001 bool locked",
    "Objects": "1 Object* objects, 50000 string written_by",
    "Context": "1 string name",
    "Transform": "1 double* transform",
    "Frame": "1 Context context, 2 int64 timestamp_micros, 3 Transform pose, 6 Label* laser_labels",
    "Submission": "1 int32 task, 2 string unique_method_name, 3 string* authors, "
    "4 string affiliation, 5 string description, 6 string method_link, "
    "9 int32 number_past_frames_exclude_current, 10 int32 number_future_frames_exclude_current, "
    "11 Objects inference_results, 12 int32 sensor_type, 13 string account_name, "
    "14 int32* object_types",
}


MESSAGES = message_classes(_SCHEMA)


def parse(name: str, data: bytes, place: str) -> Any:
    """Decode the message of this name, or refuse the bytes under the name `place`."""
    try:
        return MESSAGES[name].FromString(data)
    except DecodeError:
        raise GraeError(f"{place}: truncated, or not a Waymo {name} message") from None
