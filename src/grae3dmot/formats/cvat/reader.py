"""The cuboids of a data set in CVAT's Sly Point Cloud Format 1.0, frame by frame."""

import codecs
import logging
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from grae3dmot.core.boxes import check_count
from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import decode_json
from grae3dmot.core.names import fold
from grae3dmot.core.scene import Role
from grae3dmot.formats.cvat import KEYS, LABELS
from grae3dmot.formats.cvat.archive import read_files
from grae3dmot.formats.cvat.writer import UNNAMED
from grae3dmot.formats.labelling.edits import STAMP, Box
from grae3dmot.formats.labelling.frames import Frame
from grae3dmot.formats.labelling.tables import table_of_frames
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.reader import Table
from grae3dmot.formats.unused import say_tilted

log = logging.getLogger(__name__)
_ROUNDING = 0.0051  # metres or radians: CVAT's import and export keep two digits


class _Vector(Struct):
    x: float
    y: float
    z: float


class _Geometry(Struct):
    position: _Vector
    rotation: _Vector
    dimensions: _Vector


class _Figure(Struct, rename="camel"):
    object_key: str
    geometry: _Geometry


class _Tag(Struct):
    name: str
    value: Any = None


class _Object(Struct, rename="camel"):
    key: str
    class_title: str
    tags: list[_Tag] = []


class _Annotation(Struct):
    key: str
    objects: list[_Object] = []
    figures: list[_Figure] = []
    tags: list[_Tag] = []


class _Keys(Struct):
    objects: dict[str, int] = {}
    videos: dict[str, int] = {}


def as_table(path: Path, source: Source, role: Role) -> Table:
    """Read the one data set in a zip file or a folder."""
    maps, annotations = [], {}
    for name, data in read_files(path):
        data, place = data.removeprefix(codecs.BOM_UTF8), f"{path}: {name}"
        if "/ann/" in name:
            annotations[name] = decode_json(data, _Annotation, place)
        else:
            maps.append(decode_json(data, _Keys, place))
    if len(maps) != 1 or not annotations:
        raise GraeError(
            f"{path}: must hold one {KEYS} and a folder of annotations. "
            "In CVAT, export one task or job as Sly Point Cloud Format 1.0"
        )
    frames = [_frame(name, own, maps[0], f"{path}: {name}") for name, own in annotations.items()]
    frames.sort(key=lambda frame: frame.number)
    tilts = [f.geometry.rotation for own in annotations.values() for f in own.figures]
    say_tilted(path, np.cos([turn.x for turn in tilts]) * np.cos([turn.y for turn in tilts]))
    boxes = [box for frame in frames for box in frame.boxes]
    keyframes = sum(bool(box.says("keyframe")) for box in boxes)
    if keyframes > len(boxes) / 2 and not any(STAMP in box.attributes for box in boxes):
        log.warning(
            "%s: %d of its %d boxes are keyframes, and count as a person's. If grae wrote them, "
            "the task's labels lacked the attributes in %s",
            *(path, keyframes, len(boxes), LABELS),
        )
    are_ours = all(frame.timestamp for frame in frames)
    return table_of_frames(path, frames, source, role, _ROUNDING, are_ours)


def _frame(name: str, annotation: _Annotation, keys: _Keys, place: str) -> Frame:
    check_count(len(annotation.figures), place)
    objects, tags = {one.key: one for one in annotation.objects}, _values(annotation.tags)
    cloud = name.partition("/ann/")[2].removesuffix(".json").removesuffix(".pcd")
    cloud = str(tags.get("point_cloud", "" if cloud.startswith(UNNAMED) else cloud))
    try:
        frame = Frame(keys.videos[annotation.key], cloud, str(tags.get("sequence", "")))
        for index, figure in enumerate(annotation.figures):
            owner, geometry = objects[figure.object_key], _geometry(figure.geometry)
            box = Box(
                str(keys.objects[owner.key]), owner.class_title, geometry, _values(owner.tags)
            )
            # CVAT numbers the shapes that are in no track within their frame, so their ids repeat.
            if "occluded" in box.attributes and "keyframe" not in box.attributes:
                box.track = f"shape {frame.number}.{index}"
                box.attributes["keyframe"] = True
            if not box.says("occluded"):
                box.attributes.pop("occluded", None)
            frame.boxes.append(box)
    except KeyError as error:
        raise GraeError(
            f"{place}: the key {error} is missing from {KEYS} or from 'objects'"
        ) from None
    frame.timestamp = str(tags.get("timestamp", ""))
    frame.in_world = bool(frame.timestamp)  # only we write it, and the pose too if there is one
    if "pose" in tags:
        frame.pose = _pose(str(tags["pose"]), place)
    return frame


def _values(tags: list[_Tag]) -> dict[str, Any]:
    return {fold(tag.name): tag.value for tag in tags if tag.value not in (None, "")}


def _geometry(geometry: _Geometry) -> list[float]:
    """CVAT turns a box about its own x, y and z axes, in this order."""
    place, turn, size = geometry.position, geometry.rotation, geometry.dimensions
    yaw = turn.z
    if turn.x or turn.y:
        (cx, cy, cz), (sx, sy, sz) = (f([turn.x, turn.y, turn.z]) for f in (np.cos, np.sin))
        yaw = float(np.arctan2(cx * sz + sx * sy * cz, cy * cz))
    return [place.x, place.y, place.z, size.x, size.y, size.z, yaw]


def _pose(text: str, place: str) -> np.ndarray:
    try:
        pose = np.array([*text.split(), 0, 0, 0, 1], float).reshape(4, 4)
        if np.isfinite(pose).all() and abs(np.linalg.det(pose) - 1) < 0.01:
            return pose
    except ValueError:
        pass
    raise GraeError(
        f"{place}: the tag 'pose' is not the 12 numbers of a rotation and a translation"
    )
