"""Boxes in CVAT's Sly Point Cloud Format 1.0, in which it imports tracks."""

import logging
import re
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import to_json
from grae3dmot.formats.cvat import DATA_SET, KEYS, LABELS, META
from grae3dmot.formats.cvat.archive import write_files
from grae3dmot.formats.interface import Results
from grae3dmot.formats.labelling.edits import STAMP, Box
from grae3dmot.formats.labelling.frames import Frame, frames_to_write
from grae3dmot.formats.labelling.times import cloud_name
from grae3dmot.formats.source import Provenance

log = logging.getLogger(__name__)
UNNAMED = "unnamed_frame_"  # no real point cloud is called so, and CVAT then goes by the number
_CHECKBOXES, _TEXTS = ("predicted", "locked"), ("score", "velocity", "box_class", STAMP)
_FRAME_TAGS = "sequence", "timestamp", "pose", "point_cloud"


def write_tracks(path: Path, results: Results, provenance: Provenance) -> None:
    """Write all scenes as the annotations of one task, with the labels that the task needs."""
    frames = frames_to_write(results, "CVAT")
    write_files(path, _files(frames))
    provenance.save_beside(path)
    if not all(frame.name for frame in frames):
        log.warning(
            "the frames have no point clouds' names, so CVAT will pair them with the task's in "
            "order. To pair them by name, give the table a frame_name column"
        )
    log.info(
        "paste its %s into the CVAT task's labels (Raw), and upload it as Sly Point Cloud Format "
        "1.0. Without those attributes CVAT forgets ids, scores, and which boxes were edited",
        LABELS,
    )


def _files(frames: list[Frame]) -> Iterator[tuple[str, bytes]]:
    keys: dict[str, dict[str, int]] = {"tags": {}, "objects": {}, "figures": {}, "videos": {}}

    def key(kind: str, number: int) -> str:
        made = uuid.uuid5(uuid.NAMESPACE_OID, f"{kind} {number}").hex
        keys[kind][made] = number
        return made

    for frame, name in zip(frames, _names(frames), strict=True):
        owners = [key("objects", int(box.track)) for box in frame.boxes]
        pairs = list(zip(frame.boxes, owners, strict=True))
        content = {
            "description": "",
            "key": key("videos", frame.number),
            "tags": _tags(_about(frame)),
            "objects": [_object(box, owner) for box, owner in pairs],
            "figures": [_figure(b, key("figures", len(keys["figures"])), own) for b, own in pairs],
        }
        yield f"{DATA_SET}/ann/{name}.pcd.json", msgspec.json.encode(content)
    classes = sorted({box.label for frame in frames for box in frame.boxes})
    yield KEYS, msgspec.json.encode(keys)
    yield META, to_json(_meta(classes)).encode()
    yield LABELS, to_json(_labels(classes)).encode()


def _names(frames: list[Frame]) -> list[str]:
    """A name that two sequences share is put into a folder for each."""
    names = [cloud_name(frame.name) or f"{UNNAMED}{frame.number:06d}" for frame in frames]
    if len(set(names)) < len(names):
        folders = (re.sub(r"^\.|^$|[/\\:]", "_", frame.sequence) for frame in frames)
        names = [f"{folder}/{name}" for folder, name in zip(folders, names, strict=True)]
    for name, count in Counter(names).items():
        if count > 1 or name.startswith(".") or "/." in name or not name.isprintable():
            cause = "is that of several frames" if count > 1 else "cannot be a file's in CVAT"
            raise GraeError(f"the point cloud's name {name!r} {cause}")
    return names


def _about(frame: Frame) -> dict[str, Any]:
    """CVAT drops these, but until then they make the file complete."""
    pose = None if frame.pose is None else frame.pose[:3].ravel().tolist()
    values = frame.sequence, frame.timestamp, pose, frame.name
    return {name: value for name, value in zip(_FRAME_TAGS, values, strict=True) if value}


def _tags(values: dict[str, Any]) -> list[dict[str, str]]:
    def text(value: Any) -> str:
        if isinstance(value, list):
            return " ".join(map(str, value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    return [{"name": name, "value": text(value)} for name, value in values.items()]


def _object(box: Box, key: str) -> dict[str, Any]:
    """CVAT makes tracks only of boxes with the tag `keyframe`, and keeps only the true ones."""
    tags = box.attributes | ({"keyframe": True} if box.name else {})
    return {"key": key, "classTitle": box.label, "tags": _tags(tags)}


def _figure(box: Box, key: str, owner: str) -> dict[str, Any]:
    """CVAT scales a unit cube by the dimensions and then turns it, so x is along the heading."""
    x, y, z, length, width, height, yaw = box.geometry
    geometry = {
        "position": {"x": x, "y": y, "z": z},
        "rotation": {"x": 0.0, "y": 0.0, "z": yaw},
        "dimensions": {"x": length, "y": width, "z": height},
    }
    return {"key": key, "objectKey": owner, "geometryType": "cuboid_3d", "geometry": geometry}


def _meta(classes: list[str]) -> dict[str, Any]:
    """`keyframe` is not declared, or a detection would get it too and become a track."""
    kinds = dict.fromkeys((*_CHECKBOXES, *_TEXTS), "objectsOnly")
    kinds |= dict.fromkeys(_FRAME_TAGS, "imagesOnly")
    return {
        "projectType": "point_clouds",
        "classes": [
            {"id": index, "title": name, "shape": "cuboid_3d", "color": "", "geometry_config": {}}
            for index, name in enumerate(classes)
        ],
        "tags": [
            {"name": name, "value_type": "any_string", "applicable_type": kind, "classes": []}
            for name, kind in kinds.items()
        ],
    }


def _labels(classes: list[str]) -> list[dict[str, Any]]:
    """As the Raw tab of CVAT's label editor takes them."""
    kinds = dict.fromkeys(_CHECKBOXES, ("checkbox", "false")) | dict.fromkeys(_TEXTS, ("text", ""))
    attributes = [
        {
            "name": name,
            "input_type": kind,
            "mutable": True,
            "values": [usual],
            "default_value": usual,
        }
        for name, (kind, usual) in kinds.items()
    ]
    return [{"name": name, "type": "cuboid", "attributes": attributes} for name in classes]
