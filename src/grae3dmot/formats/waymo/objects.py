"""`Objects` files, and the leaderboard's `Submission`.

Boxes here are in the vehicle frame, but their speeds are on the world's axes, as Waymo's are.
"""

import io
import tarfile
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import HARD, IGNORED, LOCKED, Boxes, number
from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import atomic
from grae3dmot.formats.conversion import predictions
from grae3dmot.formats.unused import say_unused
from grae3dmot.formats.waymo import TYPES
from grae3dmot.formats.waymo.messages import MESSAGES, parse

_SEGMENT_FRAMES = 200  # a track may draw on all earlier ones
_MAX_BYTES = 2**31 - 1
_LABEL = [("geometry", float, 7), ("type", float), ("difficulty", float)]
LABEL_ROW = np.dtype(_LABEL)
_OBJECT_ROW = np.dtype(
    [
        *_LABEL,
        ("score", float),
        ("in_zone", bool),
        ("predicted", bool),
        ("locked", bool),
        ("time", np.int64),
        ("id", np.int64),
        ("speed", float, 2),
    ]
)
TRACKS_MARK: bytes = MESSAGES["Objects"](written_by="grae3dmot").SerializeToString()


@dataclass
class Segment:
    """One of Waymo's drives as a file gives it, with its boxes in the vehicle frame."""

    name: str
    timestamps_us: np.ndarray
    boxes: Boxes | None  # a class of -1 is Waymo's UNKNOWN
    id_names: list[str] = field(default_factory=list)
    poses: np.ndarray | None = None
    frame_numbers: np.ndarray | None = None  # in the recording, where frames were left out
    world_speeds: bool = True  # or else on the vehicle's axes, as OpenPCDet turns them


def classes_of(types: np.ndarray) -> np.ndarray:
    """Turn (N,) Waymo type numbers into indices of `CLASSES`, with -1 for any other."""
    return np.select([types == kind for kind in TYPES], range(len(TYPES)), -1)


def context_name(name: str) -> str:
    """OpenPCDet names a segment after its file."""
    name = name.removesuffix(".tfrecord").removesuffix("_with_camera_labels")
    return name.rpartition("segment-")[2]


def label_row(label: Any) -> tuple[Any, ...]:
    """The fields of `LABEL_ROW` from a `Label` message."""
    box = label.box
    return (
        (box.center_x, box.center_y, box.center_z, box.length, box.width, box.height, box.heading),
        *(label.type, label.tracking_difficulty_level),
    )


def read_objects(path: Path) -> dict[str, Segment]:
    """Read an `Objects` file's segments by name; it has no trace of frames without boxes."""
    if path.stat().st_size > _MAX_BYTES:
        raise GraeError(f"{path}: is over 2 GB, the limit of a protocol buffer; filter it by score")
    message = parse("Objects", path.read_bytes(), str(path))
    if path.stat().st_size and not (message.objects or message.written_by):
        raise GraeError(f"{path}: holds no objects; is it a Waymo Objects file?")
    for first in message.objects[:1]:  # one program wrote them all
        size = first.ByteSize()
        first.DiscardUnknownFields()
        if first.ByteSize() < size:
            say_unused(path, ["fields beyond box, type, id, score, ground speed and difficulty"])
    rows, names = defaultdict(list), defaultdict[str, dict[str, int]](dict)
    for index, (name, run) in enumerate(groupby(message.objects, lambda o: o.context_name)):
        if not isinstance(name, str) or not name:
            raise GraeError(f"{path}: the objects of run {index} have no context_name")
        ids, part = names[name], []
        for item in run:
            label = item.object
            moving = label.HasField("metadata") and label.metadata.HasField("speed_x")
            part.append(
                (
                    *label_row(label),
                    item.score,
                    item.overlap_with_nlz,
                    item.predicted,
                    item.locked,
                    item.frame_timestamp_micros,
                    ids.setdefault(label.id, len(ids)) if label.id else -1,
                    (label.metadata.speed_x, label.metadata.speed_y) if moving else np.nan,
                )
            )
        rows[name].append(np.array(part, _OBJECT_ROW))
    del message
    segments = {}
    for name in sorted(rows):
        table = np.concatenate(rows.pop(name))
        timestamps, frames = np.unique(table["time"], return_inverse=True)
        flags = HARD * (table["difficulty"] == 2) + IGNORED * table["in_zone"].astype(int)
        flags += LOCKED * table["locked"].astype(int)
        kinds = classes_of(table["type"])
        boxes = Boxes.of(
            table["geometry"], kinds, table["score"], table["speed"], table["id"], frames, flags
        )
        boxes.sources[table["predicted"]] = -1
        segments[name] = Segment(name, timestamps, boxes.in_frame_order(), list(names[name]))
    return segments


