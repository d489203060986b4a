"""Times, poses and labels from v2 parquet, v1 TFRecords or OpenPCDet's infos."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.formats.safe_pickle import load_pickle
from grae3dmot.formats.waymo import CLASSES, TYPES
from grae3dmot.formats.waymo.messages import parse
from grae3dmot.formats.waymo.objects import (
    LABEL_ROW,
    Segment,
    context_name,
    label_row,
    scored_labels,
)

SEGMENT, TIME = "key.segment_context_name", "key.frame_timestamp_micros"
POSE = "[VehiclePoseComponent].world_from_vehicle.transform"
BOX_COLUMNS = [
    f"[LiDARBoxComponent].{name}"
    for name in (
        *("box.center.x", "box.center.y", "box.center.z", "box.size.x", "box.size.y", "box.size.z"),
        *("box.heading", "type", "difficulty_level.tracking", "num_lidar_points_in_box"),
    )
]
_SPELLINGS = (("train", "training"), ("val", "validation"), ("test", "testing"))


def find_split(root: Path, split: str) -> Path:
    """Return the split's folder or infos file, under its short or its long name."""
    names = next((pair for pair in _SPELLINGS if split in pair), ())
    for name in (split, *names):
        for path in (root / name, *sorted(root.glob(f"waymo*_infos_{name}.pkl"))):
            if path.exists():
                return path
    raise GraeError(f"{root}: has neither a folder '{split}' nor waymo_infos_{split}.pkl")


def read_recordings(path: Path, labelled: bool) -> Iterator[Segment]:
    """Yield segments with their times and poses, and with labels if asked for and present."""
    if path.suffix == ".pkl":
        yield from _infos(path, labelled)
    elif poses := _files(path / "vehicle_pose", ".parquet") or _files(path, ".parquet"):
        for file in poses:
            yield from _parquet(file, path / "lidar_box" / file.name if labelled else None)
    elif records := _files(path, ".tfrecord"):
        yield from (_tfrecord(file, labelled) for file in records)
    else:
        raise GraeError(f"{path}: found no vehicle_pose/*.parquet, *.tfrecord or infos .pkl")


def _files(path: Path, suffix: str) -> list[Path]:
    return [path] if path.suffix == suffix else sorted(path.glob(f"*{suffix}"))


