"""mmdetection3d's predictions since its release 1.0.0rc0. A box stands on its bottom centre."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import read_json
from grae3dmot.core.scene import Role
from grae3dmot.core.spatial.geometry import wrap
from grae3dmot.formats.detectors import frame_files
from grae3dmot.formats.detectors.frames import DetectedFrame, frames_in, table_of_frames
from grae3dmot.formats.detectors.torch_pickle import stand_in
from grae3dmot.formats.safe_pickle import load_pickle
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.reader import Table
from grae3dmot.formats.unused import say_unused

log = logging.getLogger(__name__)
# Where a frame's dict may keep its boxes: since release 1.1, as a data sample has it, and before.
_INNER = ("pred_instances_3d", "_pred_instances_3d", "pts_bbox", "img_bbox")
_KEYS = {"bboxes_3d", "boxes_3d", "scores_3d", "labels_3d", "box_type_3d"}
_KEYS |= {"name", "score", "location", "dimensions", "rotation_y", "sample_idx"}  # for KITTI


def as_table(path: Path, source: Source, role: Role) -> Table:
    """Read a folder of JSON files that are named after their point clouds, or one file."""
    files = sorted(frame_files(path), key=_natural) if path.is_dir() else [path]
    if not files:
        raise GraeError(f"{path}: has no JSON file of mmdetection3d's predictions")
    frames, keys = [], set[str]()

    def read(entry: Any, otherwise: object) -> DetectedFrame:
        inner = next((entry[key] for key in _INNER if key in entry), entry)
        keys.update(key for key in map(str, inner) if key[:1] != "_")
        return _frame(inner, _name(entry, otherwise))

    for file in files:
        is_json = file.suffix.lower() == ".json"
        loaded = read_json(file, object) if is_json else load_pickle(file, stand_in)
        if not isinstance(loaded, dict):
            frames += frames_in(file, loaded, read)
            continue
        if file == path:
            log.warning("%s: is one frame; for a drive, give the folder that holds all", path)
        frames += frames_in(file, [loaded], read, [file.stem])
    say_unused(path, sorted(keys - _KEYS))
    return table_of_frames(path, frames, source, role)


def _natural(file: Path) -> list[str]:
    return [part.zfill(20) for part in re.split(r"(\d+)", file.name)]


def _name(entry: Any, otherwise: object) -> object:
    """The frame's point cloud or image, or else its index in the data set."""
    file = entry.get("lidar_path") or entry.get("img_path")
    indices = np.ravel(entry.get("sample_idx", []))  # KITTI's layout repeats it for each box
    return file if isinstance(file, str) else indices[0] if len(indices) else otherwise


def _frame(entry: Any, name: object) -> DetectedFrame:
    if "rotation_y" in entry:  # as its KITTI metric dumps them
        boxes = np.column_stack([entry["location"], entry["dimensions"], entry["rotation_y"]])
        frame, axes = DetectedFrame.of(name, boxes, entry["score"], entry["name"]), "Camera"
    else:
        boxes, axes = entry["boxes_3d" if "boxes_3d" in entry else "bboxes_3d"], "LiDAR"
        if isinstance(boxes, dict):  # an object of a class such as LiDARInstance3DBoxes
            boxes, axes = boxes["tensor"], type(boxes).__name__.removesuffix("Instance3DBoxes")
        elif isinstance(entry.get("box_type_3d"), str):
            axes = entry["box_type_3d"]
        frame = DetectedFrame.of(name, boxes, entry["scores_3d"], entry["labels_3d"])
    frame.boxes = _on_our_axes(frame.boxes, axes)
    return frame


def _on_our_axes(boxes: np.ndarray, axes: str) -> np.ndarray:
    x, y, z, length, width, height, yaw, vx, vy = boxes.T
    if axes == "Camera":  # x right, y down, z forward; the yaw turns about y, from x
        x, y, z, width, height = z, -x, -y, height, width
        yaw, vx, vy = wrap(-yaw - np.pi / 2), vy, -vx
    elif axes == "Depth":  # x right, y forward, z up
        x, y, yaw, vx, vy = y, -x, wrap(yaw - np.pi / 2), vy, -vx
    elif axes != "LiDAR":
        raise ValueError(f"its boxes are of type {axes!r}, not LiDAR, Camera or Depth")
    return np.column_stack([x, y, z + height / 2, length, width, height, yaw, vx, vy])
