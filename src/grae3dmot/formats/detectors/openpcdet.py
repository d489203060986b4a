"""OpenPCDet's `result.pkl`. Its boxes are as ours: centre, length, width, height and heading."""

from pathlib import Path
from typing import Any

from grae3dmot.core.scene import Role
from grae3dmot.formats.detectors.frames import DetectedFrame, frames_in, table_of_frames
from grae3dmot.formats.safe_pickle import load_pickle
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.reader import Table
from grae3dmot.formats.unused import say_unused

_KEYS = {"frame_id", "boxes_lidar", "score", "name", "pred_labels"}  # the last repeats `name`


def as_table(path: Path, source: Source, role: Role) -> Table:
    """Read the list that has a dict for each frame."""
    frames = frames_in(path, entries := load_pickle(path), _frame)
    say_unused(path, sorted({str(key) for entry in entries for key in entry} - _KEYS))
    return table_of_frames(path, frames, source, role)


def _frame(entry: Any, _: object) -> DetectedFrame:
    return DetectedFrame.of(entry["frame_id"], entry["boxes_lidar"], entry["score"], entry["name"])