def _columns(path: Path, names: list[str]) -> list[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        if missing := [name for name in names if name not in file.schema_arrow.names]:
            raise GraeError(f"{path}: has no column {missing[0]}")
        table = file.read(use_pandas_metadata=False)
    except pa.ArrowException as error:
        raise GraeError(f"{path}: not a readable parquet file: {error}") from None
    return [table[name].to_numpy() for name in names]


def _parquet(poses: Path, boxes: Path | None) -> Iterator[Segment]:
    names, times, transforms = _columns(poses, [SEGMENT, TIME, POSE])
    if boxes is not None and boxes.parent.is_dir():
        keys = [SEGMENT, TIME, "key.laser_object_id"]
        box_names, box_times, ids, *geometry, types, levels, points = _columns(
            boxes, [*keys, *BOX_COLUMNS]
        )
        # An unstated difficulty is null.
        labels = _label_rows(np.column_stack(geometry), types, np.nan_to_num(levels))
    else:
        boxes = None
    for name in np.unique(names):
        rows = np.flatnonzero(names == name)
        rows = rows[np.argsort(times[rows])]
        segment = Segment(name, times[rows], None, poses=_poses(list(transforms[rows]), poses))
        if boxes is not None:
            own = box_names == name
            if not np.isin(box_times[own], segment.timestamps_us).all():
                raise GraeError(f"{boxes}: has boxes at a time for which {poses} has no pose")
            frames = np.searchsorted(segment.timestamps_us, box_times[own])
            segment.boxes, segment.id_names = scored_labels(
                labels[own], np.nan_to_num(points[own]), list(ids[own]), frames, str(boxes)
            )
        yield segment


def _label_rows(geometry: np.ndarray, types: Any, difficulties: Any) -> np.ndarray:
    rows = np.empty(len(geometry), LABEL_ROW)
    rows["geometry"], rows["type"], rows["difficulty"] = geometry, types, difficulties
    return rows


def _records(path: Path) -> Iterator[bytes]:
    """Each record is a length, a checksum, the data and a checksum; one is in memory at a time."""
    size = path.stat().st_size
    with path.open("rb") as file:
        while header := file.read(12):
            length = struct.unpack_from("<Q", header.ljust(8))[0]
            if len(header) < 12 or file.tell() + length + 4 > size:
                raise GraeError(f"{path}: byte {file.tell()}: truncated, or not a plain TFRecord")
            yield file.read(length)
            file.seek(4, 1)


def _tfrecord(path: Path, labelled: bool) -> Segment:
    name, times, poses, rows, points, ids, frames = "", [], [], [], [], [], []
    for index, record in enumerate(_records(path)):
        frame = parse("Frame", record, f"{path}: record {index}")
        name = frame.context.name
        times.append(frame.timestamp_micros)
        poses.append(list(frame.pose.transform))
        for label in frame.laser_labels if labelled else ():
            rows.append(label_row(label))
            points.append(label.num_lidar_points_in_box)
            ids.append(label.id)
            frames.append(index)
    if not times:
        raise GraeError(f"{path}: holds no frames")
    segment = Segment(name, np.array(times, np.int64), None, poses=_poses(poses, path))
    if labelled:
        segment.boxes, segment.id_names = scored_labels(
            np.array(rows, LABEL_ROW), np.array(points), ids, np.array(frames, int), str(path)
        )
    return segment


def _infos(path: Path, labelled: bool) -> Iterator[Segment]:
    by_segment = defaultdict(list)
    try:
        for info in load_pickle(path):
            by_segment[context_name(info["point_cloud"]["lidar_sequence"])].append(info)
        for name in sorted(by_segment):
            infos = sorted(by_segment.pop(name), key=lambda info: info["point_cloud"]["sample_idx"])
            yield _from_infos(path, name, infos, labelled)
    except GraeError:
        raise
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise GraeError(f"{path}: is not laid out as OpenPCDet's infos: {error!r}") from None


def _from_infos(path: Path, name: str, infos: list[Any], labelled: bool) -> Segment:
    # CasA keeps the time at the top level, and OpenPCDet under "metadata".
    times = [info.get("metadata", info)["timestamp_micros"] for info in infos]
    segment = Segment(
        name,
        np.array(times, np.int64),
        None,
        poses=_poses([info["pose"] for info in infos], path),
        frame_numbers=np.array([info["point_cloud"]["sample_idx"] for info in infos]),
    )
    if labelled and all("annos" in info for info in infos):
        frames = np.repeat(np.arange(len(infos)), [len(info["annos"]["name"]) for info in infos])

        def column(key: str) -> list[Any]:
            return [value for info in infos for value in np.asarray(info["annos"][key]).tolist()]

        type_of = dict(zip(CLASSES, TYPES, strict=True))
        rows = _label_rows(
            np.array([box[:7] for box in column("gt_boxes_lidar")]).reshape(-1, 7),
            [type_of.get(name.lower(), 0) for name in column("name")],
            column("tracking_difficulty"),
        )
        segment.boxes, segment.id_names = scored_labels(
            rows, np.array(column("num_points_in_gt")), column("obj_ids"), frames, f"{path}: {name}"
        )
    return segment


def _poses(transforms: list[Any], path: Path) -> np.ndarray:
    for frame, transform in enumerate(transforms):
        if np.size(transform) != 16 or not np.isfinite(transform).all():
            raise GraeError(f"{path}: frame {frame}: the pose is not 16 finite numbers")
    return np.array([np.asarray(transform, float) for transform in transforms]).reshape(-1, 4, 4)
