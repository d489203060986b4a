"""A labelling tool's frames as a table, which every command reads."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Role, Scene
from grae3dmot.formats import format_of
from grae3dmot.formats.conversion import quaternions_of
from grae3dmot.formats.labelling.cells import cells_of, in_standard_units
from grae3dmot.formats.labelling.edits import ATTRIBUTES, Box, settle
from grae3dmot.formats.labelling.frames import Frame
from grae3dmot.formats.labelling.times import completed, in_seconds, lacks_something
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.columns import BOX, EGO_PLACE, EGO_QUATERNION
from grae3dmot.formats.table.poses import read_frames
from grae3dmot.formats.table.reader import Table
from grae3dmot.formats.unused import say_unheeded, say_unused

log = logging.getLogger(__name__)


def table_of_frames(
    path: Path, frames: list[Frame], source: Source, role: Role, rounding: float, are_ours: bool
) -> Table:
    """Complete and check the frames, which are in order. `rounding` is as for `settle`.

    Timestamps that `are_ours` are in seconds, whatever the options say of the file beside this one.
    """
    settings = source.settings
    if are_ours:
        settings = settings.model_copy(update={"time_unit": "s", "frame_rate": None})
    in_seconds(path, frames, settings)
    if lacks_something(frames):
        frames = completed(path, frames, _other_scenes(path, source), not settings.frame_rate)
    elif source.poses:
        say_unheeded(path, "--poses", "which has its own times and poses")
    sequences: dict[str, list[Box]] = defaultdict(list)
    for frame in frames:
        sequences[frame.sequence] += frame.boxes
    names = {name for boxes in sequences.values() for box in boxes for name in box.attributes}
    say_unused(path, sorted(names - ATTRIBUTES))
    for boxes in sequences.values():
        settle(boxes, rounding)

    has_ids = role != "detections" or source.may_be_tracks
    if path in source.corrections:  # among detections, only a person's boxes have ids
        for frame in frames:
            frame.boxes = [box for box in frame.boxes if box.name]
    # A frame without boxes has a blank row. A prediction is no detection.
    rows: list[tuple[int, Box | None]] = []
    for index, frame in enumerate(frames):
        kept = [box for box in frame.boxes if has_ids or not box.attributes["predicted"]]
        rows += [(index, box) for box in kept] if kept else [(index, None)]

    def place(row: int) -> str:
        frame, box = frames[rows[row][0]], rows[row][1]
        return f"frame {frame.name or frame.number}" + (f": object {box.track}" if box else "")

    columns = _box_columns([box for _, box in rows], role, has_ids, lambda r: f"{path}: {place(r)}")
    indices = pa.array([index for index, _ in rows], pa.int64())
    shared = {name: column.take(indices) for name, column in _frame_columns(path, frames).items()}
    first = {name: shared.pop(name) for name in ("sequence", "timestamp") if name in shared}
    return in_standard_units(
        cells_of(path, pa.table(first | columns | shared), place), source, role
    )


def _other_scenes(path: Path, source: Source) -> list[Scene]:
    """Those of --poses, or else of the file that this one is read beside."""
    if path in source.corrections or (source.scenes and not source.poses):
        return list(source.scenes)
    others = (source.poses, source.detections, source.labels)
    if (other := next((one for one in others if one and one != path), None)) is None:
        return []
    if other == source.poses and format_of(other, None).keeps_columns:  # which needs no boxes
        return read_frames(other, source.settings)
    own = Source(settings=source.settings)
    return [scene for scene, _ in format_of(other, None).read_boxes(other, own).results]


def _frame_columns(path: Path, frames: list[Frame]) -> dict[str, pa.Array]:
    columns = {"timestamp": pa.array([float(frame.timestamp) for frame in frames], pa.float64())}
    if any(frame.sequence for frame in frames):
        columns["sequence"] = pa.array([frame.sequence for frame in frames])
    if any(frame.pose is not None for frame in frames):
        poses = np.array([np.eye(4) if frame.pose is None else frame.pose for frame in frames])
        values = np.column_stack([poses[:, :3, 3], quaternions_of(poses)])
        columns |= zip((*EGO_PLACE, *EGO_QUATERNION), map(pa.array, values.T), strict=True)
    elif not all(frame.in_world for frame in frames):
        log.warning("%s: has no poses, so its sensor is taken to stand still; see --poses", path)
    if any(frame.name for frame in frames):
        columns["frame_name"] = pa.array([frame.name for frame in frames])
    return columns


def _box_columns(
    boxes: list[Box | None], role: Role, has_ids: bool, place: Callable[[int], str]
) -> dict[str, Any]:
    numbers = np.full((len(boxes), len(BOX) + 3), np.nan)
    for row, box in enumerate(boxes):
        try:
            numbers[row] = _numbers(box) if box else np.nan
        except (TypeError, ValueError):
            raise GraeError(
                f"{place(row)}: its score or its velocity is not made of numbers"
            ) from None
    scores, *geometry, vx, vy = numbers.T
    columns: dict[str, Any] = {}
    ids = [box.name if box else "" for box in boxes]
    if role != "detections" and any(box and not box.name for box in boxes):
        row = next(row for row, box in enumerate(boxes) if box and not box.name)
        raise GraeError(f"{place(row)}: is a detection, which has no id, and {role} need one")
    if has_ids and (any(ids) or role != "detections"):
        columns["track_id"] = pa.array(ids, pa.string())
    classes = [box and (box.attributes.get("box_class") or box.label) for box in boxes]
    columns["class"] = pa.array([name and str(name) for name in classes], pa.string())
    columns |= {"score": scores} if role != "labels" else {}
    columns |= zip(BOX, geometry, strict=True)
    columns |= {"vx": vx, "vy": vy} if np.isfinite(vx).any() else {}
    for mark in ("predicted", "locked") if "track_id" in columns else ():
        if any(marks := [bool(box and box.attributes[mark]) for box in boxes]):
            columns[mark] = marks
    return columns


def _numbers(box: Box) -> list[float]:
    velocity = box.attributes.get("velocity")
    velocity = velocity.split() if isinstance(velocity, str) else velocity
    # A lone number is a speed, whose direction is unknown.
    vx, vy, *_ = velocity if isinstance(velocity, list) and len(velocity) > 1 else [math.nan] * 2
    return [1.0 if box.score is None else float(box.score), *box.geometry, float(vx), float(vy)]
