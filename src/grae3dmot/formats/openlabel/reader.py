"""The cuboids of an OpenLABEL file, frame by frame."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
from scipy.spatial.transform import Rotation

from grae3dmot.core.boxes import check_count
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import read_json
from grae3dmot.core.scene import Role
from grae3dmot.core.spatial.geometry import rotation_from_quaternion, yaw_of
from grae3dmot.formats.labelling.edits import Box
from grae3dmot.formats.labelling.frames import Frame
from grae3dmot.formats.labelling.tables import table_of_frames
from grae3dmot.formats.openlabel.document import (
    OTHER_SHAPES,
    Document,
    FrameProperties,
    OpenLabel,
)
from grae3dmot.formats.openlabel.systems import MissingTransform, Systems
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.reader import Table
from grae3dmot.formats.unused import say_tilted, say_unused

log = logging.getLogger(__name__)
_MAX_LASTING_BOXES = 5_000_000  # which a small file could otherwise ask for
_MOST_REPEATS = 0.1  # a share of the frames
_ROUNDING = 0.001  # metres or radians; a tool may store three digits, or single precision
Placed = list[tuple[str, Box]]  # each box after its coordinate system, with the file's own numbers


def as_table(path: Path, source: Source, role: Role) -> Table:
    """Read the file's cuboids, and bring them into the ego's frame or else the world's."""
    document = read_json(path, Document).openlabel
    if not (version := document.metadata.schema_version).startswith("1"):
        raise GraeError(f"{path}: is OpenLABEL {version}, and only version 1 is read")
    if odd := [key for key in document.frames if not (key.isdecimal() and len(key) < 16)]:
        raise GraeError(f"{path}: the frame {odd[0]!r} is not a number")
    if not document.frames:
        raise GraeError(f"{path}: has no frames")
    cuboids = _cuboids(path, document)
    used = {system for placed in cuboids.values() for system, _ in placed}
    systems = Systems(str(path), document, used, source.settings)
    frames, uprightness = [], [np.zeros(0)]
    for key in sorted(cuboids, key=int):
        properties = document.frames[key].frame_properties or FrameProperties()
        frame = _frame(int(key), properties, document)
        frame.in_world, frame.boxes = systems.is_world_known, [box for _, box in cuboids[key]]
        try:
            uprightness += _place(frame, cuboids[key], systems, properties, f"{path}: frame {key}")
        except MissingTransform:
            if frame.boxes:
                raise
        else:
            frames.append(frame)
    say_tilted(path, np.concatenate(uprightness))
    if not source.settings.frame_rate:
        frames = _without_repeats(path, _with_boxes_times(frames))
    _drop_shared_names(frames)
    are_ours = document.metadata.time_unit == "s" and all(f.timestamp for f in frames)
    return table_of_frames(path, frames, source, role, _ROUNDING, are_ours)


def _cuboids(path: Path, document: OpenLabel) -> dict[str, Placed]:
    """Each frame's boxes. A cuboid in an object's declaration holds for all of its frames."""
    objects = document.objects
    lasting = {
        key: one for key, one in objects.items() if one.object_data and one.object_data.cuboid
    }
    if len(lasting) * len(document.frames) > _MAX_LASTING_BOXES:
        raise GraeError(
            f"{path}: {len(lasting)} cuboids outside its {len(document.frames)} frames may make "
            f"more boxes than the limit of {_MAX_LASTING_BOXES:,}; split the file"
        )
    found: dict[str, Placed] = {}
    unused: set[str] = set()
    for number, frame in document.frames.items():
        found[number] = []
        present = {
            key: None
            for key, one in lasting.items()
            if not one.frame_intervals
            or any(run.frame_start <= int(number) <= run.frame_end for run in one.frame_intervals)
        }
        for key, own in (present | frame.objects).items():
            if (declared := objects.get(key)) is None:
                raise GraeError(
                    f"{path}: frame {number}: object {key} is not declared in 'objects'"
                )
            layers = [data for data in (declared.object_data, own and own.object_data) if data]
            unused.update(
                shape for data in layers for shape in OTHER_SHAPES if getattr(data, shape)
            )
            shapes = [[one for one in data.cuboid if one.val] for data in layers]
            if not (cuboids := next(filter(None, reversed(shapes)), None)):
                continue
            if len(cuboids) > 1:
                unused.add("an object's further cuboids in a frame")
            attributes: dict[str, Any] = {}
            for layer in filter(None, (*layers, cuboids[0].attributes)):
                attributes |= layer.by_name()
            box = Box(key, declared.type, cuboids[0].val or [], attributes, declared.name)
            stream = str(attributes.pop("stream", ""))  # where Kognic names the system
            system = cuboids[0].coordinate_system or declared.coordinate_system or stream
            found[number].append((system, box))
        check_count(len(found[number]), f"{path}: frame {number}")
    say_unused(path, sorted(unused))
    if unused and not any(found.values()):
        raise GraeError(f"{path}: has no cuboids, only {', '.join(sorted(unused))}")
    return found


