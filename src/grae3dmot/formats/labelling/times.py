"""Times and poses for the frames of a labelling tool's file: its own, or those of another file."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene, check_times
from grae3dmot.formats.labelling.cells import cells_of
from grae3dmot.formats.labelling.frames import Frame, frames_of_scenes
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.table.times import read_times

_SAME_TIME_US = 500  # half of the least step between frames
_ADVICE = "give --poses with the table that the point clouds belong to, or --frame-rate"


def cloud_name(name: str) -> str:
    """Return a point cloud's name without its folders and its ending, as CVAT knows it."""
    return re.sub(r"(?i)\.(pcd|bin|ply|npy|la[sz]|feather)$", "", re.split(r"[/\\]", name)[-1])


def in_seconds(path: Path, frames: list[Frame], settings: ReadSettings) -> None:
    """Bring the frames' own timestamps into seconds, or replace them as --frame-rate says."""
    if settings.frame_rate:
        for frame in frames:
            frame.timestamp = f"{frame.number / settings.frame_rate:.6f}"
    if not any(frame.timestamp for frame in frames) or settings.frame_rate:
        return
    table = pa.table({"timestamp": [frame.timestamp for frame in frames]})
    cells = cells_of(path, table, lambda row: f"frame {frames[row].number}")
    times, sequences = read_times(cells, settings), np.array([f.sequence for f in frames])
    for name in np.unique(sequences):
        own = times.microseconds[sequences == name]
        check_times(own, str(path), times.assumed and settings.check_units, "; give --frame-rate")
    for frame, time in zip(frames, times.microseconds.tolist(), strict=True):
        frame.timestamp = f"{time / 1e6:.6f}"


def lacks_something(frames: list[Frame]) -> bool:
    """Say whether some frame has no time, or has no pose and may need one."""
    return any(not f.timestamp or (f.pose is None and not f.in_world) for f in frames)


def completed(path: Path, frames: list[Frame], scenes: list[Scene], by_time: bool) -> list[Frame]:
    """Give each frame the sequence, time and pose of its partner in `scenes`, if there are any.

    Partners have the same point cloud, or else with `by_time` the same time, or else the same
    number. A frame that has neither a partner nor boxes is left out.
    """
    known = frames_of_scenes(scenes)
    is_timed = all(frame.timestamp for frame in frames)
    if not known and not is_timed:
        raise GraeError(f"{path}: its frames have no times; {_ADVICE}")
    if not known or (by_time and is_timed and all(frame.pose is None for frame in known)):
        return frames
    partners, rule = _by_name(frames, known), "point cloud"
    if not any(partners):
        if by_time and is_timed:
            partners, rule = _by_time(frames, known), "time"
        else:
            partners, rule = _by_number(path, frames, known, scenes), "number"
    for frame, partner in zip(frames, partners, strict=True):
        if partner is None and frame.boxes:
            raise GraeError(
                f"{path}: frame {frame.name or frame.number} has boxes, and the file that gives "
                f"the times and poses has no single frame of that {rule}. "
                "Give --poses with a table that has a row for each point cloud"
            )
    return [
        replace(partner, number=frame.number, name=partner.name or frame.name, boxes=frame.boxes)
        for frame, partner in zip(frames, partners, strict=True)
        if partner
    ]


def _by_name(frames: list[Frame], known: list[Frame]) -> list[Frame | None]:
    """A name that several sequences have counts only below its sequence's folder."""
    named: dict[str, Frame | None] = {}
    for frame in filter(lambda frame: frame.name, known):
        for name in (cloud_name(frame.name), f"{frame.sequence}/{cloud_name(frame.name)}"):
            named[name] = None if name in named else frame
    return [named.get(frame.name) or named.get(cloud_name(frame.name)) for frame in frames]


def _by_time(frames: list[Frame], known: list[Frame]) -> list[Frame | None]:
    times, sequences = np.array([float(f.timestamp) for f in known]), [f.sequence for f in known]
    partners: list[Frame | None] = []
    for frame in frames:
        near = np.flatnonzero(abs(times - float(frame.timestamp)) * 1e6 < _SAME_TIME_US)
        own = [known[i] for i in near if len(near) == 1 or sequences[i] == frame.sequence]
        partners.append(own[0] if own else None)
    return partners


def _by_number(
    path: Path, frames: list[Frame], known: list[Frame], scenes: list[Scene]
) -> list[Frame | None]:
    if len(scenes) == 1 and "frame_numbers" in scenes[0].extras:
        numbered = {frame.number: frame for frame in known}
        return [numbered.get(frame.number) for frame in frames]
    if len(frames) != len(known):
        raise GraeError(
            f"{path}: has {len(frames)} frames, and the file that gives the times and poses has "
            f"{len(known)}, so they cannot be paired in order. Give --poses with a table that has "
            f"their names, such as {frames[0].name or frames[0].number!r}, in a frame_name column"
        )
    return list(known)
