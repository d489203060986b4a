"""Detections and labels on the frames and classes of a file of tracks.

A score moves the tracks onto the labels' frames instead, but a correction needs the detections'.
"""

import logging
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.report import labels_of
from grae3dmot.formats.interface import Results
from grae3dmot.formats.table.pairing import paired_classes, poses_at
from grae3dmot.reviewing.detections import frames_near, with_detections

log = logging.getLogger(__name__)


def with_all_detections(
    tracked: list[tuple[Scene, Boxes]], detected: Results, path: Path
) -> list[tuple[Scene, Boxes]]:
    """As `with_detections`, but also with those of a class that no track has."""
    detected = list(detected)
    names = sorted({name for scene, _ in detected for name in scene.class_names})
    for scene, _ in tracked:
        _add_classes(scene, names)
    return with_detections(tracked, detected, path)


def add_labels(scenes: list[Scene], labelled: list[Scene], path: Path) -> None:
    """Give the scenes the labels of those with their names, and poses if only those have them."""
    given, shown, left_out = {other.name: other for other in labelled if len(other)}, 0, 0
    if len(given) == len(scenes) == 1 and "" in (*given, scenes[0].name):
        given = {scenes[0].name: given.popitem()[1]}
    for scene in (scene for scene in scenes if scene.name in given and len(scene)):
        labels = labels_of(other := given[scene.name])
        classes = _add_classes(scene, other.class_names)[labels.classes]
        frames = frames_near(other.timestamps_us, scene.timestamps_us)[labels.frames]
        scene.labels = labels.with_(classes=classes, frames=frames)[frames >= 0]
        scene.label_names = other.label_names
        shown, left_out = shown + len(scene.labels), left_out + int((frames < 0).sum())
        if scene.poses is None:
            scene.poses = poses_at(scene.timestamps_us, other)
    if left_out and not shown:
        raise GraeError(f"{path}: shares no frame with the tracks; both need the same clock")
    if not shown:
        log.warning("%s: has no labels in the sequences that are shown", path)
    if left_out:
        log.warning("%s: %d labels are in frames that the tracks lack; not shown", path, left_out)


def _add_classes(scene: Scene, names: list[str]) -> np.ndarray:
    """Add those of which the scene has no synonym. Returns each one's index among its classes."""
    names = paired_classes(names, scene.class_names)
    scene.class_names = list(dict.fromkeys([*scene.class_names, *names]))
    return np.array([*map(scene.class_names.index, names)], np.int64)
