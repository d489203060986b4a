"""A detector's frames as a table, with times from their names, a rate, or a table of poses."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import Role
from grae3dmot.formats.conversion import quaternions_of
from grae3dmot.formats.labelling.cells import cells_of, in_standard_units
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.columns import BOX, EGO_PLACE, EGO_QUATERNION, SECONDS
from grae3dmot.formats.table.poses import read_frames
from grae3dmot.formats.table.reader import Table

log = logging.getLogger(__name__)
# A prefix, and then seconds with their fraction, or any whole number.
_NAME = re.compile(
    r"(.*?)[-_./ ]*(?:(?<!\d)(\d{10}[-_]\d{1,9}|\d{1,10}\.\d{1,12})|(?<!\d)(\d{1,19}))", re.ASCII
)
_ENDING = re.compile(r"(\.(pcd|bin|ply|npy|la[sz]|jpe?g|png))+$", re.IGNORECASE)
_UNIT_BY_DIGITS = {10: "s", 13: "ms", 16: "us", 19: "ns"}  # of a date in our time
_ADVICE = "give --frame-rate, or --poses with a table of each frame_name and its timestamp"


@dataclass
class DetectedFrame:
    """One point cloud's boxes on our axes, in the sensor's frame."""

    name: str
    boxes: np.ndarray  # (N, 9) centre, length, width, height, yaw, vx, vy; the last two may be NaN
    scores: np.ndarray
    classes: list[str]

    @classmethod
    def of(cls, name: Any, boxes: Any, scores: Any, classes: Any) -> "DetectedFrame":
        """Check anything array-like, where a box has 7 numbers or, with its velocity, 9."""
        given, scores, classes = np.array(boxes, float), np.array(scores, float), np.array(classes)
        rows = np.full((scores.size, 9), np.nan)
        if given.size or scores.size:
            if given.shape not in ((len(rows), 7), rows.shape) or classes.shape != (len(rows),):
                raise ValueError(
                    f"has boxes of shape {given.shape}, {scores.size} scores and {classes.size} "
                    "classes; each box needs 7 or 9 numbers, a score and a class"
                )
            rows[:, : given.shape[1]] = given
        return cls(str(name), rows, scores.ravel(), classes.astype(str).tolist()[: len(rows)])


def frames_in(
    path: Path,
    entries: Any,
    read: Callable[[Any, object], DetectedFrame],
    names: Sequence[str] = (),
) -> list[DetectedFrame]:
    """Apply `read` to each entry of a list with its name or else its index, and report a fault."""
    if not isinstance(entries, list) or not entries:
        raise GraeError(f"{path}: is not a list with a dict for each frame")
    frames = []
    for index, entry in enumerate(entries):
        try:
            frames.append(read(entry, names[index] if names else index))
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            cause = f"lacks {error}" if isinstance(error, KeyError) else error
            place = f"entry {index}: " * (len(entries) > 1)
            raise GraeError(f"{path}: {place}{cause}") from None
    return frames


def table_of_frames(
    path: Path, given: Iterable[DetectedFrame], source: Source, role: Role
) -> Table:
    """Give the frames their sequences, times and poses, and check them as a table is."""
    if role != "detections":
        raise GraeError(f"{path}: holds detections, not {role}; run grae track")
    named: dict[str, DetectedFrame] = {}
    for frame in given:  # a test on several GPUs repeats some frames, with the same result
        if named.setdefault(frame.name, frame).scores.shape != frame.scores.shape:
            raise GraeError(f"{path}: has two different frames named {frame.name!r}")
    frames, names = list(named.values()), list(named)
    if source.poses is None:
        of_frame = _by_names(path, names, source.settings)
    else:
        of_frame = _by_poses(path, names, source)
    if not any(of_frame["sequence"]):
        del of_frame["sequence"]
    # A frame without boxes has a blank row.
    indices = np.repeat(np.arange(len(frames)), [max(len(f.scores), 1) for f in frames])
    blank = np.full((1, 10), np.nan)
    parts = [np.column_stack([f.scores, f.boxes]) if len(f.scores) else blank for f in frames]
    columns = {name: pa.array(values).take(indices) for name, values in of_frame.items()}
    columns["frame_name"] = pa.array(names).take(indices)
    columns["class"] = pa.array([name for frame in frames for name in frame.classes or [""]])
    values = np.concatenate(parts).T.round(6)  # of single precision
    columns |= zip(("score", *BOX, "vx", "vy"), map(pa.array, values), strict=True)
    if np.isnan(values[8]).all():
        del columns["vx"], columns["vy"]

    def place(row: int) -> str:
        return f"frame {names[indices[row]]}, box {row - np.searchsorted(indices, indices[row])}"

    table = in_standard_units(cells_of(path, pa.table(columns), place), source, role)
    if numbers := [name for name in table.classes if name.isdecimal()]:
        log.warning(
            "%s: the classes %s are indices into the model's list; name them as in "
            "--class-map 0=car,1=truck, since the tracker's weights know classes by name",
            *(path, listing(numbers, 20)),
        )
    return table


def _parsed(names: list[str]) -> list[tuple[str, str]] | None:
    """Each name's prefix and number, if the names count or time the frames of a few sequences."""
    found = [_NAME.fullmatch(_ENDING.sub("", name)) for name in names]
    parsed = [(m[1], re.sub("[-_]", ".", m[2] or m[3])) for m in found if m]
    is_telling = len(set(parsed)) == len(names) and len(dict(parsed)) <= max(len(names) // 2, 1)
    return parsed if is_telling else None


def _by_names(path: Path, names: list[str], settings: ReadSettings) -> dict[str, Any]:
    if (parsed := _parsed(names)) is None:
        if not settings.frame_rate:
            raise GraeError(f"{path}: its frames have no times; {_ADVICE}")
        log.info("%s: its frames' names have no numbers, so they are taken in order", path)
        parsed = [("", str(index)) for index in range(len(names))]
    sequences, texts = map(list, zip(*parsed, strict=True))
    if len(distinct := sorted(set(sequences))) > 1:
        log.info("%s: by the frames' names, its sequences are %s", path, listing(distinct))
    else:
        sequences = [""] * len(names)
    numbers = np.array(texts, float)
    unit = settings.time_unit or _UNIT_BY_DIGITS.get(len(str(int(min(numbers)))))
    unit = unit or ("s" if "." in "".join(texts) else None)
    if settings.frame_rate:
        counts = np.argsort(np.argsort(numbers)) if unit else np.array(texts, np.int64)
        return {"sequence": sequences, "frame": counts, "timestamp": counts / settings.frame_rate}
    if unit is None:
        raise GraeError(f"{path}: its frames have numbers and no times; {_ADVICE}")
    log.info("%s: its frames' names are read as their times, in %s", path, unit)
    return {"sequence": sequences, "timestamp": (numbers * SECONDS[unit]).round(6)}


def _by_poses(path: Path, names: list[str], source: Source) -> dict[str, Any]:
    """Find each frame in the table of --poses, by its point cloud's name or else its number."""
    assert source.poses is not None
    scenes = read_frames(source.poses, source.settings)
    places: dict[str, list[tuple[int, int]]] = {}
    for index, scene in enumerate(scenes):
        numbers = scene.extras.get("frame_numbers", np.zeros(0)).astype(np.int64).tolist()
        for frame, name in enumerate(scene.frame_names or map(str, numbers)):
            for spelling in {name, _plain(name)}:
                places.setdefault(spelling, []).append((index, frame))
    matches = {name: places.get(name) or places.get(_plain(name), []) for name in names}
    if lost := [name for name in names if len(matches[name]) != 1]:
        raise GraeError(
            f"{source.poses}: has no single frame {listing(map(repr, lost), 3)} of {path}; it "
            "needs a row for each point cloud, with its name in a column frame_name"
        )
    found = [(scenes[s], frame) for s, frame in (matches[name][0] for name in names)]
    columns: dict[str, Any] = {
        "sequence": [scene.name for scene, _ in found],
        "timestamp": [scene.timestamps_us[frame] / 1e6 for scene, frame in found],
    }
    if poses := [scene.poses[frame] for scene, frame in found if scene.poses is not None]:
        values = np.column_stack([np.array(poses)[:, :3, 3], quaternions_of(np.array(poses))])
        columns |= zip((*EGO_PLACE, *EGO_QUATERNION), values.T, strict=True)
    return columns


def _plain(name: str) -> str:
    """Without its folders, its ending, and the first zeros, which a spreadsheet drops."""
    return _ENDING.sub("", re.split(r"[/\\]", name)[-1]).lstrip("0")
