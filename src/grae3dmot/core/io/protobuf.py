"""Protocol buffer messages from a short schema, in place of generated code."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def message_classes(schema: dict[str, str]) -> dict[str, Any]:
    """Each field is "number type name", or "number type name=default".

    A star after the type marks a repeated field. Enums are plain integers.
    """
    file = descriptor_pb2.FileDescriptorProto(name="own.proto", package="own", syntax="proto2")
    for name, fields in schema.items():
        message = file.message_type.add(name=name)
        for number, kind, declared in map(str.split, fields.split(",")):
            field_name, _, default = declared.partition("=")
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            if (kind := kind.rstrip("*")) in schema:
                field.type, field.type_name = field.TYPE_MESSAGE, f".own.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            if default:
                field.default_value = default
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"own.{name}"))
        for name in schema
    }
