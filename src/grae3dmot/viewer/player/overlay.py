"""Detections and labels on the frames and classes of a file of tracks.

A score moves the tracks onto the labels' frames instead, but a correction needs their own.
"""

import logging
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.formats.conversion import closest
from grae3dmot.formats.interface import Results
from grae3dmot.formats.table.pairing import paired_classes, poses_at

log = logging.getLogger(__name__)


def overlay(scenes: list[Scene], others: Results, path: Path) -> list[tuple[Scene, Boxes]]:
    """For each scene, give the other file's scene of its name, and those boxes in its own terms.

    The scenes gain the classes and the poses that they lack.
    """
    given = {other.name: (other, boxes) for other, boxes in others if len(other)}
    if len(given) == len(scenes) == 1 and "" in (*given, scenes[0].name):
        given = {scenes[0].name: given.popitem()[1]}
    found, left_out = [], 0
    for scene in scenes:
        other, boxes = given.get(scene.name, (scene, Boxes.of()))
        if len(boxes) and len(scene):
            names = paired_classes(other.class_names, scene.class_names)
            scene.class_names = list(dict.fromkeys([*scene.class_names, *names]))
            kinds = np.array([*map(scene.class_names.index, names), -1])
            frames = _frames_near(other.timestamps_us, scene.timestamps_us)[boxes.frames]
            boxes = boxes.with_(classes=kinds[boxes.classes], frames=frames)[frames >= 0]
            left_out += np.count_nonzero(frames < 0)
            if scene.poses is None:
                scene.poses = poses_at(scene.timestamps_us, other)
        found.append((other, boxes))
    if left_out and not any(len(boxes) for _, boxes in found):
        raise GraeError(f"{path}: shares no frame with the tracks; both need the same clock")
    if not given.keys() & {scene.name for scene in scenes}:
        log.warning("%s: has none of the sequences that are shown", path)
    if left_out:
        log.warning("%s: %d boxes are in frames that the tracks lack; not shown", path, left_out)
    return found


def _frames_near(times_us: np.ndarray, known_us: np.ndarray) -> np.ndarray:
    """The frame of `known_us` at each time, within a third of the shorter step; -1 for none."""
    frames = closest(times_us, known_us)
    steps = [np.median(np.diff(own)) for own in (times_us, known_us) if len(own) > 1]
    return np.where(abs(known_us[frames] - times_us) <= min(steps, default=0) / 3, frames, -1)