def _frame(number: int, properties: FrameProperties, document: OpenLabel) -> Frame:
    """The frame's name is that of its lidar's file, and a stream's time stands in for its own."""
    lidars = [
        stream
        for name, stream in properties.streams.items()
        if (stream.type or document.streams.get(name, stream).type) == "lidar"
    ]
    streams = (stream.stream_properties for stream in (*lidars, *properties.streams.values()))
    times = [properties.timestamp, *(own.sync.timestamp for own in streams if own and own.sync)]
    time = next((str(time) for time in times if time is not None), "")
    return Frame(number, lidars[0].uri if lidars else "", str(properties.sequence), time)


def _place(
    frame: Frame, placed: Placed, systems: Systems, properties: FrameProperties, place: str
) -> list[np.ndarray]:
    """Set the frame's pose and move its boxes. Returns the cosines of their tilts."""
    transforms, uprightness = list(properties.transforms.values()), []
    if systems.ego:
        frame.pose = systems.world_from(systems.ego, transforms, place)
    pose = np.eye(4) if frame.pose is None else frame.pose
    for system in dict.fromkeys(system for system, _ in placed):
        boxes = [box for own, box in placed if own == system]
        world_from = systems.world_from(system, transforms, place)
        ego_from = np.linalg.inv(pose) @ world_from
        turn = ego_from[:3, :3]
        if not systems.rides_on_ego(system):  # then it is upright in the world, not in the ego
            turn = Rotation.from_euler("z", -yaw_of(pose)).as_matrix() @ world_from[:3, :3]
        centres = np.array([box.geometry[:3] for box in boxes]) @ ego_from[:3, :3].T
        rotations = turn @ _rotations(boxes)
        numbers = np.column_stack([centres + ego_from[:3, 3], yaw_of(rotations)])
        for box, (*centre, yaw) in zip(boxes, numbers.tolist(), strict=True):
            box.geometry = [*centre, *box.geometry[-3:], yaw]
            if _is_vector(velocity := box.attributes.get("velocity")):
                box.attributes["velocity"] = (turn[:, : len(velocity)] @ velocity).tolist()
        uprightness.append(rotations[:, 2, 2])
    return uprightness


def _is_vector(value: Any) -> TypeGuard[list[float]]:
    is_list = isinstance(value, list) and len(value) in (2, 3)
    return is_list and all(isinstance(part, int | float) for part in value)


def _rotations(boxes: list[Box]) -> np.ndarray:
    """(N, 3, 3). Euler angles turn about the fixed x, y and z axes, in this order."""
    has_angles = np.array([len(box.geometry) == 9 for box in boxes])
    xyzw = np.array([box.geometry[3:7] for box in boxes])
    if has_angles.any():
        xyzw[has_angles] = Rotation.from_euler("xyz", xyzw[has_angles, :3]).as_quat()
    return rotation_from_quaternion(np.roll(xyzw, 1, axis=1))


def _with_boxes_times(frames: list[Frame]) -> list[Frame]:
    """In ASAM's own example the frames repeat their times, and the cuboids have the true ones."""
    own = [[box.attributes.pop("timestamp", "") for box in frame.boxes] for frame in frames]
    is_faulty = len({(frame.sequence, frame.timestamp) for frame in frames}) < len(frames)
    if is_faulty and all(times and times[0] != "" for times in own):
        for frame, times in zip(frames, own, strict=True):
            frame.timestamp = str(times[0])
    return frames


def _without_repeats(path: Path, frames: list[Frame]) -> list[Frame]:
    """That example also has a sweep twice. Many such frames are a faulty clock, and are refused."""
    firsts = {(f.sequence, f.timestamp or f.number): f for f in reversed(frames)}
    repeats = {frame.number for frame in frames} - {frame.number for frame in firsts.values()}
    if not 0 < len(repeats) <= _MOST_REPEATS * len(frames):
        return frames
    log.warning(
        "%s: left out, since an earlier frame has the same time: frame %s. "
        "--frame-rate keeps all frames",
        *(path, listing(sorted(repeats))),
    )
    return [frame for frame in frames if frame.number not in repeats]


def _drop_shared_names(frames: list[Frame]) -> None:
    """An object's name is its id only if it tells the object from all others of its sequence."""
    objects = {(frame.sequence, box.name, box.track) for frame in frames for box in frame.boxes}
    counts = Counter((sequence, name) for sequence, name, _ in objects)
    for frame in frames:
        for box in frame.boxes:
            box.name = box.name if counts[frame.sequence, box.name] == 1 else ""
