"""A file of detections, in any format, on the frames and classes of the tracks' scenes."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import Scene
from grae3dmot.formats.interface import Results
from grae3dmot.formats.sensors import set_sensors
from grae3dmot.formats.table.pairing import paired_classes

log = logging.getLogger(__name__)


def with_detections(tracked: Results, detected: Results, path: Path) -> list[tuple[Scene, Boxes]]:
    """Give the tracks' scenes the detections from `path`, and say which are left out."""
    results, given = list(tracked), {s.name: (s, boxes) for s, boxes in detected if len(s)}
    if len(given) == len(results) == 1 and "" in (*given, results[0][0].name):
        given = {results[0][0].name: given.popitem()[1]}
    classes = sorted({name for scene, _ in results for name in scene.class_names})
    elsewhere, foreign, shared = sum(len(boxes) for _, boxes in given.values()), set(), False
    for index, (scene, tracks) in enumerate(results):
        if scene.name not in given or not len(scene):
            continue
        other, boxes = given[scene.name]
        scene, _ = results[index] = _on_frames_of(other, scene, tracks)
        frames = frames_near(other.timestamps_us, scene.timestamps_us)
        boxes = boxes.with_(frames=frames[boxes.frames])[frames[boxes.frames] >= 0]
        elsewhere, shared = elsewhere - len(boxes), shared or bool((frames >= 0).any())
        names = paired_classes(other.class_names, classes)
        scene.class_names = scene.class_names + sorted({*classes} - {*scene.class_names})
        kinds = np.array([scene.class_names.index(n) if n in classes else -1 for n in names], int)
        foreign |= {names[kind] for kind in np.unique(boxes.classes) if kinds[kind] < 0}
        scene.detections = boxes.with_(classes=kinds[boxes.classes])[kinds[boxes.classes] >= 0]
        set_sensors(scene, other, frames)
    if given and any(len(scene) for scene, _ in results) and not shared:
        raise GraeError(
            f"{path}: shares no frame with the tracks; both need the same sequences and clock"
        )
    if elsewhere:
        log.warning("%s: %d boxes are in frames that the tracks lack; left out", path, elsewhere)
    if foreign:
        log.warning("%s: no track has class %s; left out", path, listing(sorted(foreign)))
    return results


def _on_frames_of(other: Scene, scene: Scene, tracks: Boxes) -> tuple[Scene, Boxes]:
    """Move the tracks onto the detections' frames and poses, since a table of tracks lacks the
    frames that have none. Tracks at a lower rate, or with more to say, keep their own."""
    frames = frames_near(scene.timestamps_us, other.timestamps_us)
    steps = np.diff(frames)
    if (
        (frames < 0).any()
        or (steps == 0).any()
        or (other.poses is None and scene.poses is not None)
    ):
        return scene, tracks
    if len(steps) and np.median(steps) > 1:
        return replace(scene, poses=None if other.poses is None else other.poses[frames]), tracks
    moved = replace(other, name=scene.name, class_names=scene.class_names, meta=scene.meta)
    if (covariances := scene.extras.get("place_covariances")) is not None:
        moved.extras = moved.extras | {"place_covariances": covariances}
    return moved, tracks.with_(frames=frames[tracks.frames])


def frames_near(times: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Find the frame of `known` at each time, within a third of the shorter step, or -1."""
    frames = np.searchsorted(known[:-1] + np.diff(known) // 2, times)
    steps = [np.median(np.diff(own)) for own in (times, known) if len(own) > 1]
    return np.where(abs(known[frames] - times) <= min(steps, default=0) / 3, frames, -1)
