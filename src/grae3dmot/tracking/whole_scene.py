"""Tracking a scene that was read from files, a frame at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.scene import Scene
from grae3dmot.tracking.engine.detections import NO_POSE, detections_by_frame
from grae3dmot.tracking.engine.state import REPORT
from grae3dmot.tracking.inputs import ego_centres
from grae3dmot.tracking.result import presented
from grae3dmot.tracking.sensors.rig import Rig
from grae3dmot.tracking.sensors.scenes import fused_frames
from grae3dmot.tracking.sequence import TrackedSequence

Progress = Callable[[range], Iterable[int]]
CARRIED_S = 2.0  # the longest that a track is predicted while the detector is not looking


def track_scene(rig: Rig, scene: Scene, progress: Progress, details: bool) -> Boxes:
    """A frame that the detector didn't look at gets predictions, and counts as no miss."""
    estimates_at, frames = started(rig, scene), progress(range(len(scene)))
    if rig.fuses:
        output = fused_frames(scene, frames, rig.fusion, rig.first.classes, estimates_at)
        return boxes_of(((reports, 0.0) for reports in output), scene, details)
    boxes = boxes_of(own_frames(rig.first, scene, frames), scene, details)
    boxes.sensor_bits[:] = len(scene.sensor_names)
    return boxes


def started(rig: Rig, scene: Scene) -> Callable[[int, int], np.ndarray]:
    """Reset the rig for a scene. Gives the function that tracks a sensor's frame, to estimates."""
    rig.reset()
    present = [scene.class_names[k] for k in np.unique(scene.detections.classes)]
    rig.first.set_classes(scene.class_names, present)
    for name in scene.sensor_names:
        rig.index_of(name)
    own = scene.by_sensor() if rig.fuses else {}
    boxes = {k: detections_by_frame(own[k], rig.first.classes) for k in own}
    times = scene.times_s.tolist()

    def estimates_at(sensor: int, frame: int) -> np.ndarray:
        sequence, pose = (
            rig.sequences[sensor],
            NO_POSE if scene.poses is None else scene.poses[frame],
        )
        sequence.track(boxes[sensor][frame], times[frame], rig.fusion.origin(sensor, pose))
        return sequence.estimates()

    return estimates_at


def own_frames(
    sequence: TrackedSequence, scene: Scene, frames: Iterable[int]
) -> Iterator[tuple[np.ndarray, float]]:
    """Track a lone sensor's frames, and yield each one's rows of REPORT and how old they are."""
    boxes = detections_by_frame(scene, sequence.classes)
    times, ego = scene.times_s.tolist(), ego_centres(scene.poses, len(scene)).tolist()
    looked = scene.extras.get("looked", np.ones(len(scene), bool)).tolist()
    for frame in frames:
        if looked[frame]:
            sequence.track(boxes[frame], times[frame], ego[frame])
        last, reports, *_ = sequence.latest
        elapsed_s = 0.0 if last is None else times[frame] - last
        yield reports if elapsed_s <= CARRIED_S else reports[:0], elapsed_s


def boxes_of(frames: Iterable[tuple[np.ndarray, float]], scene: Scene, details: bool) -> Boxes:
    """Join each frame's rows of REPORT, moved on by its seconds, as boxes in the world frame."""
    wanted, parts = slice(None if details else 9), []
    for reports, elapsed_s in chain([(np.zeros(0, REPORT), 0.0)], frames):
        parts.append(presented(reports, elapsed_s, NO_POSE, len(scene.class_names))[wanted])
    columns = list(map(np.concatenate, zip(*parts, strict=True)))
    numbers = np.repeat(np.arange(-1, len(scene)), [len(part[0]) for part in parts])
    flags, sources, bits, _ = columns[5:9]
    columns[5:9] = numbers, flags.astype(np.uint8), sources
    return (DetailedBoxes if details else Boxes)(*columns, sensor_bits=bits)
