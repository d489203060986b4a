"""A detector's output: CasA's or OpenPCDet's `result.pkl`, or an `Objects` file."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import HARD, Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.outputs import head
from grae3dmot.formats.safe_pickle import load_pickle
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import REFINE_ADVICE, Source
from grae3dmot.formats.unused import say_unused
from grae3dmot.formats.waymo import CLASSES
from grae3dmot.formats.waymo.objects import TRACKS_MARK, Segment, context_name, read_objects

NO_TIME = -1
_KEYS = {"name", "score", "boxes_lidar", "seq_id", "frame_id", "metadata"}


def read_detections(path: Path, source: Source) -> dict[str, Segment]:
    """Segments by name. Those of a pickle have frame numbers, and NO_TIME where it gives none."""
    if path.suffix not in (".pkl", ".pickle"):
        segments, are_ours = read_objects(path), head(path, len(TRACKS_MARK)) == TRACKS_MARK
        parts = [(s, s.boxes) for s in segments.values() if s.boxes is not None]
        # CenterPoint writes no ids. Some tools write one dummy, or a new one for each box.
        tracked = [s for s, boxes in parts if 1 < len(s.id_names) < (boxes.ids >= 0).sum() / 2]
        if tracked and not source.may_be_tracks:
            raise GraeError(
                f"{path}: segment {tracked[0].name}: holds tracks, not detections; {REFINE_ADVICE}"
            )
        are_meant = are_ours or any(boxes.flagged(HARD).any() for _, boxes in parts)
        for _, boxes in () if tracked or (are_meant and source.may_be_tracks) else parts:
            boxes.ids[:] = -1
        return segments
    frames: dict[str, dict[int, tuple[int, Boxes]]] = defaultdict(dict)
    entries = load_pickle(path)
    if not isinstance(entries, list):
        raise GraeError(f"{path}: is not a list with a dict for each frame")
    keys = set[str]()
    for index, entry in enumerate(entries):
        try:
            name, frame, time = _frame_of(entry)
            # Distributed testing repeats some frames, with the same result.
            frames[name][frame] = time, _boxes_of(entry, source.settings)
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            cause = f"lacks {error}" if isinstance(error, KeyError) else error
            raise GraeError(f"{path}: entry {index}: {cause}") from None
        keys.update(map(str, entry))
        entries[index] = None
    say_unused(path, sorted(keys - _KEYS))
    return {name: _segment(name, frames.pop(name)) for name in sorted(frames)}


def _frame_of(entry: Any) -> tuple[str, int, int]:
    metadata = entry.get("metadata")
    time = int(metadata["timestamp_micros"]) if isinstance(metadata, dict) else NO_TIME
    if "seq_id" in entry:
        return context_name(str(entry["seq_id"])), int(entry["frame_id"]), time
    name, _, frame = str(entry["frame_id"]).rpartition("_")
    return context_name(name), int(frame), time


def _boxes_of(entry: Any, settings: ReadSettings) -> Boxes:
    scores, rows = np.asarray(entry["score"], float), np.asarray(entry["boxes_lidar"], float)
    if not scores.size and not rows.size:
        return Boxes.of()
    if rows.shape not in ((len(scores), 7), (len(scores), 9)) or len(entry["name"]) != len(scores):
        raise ValueError(
            f"boxes_lidar has shape {rows.shape}; it needs 7 or 9 numbers a score and name"
        )
    given, index = np.unique(np.asarray(entry["name"], str), return_inverse=True)
    names = [settings.class_name(name) for name in given]
    if unknown := set(names) - set(CLASSES):
        raise ValueError(f"class {listing(unknown)} is not Waymo's; map it with --class-map")
    classes = np.array([CLASSES.index(name) for name in names])[index]
    return Boxes.of(rows[:, :7], classes, scores, rows[:, 7:] if rows[:, 7:].size else np.nan)


def _segment(name: str, frames: dict[int, tuple[int, Boxes]]) -> Segment:
    numbers = sorted(frames)
    parts = [frames[number][1] for number in numbers]
    boxes = Boxes.concatenate(parts)
    boxes.frames = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    times = np.array([frames[number][0] for number in numbers], np.int64)
    return Segment(name, times, boxes, frame_numbers=np.array(numbers), world_speeds=False)
