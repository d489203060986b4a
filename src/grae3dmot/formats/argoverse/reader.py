"""Argoverse 2's boxes as a table, with the ego's pose in each row."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import MIN_STEP_S, Role
from grae3dmot.formats.argoverse import POSES, logs_in, pose_files
from grae3dmot.formats.conversion import closest
from grae3dmot.formats.labelling.cells import cells_of, in_standard_units
from grae3dmot.formats.safe_pickle import load_pickle
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.columns import BOX, EGO_PLACE, EGO_QUATERNION
from grae3dmot.formats.table.reader import Table
from grae3dmot.formats.table.sheet import read_sheet

POSE_COLUMNS = dict(
    zip(("qw", "qx", "qy", "qz", "tx_m", "ty_m", "tz_m"), EGO_QUATERNION + EGO_PLACE, strict=True)
)


def as_table(path: Path, source: Source, role: Role) -> Table:
    """Read a submission, whose boxes are in the city's frame, or Feather files in the ego's."""
    is_submission = path.suffix.lower() == ".pkl"
    poses = pose_files(source)
    if not poses and (place := source.poses or source.root) and not path.is_dir():
        raise GraeError(
            f"{place}: has no log with a {POSES}" + "; give --split" * (not source.split)
        )
    if is_submission:
        boxes = _submission(path)
    elif path.is_dir():
        poses = poses or logs_in(path, POSES)
        parts = [_in_log(read_sheet(file, {})[0], name) for name, file in logs_in(path).items()]
        boxes = pa.concat_tables(parts, promote_options="permissive")
    else:
        poses, boxes = poses or logs_in(path.parent, POSES), read_sheet(path, {})[0]
        if "log_id" not in boxes.column_names and len(poses) > 1:
            raise GraeError(f"{path}: has no column log_id; give --poses with its log's {POSES}")
        boxes = _in_log(boxes, next(iter(poses)))
    logs = _logs(boxes)
    stamps = _stamps_ns(boxes, path)
    if poses and "ego_x" not in boxes.column_names:
        boxes = _with_poses(boxes, logs, stamps, poses, path)
    if role == "detections" and "score" not in boxes.column_names:
        boxes = boxes.append_column("score", pa.array(np.ones(len(boxes))))
    cells = cells_of(path, boxes, lambda row: f"log {logs[row]}, timestamp_ns {stamps[row]}")
    table = in_standard_units(cells, source, role, in_world=is_submission)
    for scene in table.scenes.values():
        scene.extras["stamps_ns"] = stamps[scene.extras["first_rows"]]
        # A sweep's file is named after its time.
        scene.frame_names = scene.frame_names or list(map(str, scene.extras["stamps_ns"]))
    return table


def _in_log(boxes: pa.Table, name: str) -> pa.Table:
    if "log_id" in boxes.column_names or not name:
        return boxes
    return boxes.add_column(0, "log_id", pa.repeat(name, len(boxes)))


def _logs(boxes: pa.Table) -> np.ndarray:
    if "log_id" not in boxes.column_names:
        return np.full(len(boxes), "", object)
    return boxes["log_id"].cast(pa.string()).fill_null("").to_numpy()


def _stamps_ns(table: pa.Table, path: Path) -> np.ndarray:
    try:
        if not table["timestamp_ns"].null_count:
            return table["timestamp_ns"].cast(pa.int64()).to_numpy()
    except (KeyError, pa.ArrowException):
        pass
    raise GraeError(f"{path}: needs a column timestamp_ns, with a whole number in every row")


def _with_poses(
    boxes: pa.Table, logs: np.ndarray, stamps: np.ndarray, files: Mapping[str, Path], path: Path
) -> pa.Table:
    """Each log has a pose for the very time of each sweep."""
    values = np.zeros((len(boxes), len(POSE_COLUMNS)))
    names = list(dict.fromkeys(logs))
    for name in names:
        # A lone log's folder may have been renamed.
        file = next(iter(files.values())) if len(names) == len(files) == 1 else files.get(name)
        if file is None:
            raise GraeError(
                f"{path}: the log {name} has no poses, only {listing(files, 3)}; "
                "give --root and --split of the logs that it was made from"
            )
        poses, rows = read_sheet(file, {})[0], logs == name
        if missing := [one for one in POSE_COLUMNS if one not in poses.column_names]:
            raise GraeError(f"{file}: is no file of poses, since it lacks {listing(missing, 7)}")
        order = np.argsort(known := _stamps_ns(poses, file))
        near = closest(stamps[rows], known[order])
        gaps = abs(np.append(known[order], -(2**62))[near] - stamps[rows])
        if (apart := gaps > MIN_STEP_S * 1e9).any():
            raise GraeError(
                f"{file}: has no pose at timestamp_ns {stamps[rows][apart][0]} of {path}; "
                "give --poses with those of the same log"
            )
        values[rows] = np.column_stack([poses[one].to_numpy() for one in POSE_COLUMNS])[order[near]]
    for ours, column in zip(POSE_COLUMNS.values(), values.T, strict=True):
        boxes = boxes.append_column(ours, pa.array(column))
    return boxes


def _submission(path: Path) -> pa.Table:
    logs, parts = load_pickle(path), []
    if not (isinstance(logs, dict) and all(isinstance(own, list) for own in logs.values())):
        raise GraeError(
            f"{path}: is no tracking submission, which has a list of frames for each log"
        )
    for name, frames in logs.items():
        for index, frame in enumerate(frames):
            try:
                parts.append(_submitted(str(name), frame))
            except (KeyError, TypeError, ValueError, IndexError, OverflowError) as error:
                cause = f"it lacks {error}" if isinstance(error, KeyError) else error
                raise GraeError(f"{path}: log {name}, frame {index}: {cause}") from None
    if not parts:
        raise GraeError(f"{path}: has no frames")
    return pa.concat_tables(parts, promote_options="permissive")


def _submitted(name: str, frame: dict[str, Any]) -> pa.Table:
    """One frame's rows. A frame without boxes has a blank one."""
    count = len(frame["name"])

    def numbers(key: str) -> np.ndarray:
        return np.array(frame[key], float).reshape(count, -1)

    rows = max(count, 1)
    columns: dict[str, Any] = {"log_id": [name] * rows} if name else {}
    columns["timestamp_ns"] = [int(frame["timestamp_ns"])] * rows
    if count:
        if "track_id" in frame:
            columns["track_id"] = list(map(str, frame["track_id"]))
        columns["category"] = list(map(str, frame["name"]))
        if "score" in frame:
            columns["score"] = numbers("score")[:, 0]
        geometry = np.column_stack([numbers(key) for key in ("translation_m", "size", "yaw")])
        columns |= zip(BOX, geometry.T, strict=True)
        if key := next((k for k in ("velocity_m_per_s", "velocity") if k in frame), None):
            columns |= zip(("vx", "vy"), numbers(key).T, strict=False)
        if "active" in frame:
            columns["predicted"] = numbers("active")[:, 0] == 0
    else:
        columns |= {"track_id": [""], "category": [""]} | {one: [np.nan] for one in BOX}
    return pa.table(columns)
