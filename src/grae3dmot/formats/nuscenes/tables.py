"""Frames, poses and labels from the nuScenes tables.

Only the fields that we use are decoded, one table at a time, which keeps the full 2.5 GB of
tables within a few GB of memory.
"""

from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct

from grae3dmot.core.boxes import NO_POINTS, Boxes, number
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import read_json
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import make_poses, rotation_from_quaternion, yaw_of
from grae3dmot.formats.nuscenes.splits import find_split

CLASSES = ["bicycle", "bus", "car", "motorcycle", "pedestrian", "trailer", "truck"]
UNTRACKED = ["barrier", "construction_vehicle", "traffic_cone"]  # but detected
CATEGORIES = {
    "vehicle.bicycle": "bicycle",
    "vehicle.bus.bendy": "bus",
    "vehicle.bus.rigid": "bus",
    "vehicle.car": "car",
    "vehicle.motorcycle": "motorcycle",
    "human.pedestrian.adult": "pedestrian",
    "human.pedestrian.child": "pedestrian",
    "human.pedestrian.construction_worker": "pedestrian",
    "human.pedestrian.police_officer": "pedestrian",
    "vehicle.trailer": "trailer",
    "vehicle.truck": "truck",
}
RACK = "static_object.bicycle_rack"

T = TypeVar("T")
Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]


class _Named(Struct, gc=False):
    token: str
    name: str
    log_token: str = ""


class _Sample(Struct, gc=False):
    token: str
    timestamp: int
    scene_token: str


class _Sensor(Struct, gc=False):
    token: str
    channel: str


class _Mount(Struct, gc=False):
    token: str
    sensor_token: str


class _Reading(Struct, gc=False):
    sample_token: str
    ego_pose_token: str
    calibrated_sensor_token: str
    is_key_frame: bool


class _Pose(Struct, gc=False):
    token: str
    translation: Vector
    rotation: Quaternion


class _Instance(Struct, gc=False):
    token: str
    category_token: str


class _Annotation(Struct, gc=False):
    sample_token: str
    instance_token: str
    translation: Vector
    size: Vector
    rotation: Quaternion
    num_lidar_pts: int
    num_radar_pts: int


def placements(records: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Our (N, 7) rows and the (N, 3, 3) rotations of records. Their sizes have the width first."""
    centres, sizes = (
        stacked([r.translation for r in records], 3),
        stacked([r.size for r in records], 3),
    )
    rotations = rotation_from_quaternion(stacked([r.rotation for r in records], 4))
    return np.column_stack([centres, sizes[:, [1, 0, 2]], yaw_of(rotations)]), rotations


def stacked(rows: list[tuple[float | None, ...]], width: int) -> np.ndarray:
    """As `np.array`, which is much slower on tuples. None becomes NaN."""
    return np.fromiter(chain.from_iterable(rows), float, len(rows) * width).reshape(-1, width)


def read_tables(root: Path, split: str, labelled: bool) -> list[Scene]:
    """Return the split's scenes by rising name, with times and poses but no detections."""
    folder, names = find_split(root, split)
    records = {scene.name: scene for scene in _table(folder, "scene", _Named)}
    if missing := [name for name in names if name not in records]:
        raise GraeError(
            f"{folder}: lacks {len(missing)} of the {len(names)} scenes of split '{split}': "
            f"{listing(missing)}. Name a split of your own in splits.json"
        )
    samples = defaultdict(list)
    for sample in sorted(_table(folder, "sample", _Sample), key=lambda s: s.timestamp):
        samples[sample.scene_token].append(sample)
    scenes = [
        Scene(
            name=record.name,
            key=record.name,
            drive=record.log_token,
            class_names=CLASSES,
            timestamps_us=np.array([s.timestamp for s in samples[record.token]], np.int64),
            frame_names=[s.token for s in samples[record.token]],
        )
        for record in (records[name] for name in sorted(set(names)))
    ]
    try:
        _add_poses(folder, scenes)
        if labelled:
            _add_labels(folder, scenes)
    except KeyError as token:
        raise GraeError(f"{folder}: the tables lack a record for token {token}") from None
    return scenes


def _table(folder: Path, name: str, record: type[T]) -> list[T]:
    return read_json(folder / f"{name}.json", list[record])  # type: ignore[valid-type]


def _add_poses(folder: Path, scenes: list[Scene]) -> None:
    lidars = {s.token for s in _table(folder, "sensor", _Sensor) if s.channel == "LIDAR_TOP"}
    mounts = {
        m.token for m in _table(folder, "calibrated_sensor", _Mount) if m.sensor_token in lidars
    }
    sample_of_pose = [
        (reading.ego_pose_token, reading.sample_token)
        for reading in _table(folder, "sample_data", _Reading)
        if reading.is_key_frame and reading.calibrated_sensor_token in mounts
    ]
    wanted = {pose for pose, _ in sample_of_pose}
    poses = {
        pose.token: pose.translation + pose.rotation
        for pose in _table(folder, "ego_pose", _Pose)
        if pose.token in wanted
    }
    by_sample = {sample: poses[pose] for pose, sample in sample_of_pose}
    for scene in scenes:
        rows = np.array([by_sample[token] for token in scene.frame_names]).reshape(-1, 7)
        scene.poses = make_poses(rows[:, :3], rows[:, 3:])


def _add_labels(folder: Path, scenes: list[Scene]) -> None:
    names = {category.token: category.name for category in _table(folder, "category", _Named)}
    category = {i.token: names[i.category_token] for i in _table(folder, "instance", _Instance)}
    by_sample = defaultdict(list)
    for annotation in _table(folder, "sample_annotation", _Annotation):
        by_sample[annotation.sample_token].append(annotation)
    if not by_sample:  # the test split
        return
    class_of = {name: CLASSES.index(tracked) for name, tracked in CATEGORIES.items()}
    for scene in scenes:
        kept, frames, racks = [], [], []
        for frame, token in enumerate(scene.frame_names):
            for a in by_sample[token]:
                if category[a.instance_token] in class_of:
                    kept.append(a)
                    frames.append(frame)
                elif category[a.instance_token] == RACK:
                    width, length, height = a.size
                    racks.append((frame, *a.translation, length, width, height, *a.rotation))
        ids, scene.label_names = number([a.instance_token for a in kept])
        scene.labels = Boxes.of(
            placements(kept)[0],
            classes=[class_of[category[a.instance_token]] for a in kept],
            ids=ids,
            frames=frames,
            flags=[NO_POINTS * (a.num_lidar_pts + a.num_radar_pts == 0) for a in kept],
        )
        scene.extras["racks"] = np.array(racks, float).reshape(-1, 11)
