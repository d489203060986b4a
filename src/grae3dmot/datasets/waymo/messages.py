"""The fields of Waymo's protocol buffers that we use. Others are skipped when reading."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from grae3dmot.core.errors import GraeError

# Each field is "number type name"; a star marks a repeated one. Enums are plain integers.
_SCHEMA = {
    "Box": "1 double center_x, 2 double center_y, 3 double center_z, 5 double length, "
    "4 double width, 6 double height, 7 double heading",
    "Metadata": "1 double speed_x, 2 double speed_y",
    "Label": "1 Box box, 2 Metadata metadata, 3 int32 type, 4 string id, "
    "5 int32 detection_difficulty_level, 6 int32 tracking_difficulty_level, "
    "7 int32 num_lidar_points_in_box",
    "Object": "1 Label object, 2 float score, 3 bool overlap_with_nlz, 4 string context_name, "
    "5 int64 frame_timestamp_micros",
    "Objects": "1 Object* objects, 50000 string written_by",  # Waymo's tools skip our own field
    "Context": "1 string name",
    "Transform": "1 double* transform",
    "Frame": "1 Context context, 2 int64 timestamp_micros, 3 Transform pose, 6 Label* laser_labels",
    "Submission": "1 int32 task, 2 string unique_method_name, 3 string* authors, "
    "4 string affiliation, 5 string description, 6 string method_link, "
    "9 int32 number_past_frames_exclude_current, 10 int32 number_future_frames_exclude_current, "
    "11 Objects inference_results, 12 int32 sensor_type, 13 string account_name, "
    "14 int32* object_types",
}


def _build() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="waymo.proto", package="w", syntax="proto2")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, kind, field_name in map(str.split, fields.split(",")):
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            if (kind := kind.rstrip("*")) in _SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".w.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            if field_name == "score":
                field.default_value = "1"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        n: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"w.{n}")) for n in _SCHEMA
    }


MESSAGES = _build()


def parse(name: str, data: bytes, place: str) -> Any:
    try:
        return MESSAGES[name].FromString(data)
    except DecodeError:
        raise GraeError(f"{place}: truncated, or not a Waymo {name} message") from None
