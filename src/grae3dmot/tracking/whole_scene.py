"""Tracking a scene that was read from files, a frame at a time."""

from collections.abc import Callable, Iterable

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.scene import Scene
from grae3dmot.tracking.engine.detections import NO_POSE, detections_of
from grae3dmot.tracking.inputs import ego_centres
from grae3dmot.tracking.result import presented
from grae3dmot.tracking.sequence import TrackedSequence

Progress = Callable[[range], Iterable[int]]
_CARRIED_S = 2.0  # the longest that a track is predicted while the detector is not looking


def track_scene(
    sequence: TrackedSequence, scene: Scene, progress: Progress, details: bool
) -> Boxes:
    """A frame that the detector didn't look at gets predictions, and counts as no miss."""
    sequence.reset()
    present = [scene.class_names[k] for k in np.unique(scene.detections.classes)]
    sequence.set_classes(scene.class_names, present)
    detections = detections_of(scene.detections, sequence.classes)
    bounds = np.searchsorted(scene.detections.frames, np.arange(len(scene) + 1)).tolist()
    times, ego = scene.times_s.tolist(), ego_centres(scene.poses, len(scene)).tolist()
    looked = scene.extras.get("looked", np.ones(len(scene), bool)).tolist()
    wanted = slice(None if details else 7)
    reports, last = sequence.latest.reports, None
    parts = [presented(reports, 0.0, NO_POSE, len(scene.class_names))[wanted]]
    for frame in progress(range(len(scene))):
        elapsed_s = 0.0 if last is None else times[frame] - last
        if looked[frame]:
            boxes = detections[bounds[frame] : bounds[frame + 1]]
            reports = sequence.advance(boxes, elapsed_s, ego[frame])
            last, elapsed_s = times[frame], 0.0
        shown = reports if elapsed_s <= _CARRIED_S else reports[:0]
        parts.append(presented(shown, elapsed_s, NO_POSE, len(scene.class_names))[wanted])
    columns = list(map(np.concatenate, zip(*parts, strict=True)))
    frames = np.repeat(np.arange(-1, len(scene)), [len(part[0]) for part in parts])
    columns[5:6] = frames, columns[5].astype(np.uint8)  # before the flags
    return (DetailedBoxes if details else Boxes)(*columns)
