"""Boxes as an OpenLABEL 1.0 document, with a cuboid for each in the ego's frame."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from grae3dmot.core.io.files import write_bytes
from grae3dmot.formats.interface import Results
from grae3dmot.formats.labelling.edits import Box
from grae3dmot.formats.labelling.frames import Frame, frames_to_write
from grae3dmot.formats.source import Provenance

WORLD, EGO, LIDAR, SHAPE = "world", "ego", "lidar", "box"
_TYPES = {float: "num", bool: "boolean", str: "text", list: "vec"}


def write_tracks(path: Path, results: Results, provenance: Provenance) -> None:
    """Write all scenes into one file, whose frames are numbered through and name their sequence."""
    frames = frames_to_write(results, "OpenLABEL")
    boxes: dict[str, Box] = {}
    numbers: dict[str, list[int]] = defaultdict(list)
    for frame in frames:
        for box in frame.boxes:
            boxes[box.track] = box
            numbers[box.track].append(frame.number)
    systems: dict[str, Any] = {WORLD: {"type": "scene_cs", "parent": "", "children": []}}
    if any(frame.pose is not None for frame in frames):
        systems[WORLD]["children"].append(EGO)
        systems[EGO] = {"type": "local_cs", "parent": WORLD, "children": []}
    metadata = {"schema_version": "1.0.0", "time_unit": "s"}
    if provenance.model:
        metadata["annotator"] = f"grae3dmot, model-labelled by {provenance.model}"
    document = {
        "metadata": metadata,
        "coordinate_systems": systems,
        **({"streams": {LIDAR: {"type": "lidar"}}} if any(f.name for f in frames) else {}),
        "frame_intervals": _intervals([frame.number for frame in frames]),
        "objects": {key: _object(box, numbers[key]) for key, box in boxes.items()},
        "frames": {str(f.number): msgspec.Raw(msgspec.json.encode(_frame(f))) for f in frames},
    }
    write_bytes(path, msgspec.json.encode({"openlabel": document}) + b"\n")
    provenance.save_beside(path)


def _intervals(numbers: list[int]) -> list[dict[str, int]]:
    known = set(numbers)
    starts = sorted(number for number in known if number - 1 not in known)
    ends = sorted(number for number in known if number + 1 not in known)
    return [{"frame_start": a, "frame_end": b} for a, b in zip(starts, ends, strict=True)]


def _object(box: Box, numbers: list[int]) -> dict[str, Any]:
    intervals = _intervals(numbers)
    return {
        "name": box.name,
        "type": box.label,
        "frame_intervals": intervals,
        "object_data_pointers": {SHAPE: {"type": "cuboid", "frame_intervals": intervals}},
    }


def _frame(frame: Frame) -> dict[str, Any]:
    properties: dict[str, Any] = {"timestamp": frame.timestamp}
    if frame.sequence:
        properties["sequence"] = frame.sequence
    if frame.name:
        properties["streams"] = {LIDAR: {"uri": frame.name}}
    if frame.pose is not None:
        matrix = {"matrix4x4": frame.pose.ravel().tolist()}
        transform = {"src": EGO, "dst": WORLD, "transform_src_to_dst": matrix}
        properties["transforms"] = {f"{EGO}_to_{WORLD}": transform}
    system = WORLD if frame.pose is None else EGO
    objects = {
        box.track: {"object_data": {"cuboid": [_cuboid(box, system)]}} for box in frame.boxes
    }
    return {"frame_properties": properties, "objects": objects}


def _cuboid(box: Box, system: str) -> dict[str, Any]:
    x, y, z, *size, yaw = box.geometry
    attributes = defaultdict(list)
    for name, value in box.attributes.items():
        attributes[_TYPES[type(value)]].append({"name": name, "val": value})
    return {
        "name": SHAPE,
        "coordinate_system": system,
        "val": [x, y, z, 0, 0, round(math.sin(yaw / 2), 9), round(math.cos(yaw / 2), 9), *size],
        "attributes": attributes,
    }
