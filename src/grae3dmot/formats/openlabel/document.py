"""The parts of an OpenLABEL 1.0 document that bear on cuboids. Other fields are not decoded."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

from grae3dmot.core.names import fold

Three = tuple[float, float, float]


class Named(Struct):
    """An attribute of any type."""

    name: str = ""
    val: Any = None


class Attributes(Struct):
    """Attributes, by their type."""

    num: list[Named] = []
    boolean: list[Named] = []
    text: list[Named] = []
    vec: list[Named] = []

    def by_name(self) -> dict[str, Any]:
        """Return the values of all types, by their names in lower case."""
        named = (*self.num, *self.boolean, *self.text, *self.vec)
        return {fold(one.name): one.val for one in named}


class Cuboid(Struct):
    """A centre, three Euler angles or a quaternion x, y, z, w, and a size."""

    val: Annotated[list[float], Meta(min_length=9, max_length=10)] | None = None
    coordinate_system: str = ""
    attributes: Attributes | None = None


class ObjectData(Attributes):
    """An object's shapes and attributes, for one frame or for all."""

    cuboid: list[Cuboid] = []
    bbox: Raw = Raw()
    rbbox: Raw = Raw()
    poly2d: Raw = Raw()
    poly3d: Raw = Raw()
    point2d: Raw = Raw()
    point3d: Raw = Raw()
    mesh: Raw = Raw()


OTHER_SHAPES = "bbox", "rbbox", "poly2d", "poly3d", "point2d", "point3d", "mesh"


class Interval(Struct):
    """A run of frames, with both its ends."""

    frame_start: int = 0
    frame_end: int = 2**62


class Object(Struct):
    """An object as it is declared. Within a frame it has only its data."""

    name: str = ""
    type: str = ""
    coordinate_system: str = ""
    frame_intervals: list[Interval] = []
    object_data: ObjectData | None = None


class TransformData(Struct):
    """A matrix, or a translation with a quaternion or Euler angles."""

    matrix4x4: Annotated[list[float], Meta(min_length=16, max_length=16)] | None = None
    quaternion: tuple[float, float, float, float] | None = None
    euler_angles: Three | None = None
    sequence: str = "ZYX"
    translation: Three = (0.0, 0.0, 0.0)


class Transform(Struct):
    """What takes points from one coordinate system into another, in one frame."""

    src: str
    dst: str
    transform_src_to_dst: TransformData


class CoordinateSystem(Struct):
    """A node in the tree of coordinate systems."""

    type: str = ""
    parent: str | None = None
    pose_wrt_parent: TransformData | None = None


class Sync(Struct):
    """When a stream recorded its part of a frame."""

    timestamp: str | int | float | None = None


class StreamProperties(Struct):
    """Of a stream in one frame."""

    sync: Sync | None = None


class Stream(Struct):
    """A sensor, or its file for one frame."""

    type: str = ""
    uri: str = ""
    stream_properties: StreamProperties | None = None


class FrameProperties(Struct):
    """What holds for a whole frame. `sequence` is our own addition, which the schema allows."""

    timestamp: str | int | float | None = None
    sequence: str | int = ""
    streams: dict[str, Stream] = {}
    transforms: dict[str, Transform] = {}


class FrameData(Struct):
    """A frame and its objects, by their keys."""

    frame_properties: FrameProperties | None = None
    objects: dict[str, Object] = {}


class Metadata(Struct, frozen=True):
    """About the file. `time_unit` is our own addition, since the standard leaves it open."""

    schema_version: str = "1.0.0"
    time_unit: str = ""


class OpenLabel(Struct):
    """The document's one top-level entry."""

    metadata: Metadata = Metadata()
    coordinate_systems: dict[str, CoordinateSystem] = {}
    streams: dict[str, Stream] = {}
    objects: dict[str, Object] = {}
    frames: dict[str, FrameData] = {}


class Document(Struct):
    """A whole file."""

    openlabel: OpenLabel
