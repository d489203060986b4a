"""Boxes as labelling tools hold them: by frame, in the ego's frame, with one class a track."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from grae3dmot.core.boxes import LOCKED, Boxes
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import to_ego
from grae3dmot.formats.conversion import id_texts
from grae3dmot.formats.interface import Results
from grae3dmot.formats.labelling.edits import STAMP, Box, stamp

log = logging.getLogger(__name__)
_DIGITS = 6  # as in a table


@dataclass
class Frame:
    """One point cloud's boxes. A file that was read may lack all but the number."""

    number: int  # counted through all sequences of the file
    name: str = ""  # of its point cloud
    sequence: str = ""
    timestamp: str = ""  # in seconds when written; as the file spells it when read
    pose: np.ndarray | None = None  # (4, 4) world from ego
    in_world: bool = False  # it has no pose, and is known to need none
    boxes: list[Box] = field(default_factory=list)


def frames_of_scenes(scenes: list[Scene]) -> list[Frame]:
    """List all frames, without boxes. A lone table's own frame numbers are kept."""
    frames: list[Frame] = []
    for scene in scenes:
        numbers = scene.extras.get("frame_numbers") if len(scenes) == 1 else None
        if numbers is None or (numbers < 0).any():
            numbers = np.arange(len(scene)) + len(frames)
        for index, time in enumerate(scene.timestamps_us.tolist()):
            name = scene.frame_names[index] if scene.frame_names else ""
            pose = None if scene.poses is None else scene.poses[index]
            seconds = f"{time / 1e6:.6f}"
            frames.append(Frame(int(numbers[index]), name, scene.name, seconds, pose, pose is None))
    return frames


def frames_to_write(results: Results, title: str) -> list[Frame]:
    """List all frames with their boxes, and say what the format called `title` has no room for."""
    pairs = list(results)
    frames, start = frames_of_scenes([scene for scene, _ in pairs]), 0
    for scene, boxes in pairs:
        for index, box in zip(boxes.frames.tolist(), _described(scene, boxes), strict=True):
            frames[start + index].boxes.append(box)
        start += len(scene)
    _number_tracks(frames)
    if any(isinstance(boxes, DetailedBoxes) for _, boxes in pairs):
        log.warning("%s has no room for the columns of --details", title)
    return frames


def _described(scene: Scene, boxes: Boxes) -> list[Box]:
    if scene.poses is not None:
        boxes = to_ego(boxes, scene.poses)
    names, classes = id_texts(scene, boxes.ids), [scene.class_names[k] for k in boxes.classes]
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for name, own in zip(names, classes, strict=True):
        votes[name][own] += 1
    labels = {name: counts.most_common(1)[0][0] for name, counts in votes.items() if name}
    numbers = np.column_stack([boxes.geometry, boxes.scores, boxes.velocities]).round(_DIGITS) + 0
    marks = np.column_stack([(boxes.sources < 0) & (boxes.ids >= 0), boxes.flagged(LOCKED)])
    described = []
    for name, own, (*geometry, score, vx, vy), (predicted, locked) in zip(
        names, classes, numbers.tolist(), marks.tolist(), strict=True
    ):
        attributes: dict[str, Any] = {"score": score, "predicted": predicted, "locked": locked}
        box = Box("", labels.get(name, own), geometry, attributes, name)
        if vx == vx and vy == vy:
            attributes["velocity"] = [vx, vy]
        if own != box.label:
            attributes["box_class"] = own
        attributes[STAMP] = stamp(box)
        described.append(box)
    return described


def _number_tracks(frames: list[Frame]) -> None:
    """Give each track and each detection a number of its own: its id, if all ids can serve."""
    boxes = [box for frame in frames for box in frame.boxes]
    sequences = (frame.sequence for frame in frames for _ in frame.boxes)
    keys = [
        (own, box.name or row) for row, (own, box) in enumerate(zip(sequences, boxes, strict=True))
    ]
    numbers = {key: str(index) for index, key in enumerate(dict.fromkeys(keys))}
    names = {box.name for box in boxes}
    can_serve = len(names) == len(numbers) and all(map(_is_small_number, names))
    for box, key in zip(boxes, keys, strict=True):
        box.track = box.name if can_serve else numbers[key]


def _is_small_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 10 and str(int(text)) == text