def scored_labels(
    rows: np.ndarray, points: np.ndarray, ids: list[str], frames: np.ndarray, place: str
) -> tuple[Boxes, list[str]]:
    """Labels as in Waymo's ground-truth files, from (N,) rows of `LABEL_ROW`.

    Boxes without points are dropped. One with no stated difficulty is LEVEL_2 up to five points.
    """
    if len(points) and not points.any():
        raise GraeError(f"{place}: no label has a point count; use release 1.2 or later")
    numbers, names = number(ids)
    hard = (rows["difficulty"] == 2) | ((rows["difficulty"] == 0) & (points <= 5))
    boxes = Boxes.of(
        rows["geometry"], classes_of(rows["type"]), ids=numbers, frames=frames, flags=HARD * hard
    )
    return boxes[(points > 0) & (boxes.classes >= 0)].in_frame_order(), names


def encode_objects(
    name: str, timestamps_us: np.ndarray, boxes: Boxes, labels: bool = False, ids: Any = None
) -> bytes:
    """Encode one segment's vehicle-frame boxes. The bytes of several can simply be joined.

    `ids` are the (N,) texts of the boxes' ids, if those are not their numbers.
    """
    message = MESSAGES["Objects"]()
    columns = (
        *(boxes.geometry, boxes.velocities, np.array(TYPES)[boxes.classes], boxes.scores),
        np.where(boxes.ids < 0, "", boxes.ids.astype(str)) if ids is None else ids,
        *(timestamps_us[boxes.frames], boxes.flags, predictions(boxes)),
    )
    for geometry, velocity, kind, score, identity, time, flags, is_predicted in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        item = message.objects.add(score=score, context_name=name, frame_timestamp_micros=time)
        label = item.object
        box, label.type = label.box, kind
        box.center_x, box.center_y, box.center_z = geometry[:3]
        box.length, box.width, box.height, box.heading = geometry[3:]
        if identity:
            label.id = identity
        if is_predicted and identity and not labels:
            item.predicted = True
        if flags & LOCKED:
            item.locked = True
        if velocity[0] == velocity[0]:
            label.metadata.speed_x, label.metadata.speed_y = velocity
        if flags & IGNORED:
            item.overlap_with_nlz = True
        if labels:
            label.detection_difficulty_level = 2 if flags & HARD else 1
            label.tracking_difficulty_level = label.detection_difficulty_level
    return message.SerializeToString()


def write_submission(tracks: Path, path: Path, **about: Any) -> None:
    """A .tar.gz of `Submission` shards for the 3D tracking leaderboard, a segment in each."""
    objects = parse("Objects", tracks.read_bytes(), str(tracks)).objects
    if not objects or not all(item.object.id for item in objects):
        raise GraeError(f"{tracks}: is empty or has boxes without an id; run grae track first")
    tracking_3d, lidar_all = 4, 1
    with atomic(path) as scratch, tarfile.open(scratch, "w:gz", compresslevel=3) as archive:
        for index, (_, run) in enumerate(groupby(objects, lambda item: item.context_name)):
            shard = MESSAGES["Submission"](
                task=tracking_3d,
                sensor_type=lidar_all,
                object_types=TYPES[:3],
                number_past_frames_exclude_current=_SEGMENT_FRAMES - 1,
                number_future_frames_exclude_current=0,
                **about,
            )
            shard.inference_results.objects.extend(run)
            data = shard.SerializeToString()
            entry = tarfile.TarInfo(f"submission/part{index}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
