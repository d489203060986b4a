"""Detection results in, tracking submissions in and out."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct

from grae3dmot.core.boxes import Boxes, check_boxes, check_count, check_frames, number
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.files import atomic, check_version, decode_json, read_json
from grae3dmot.core.geometry import quaternion_from_yaw
from grae3dmot.core.scene import Scene
from grae3dmot.datasets.nuscenes.tables import CLASSES, geometry_of, read_tables
from grae3dmot.datasets.source import TRACKS_FORMAT_VERSION, Provenance, Source

MAX_SUBMITTED = 500
_UNTRACKED = {"barrier", "construction_vehicle", "traffic_cone"}
_CLASS_INDEX = {name: index for index, name in enumerate(CLASSES)}
LIDAR_ONLY = {"use_lidar": True} | dict.fromkeys(
    ["use_camera", "use_radar", "use_map", "use_external"], False
)

log = logging.getLogger(__name__)
Number = float | None


class _File(Struct):
    results: dict[str, Raw]  # decoded a sample at a time, to bound memory
    meta: dict[str, Any] | None = None
    grae3dmot: Provenance = msgspec.field(default_factory=Provenance)


class _Box(Struct, gc=False):
    translation: tuple[Number, Number, Number]
    size: tuple[Number, Number, Number]
    rotation: tuple[Number, Number, Number, Number]
    velocity: tuple[Number, ...] | None = None
    detection_name: str | None = None
    detection_score: Number = None
    tracking_name: str | None = None
    tracking_score: Number = None
    tracking_id: str | int | float | None = None


def read_scenes(source: Source, labelled: bool) -> Iterator[Scene]:
    root, split = source.root_and_split("nuscenes")
    scenes = read_tables(root, split, labelled)
    if (path := source.detections) is None:
        yield from scenes
        return
    file = _open(path, scenes, split)
    if file.meta is None:
        log.warning("%s has no 'meta'; the output will say that only lidar was used", path)
    while scenes:  # a scene is let go once it has been used
        scene = scenes.pop(0)
        scene.meta["detector"] = LIDAR_ONLY if file.meta is None else file.meta
        scene.detections = _detections(path, file, scene, source)
        yield scene


def _detections(path: Path, file: _File, scene: Scene, source: Source) -> Boxes:
    records, frames, place = _records(path, file, scene, check_count)
    given = {record.detection_name for record in records}
    renamed = {name: source.settings.class_name(name or "") for name in given}
    names = [renamed[record.detection_name] for record in records]
    for name in set(names) - _UNTRACKED - set(CLASSES):
        row = names.index(name)
        if not name and records[row].tracking_name is not None:
            raise GraeError(f"{place(row)}: this file holds tracks, not detections")
        if not name:
            raise GraeError(f"{place(row)}: no detection_name")
        raise GraeError(
            f"{place(row)}: detection_name {name!r} is not a nuScenes class; "
            "map it with --class-map"
        )
    boxes = Boxes.of(
        geometry_of(records),
        classes=[_CLASS_INDEX.get(name, -1) for name in names],
        scores=source.probabilities(np.array([r.detection_score for r in records], float)),
        velocities=[_velocity(r) for r in records],
        frames=frames,
    )
    boxes = boxes[boxes.classes >= 0]
    check_boxes(boxes, lambda row: place(boxes.sources[row]))
    return boxes


def read_tracks(path: Path, scenes: list[Scene], source: Source) -> tuple[list[Boxes], Provenance]:
    file = _open(path, scenes, str(source.split))
    check_version(path, file.grae3dmot.format_version, TRACKS_FORMAT_VERSION)
    return [_tracks(path, file, scene) for scene in scenes], file.grae3dmot


def _tracks(path: Path, file: _File, scene: Scene) -> Boxes:
    records, frames, place = _records(path, file, scene, _check_submitted)
    classes = [_CLASS_INDEX.get(r.tracking_name or "", -1) for r in records]
    if -1 in classes:
        row = classes.index(-1)
        if records[row].tracking_name is None and records[row].detection_name is not None:
            raise GraeError(f"{place(row)}: this file holds detections, not tracks; run grae track")
        raise GraeError(
            f"{place(row)}: tracking_name {records[row].tracking_name!r} is not one of "
            f"{listing(CLASSES, 7)}"
        )
    ids, names = number([r.tracking_id for r in records])
    if None in names:
        raise GraeError(f"{place(int(np.argmax(ids == names.index(None))))}: no tracking_id")
    scores = np.array([r.tracking_score for r in records], float)
    boxes = Boxes.of(geometry_of(records), classes, scores, ids=ids, frames=frames)
    check_boxes(boxes, place, any_score=True)
    check_frames(boxes, lambda row: f"{place(row)}, tracking_id {names[ids[row]]!r}")
    return boxes


def write_tracks(
    path: Path, results: Iterable[tuple[Scene, Boxes]], provenance: Provenance
) -> None:
    encode, separator, meta = msgspec.json.encode, b"", LIDAR_ONLY
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(b'{"results":{')
        for scene, tracks in results:
            meta = scene.meta.get("detector", meta)
            for token, boxes in zip(scene.frame_names, tracks.by_frame(len(scene)), strict=True):
                file.write(separator + encode(token) + b":" + encode(_sample(scene, token, boxes)))
                separator = b","
        file.write(b'},"meta":' + encode(meta) + b',"grae3dmot":' + encode(provenance) + b"}")


def box_records(boxes: Boxes, token: str) -> list[dict[str, Any]]:
    """The fields that labels, detections and tracks share."""
    columns = (
        boxes.geometry[:, :3].round(4),
        np.maximum(boxes.geometry[:, [4, 3, 5]].round(4), 1e-4),
        quaternion_from_yaw(boxes.geometry[:, 6]).round(6),
        np.nan_to_num(boxes.velocities).round(4),
    )
    return [
        {"sample_token": token, "translation": t, "size": s, "rotation": r, "velocity": v}
        for t, s, r, v in zip(*(column.tolist() for column in columns), strict=True)
    ]


def _sample(scene: Scene, token: str, boxes: Boxes) -> list[dict[str, Any]]:
    if len(boxes) > MAX_SUBMITTED:
        boxes = boxes[np.sort(np.argsort(-boxes.scores, kind="stable")[:MAX_SUBMITTED])]
    records = box_records(boxes, token)
    columns = boxes.ids.tolist(), boxes.classes.tolist(), boxes.scores.tolist()
    for record, identity, kind, score in zip(records, *columns, strict=True):
        record["tracking_id"] = f"{scene.name}_{identity}"
        record["tracking_name"] = scene.class_names[kind]
        record["tracking_score"] = score
    return records


def _open(path: Path, scenes: list[Scene], split: str) -> _File:
    file = read_json(path, _File)
    tokens = [token for scene in scenes for token in scene.frame_names]
    missing = [token for token in tokens if token not in file.results]
    if tokens and len(missing) == len(tokens):
        raise GraeError(
            f"{path}: none of its {len(file.results)} sample tokens is in split '{split}'; "
            "was it made for another split?"
        )
    if missing:
        raise GraeError(
            f"{path}: {len(missing)} of the {len(tokens)} sample tokens of split '{split}' are "
            f"missing: {listing(missing, 3)}. A sample without boxes needs an empty list"
        )
    return file


def _records(
    path: Path, file: _File, scene: Scene, check: Callable[[int, str], None]
) -> tuple[list[_Box], np.ndarray, Callable[[int], str]]:
    """A scene's boxes, their frames, and a function that says where a row stands in the file."""
    records: list[_Box] = []
    counts = []
    for token in scene.frame_names:
        boxes = decode_json(file.results[token], list[_Box], f"{path}: sample {token}")
        check(len(boxes), f"{path}: sample {token}")
        records += boxes
        counts.append(len(boxes))
    frames = np.repeat(np.arange(len(scene)), counts)

    def place(row: int) -> str:
        frame = frames[row]
        return f"{path}: sample {scene.frame_names[frame]}, box {row - sum(counts[:frame])}"

    return records, frames, place


def _check_submitted(count: int, place: str) -> None:
    if count > MAX_SUBMITTED:
        raise GraeError(f"{place}: {count} boxes; nuScenes allows {MAX_SUBMITTED} a sample")


def _velocity(record: _Box) -> tuple[Number, ...]:
    velocity = record.velocity or ()
    return velocity[:2] if len(velocity) >= 2 else (None, None)
