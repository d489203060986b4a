"""Fusing the sensors of a whole scene, once for each of its frames."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from grae3dmot.core.scene import Scene
from grae3dmot.tracking.engine.detections import NO_POSE, classes_of, detections_by_frame
from grae3dmot.tracking.engine.state import ESTIMATE
from grae3dmot.tracking.sensors.fusion import Fusion


def noted_frames(
    scene: Scene,
    frames: Iterable[int],
    fusion: Fusion,
    estimates_at: Callable[[int, int], np.ndarray],
) -> Iterator[tuple[list[np.ndarray], float, int]]:
    """Bring the fusion to each frame, and yield the latest estimates, its time and its bits.

    `estimates_at(sensor, frame)` gives rows of ESTIMATE. It is called for each sensor's own frames.
    """
    latest = [np.zeros(0, ESTIMATE) for name in scene.sensor_names if fusion.index_of(name) >= 0]
    given = (scene.extras["sensor_frames"] * scene.extras.get("looked", True)).tolist()
    times, classes = scene.times_s.tolist(), classes_of(range(len(scene.class_names)))
    boxes = {k: detections_by_frame(own, classes) for k, own in scene.by_sensor().items()}
    for frame in frames:
        pose = NO_POSE if scene.poses is None else scene.poses[frame]
        for sensor in (k for k in range(len(latest)) if given[frame] >> k & 1):
            latest[sensor] = estimates_at(sensor, frame)
            fusion.note(sensor, times[frame], boxes[sensor][frame], pose, len(classes))
        yield latest, times[frame], given[frame]


def fused_frames(
    scene: Scene,
    frames: Iterable[int],
    fusion: Fusion,
    classes: np.ndarray,
    estimates_at: Callable[[int, int], np.ndarray],
) -> Iterator[np.ndarray]:
    """Yield each frame's rows of REPORT. `classes` are rows of CLASS."""
    for latest, now_s, given in noted_frames(scene, frames, fusion, estimates_at):
        yield fusion.fused(latest, now_s, classes, scene.class_names, given)
