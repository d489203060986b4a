"""A file of detections, in any format, on the frames and classes of the tracks' scenes."""

import logging
from pathlib import Path

import numpy as np

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import Scene
from grae3dmot.formats.interface import Results
from grae3dmot.formats.sensors import set_sensors
from grae3dmot.formats.table.pairing import paired_classes

log = logging.getLogger(__name__)


def add_detections(scenes: list[Scene], detected: Results, path: Path) -> None:
    """Give the scenes their detections, and poses if only those have them. Say what is left out."""
    given = {scene.name: (scene, boxes) for scene, boxes in detected if len(scene)}
    if len(given) == len(scenes) == 1 and "" in (*given, scenes[0].name):
        given = {scenes[0].name: given.popitem()[1]}
    tracked = sorted({name for scene in scenes for name in scene.class_names})
    elsewhere, foreign, shared = sum(len(boxes) for _, boxes in given.values()), set(), False
    for scene in (scene for scene in scenes if scene.name in given and len(scene)):
        other, boxes = given[scene.name]
        frames = _nearest_frames(other.timestamps_us, scene.timestamps_us)
        boxes = boxes.with_(frames=frames[boxes.frames])[frames[boxes.frames] >= 0]
        elsewhere, shared = elsewhere - len(boxes), shared or bool((frames >= 0).any())
        names = paired_classes(other.class_names, tracked)
        scene.class_names = scene.class_names + sorted({*tracked} - {*scene.class_names})
        kinds = np.array([scene.class_names.index(n) if n in tracked else -1 for n in names], int)
        foreign |= {names[kind] for kind in np.unique(boxes.classes) if kinds[kind] < 0}
        scene.detections = boxes.with_(classes=kinds[boxes.classes])[kinds[boxes.classes] >= 0]
        set_sensors(scene, other, frames)
        own = _nearest_frames(scene.timestamps_us, other.timestamps_us)
        if scene.poses is None and other.poses is not None and (own >= 0).all():
            scene.poses = other.poses[own]
    if given and any(map(len, scenes)) and not shared:
        raise GraeError(
            f"{path}: shares no frame with the tracks; both need the same sequences and clock"
        )
    if elsewhere:
        log.warning("%s: %d boxes are in frames that the tracks lack; left out", path, elsewhere)
    if foreign:
        log.warning("%s: no track has class %s; left out", path, listing(sorted(foreign)))


def _nearest_frames(times: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Find the frame of `known` at each time, within a third of the shorter step, or -1."""
    frames = np.searchsorted(known[:-1] + np.diff(known) // 2, times)
    steps = [np.median(np.diff(own)) for own in (times, known) if len(own) > 1]
    return np.where(abs(known[frames] - times) <= min(steps, default=0) / 3, frames, -1)
