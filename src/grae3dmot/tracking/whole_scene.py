"""Tracking a scene that was read from files, a frame at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.tracking.associators.baselines import Kalman
from grae3dmot.tracking.engine.detections import NO_POSE, detections_by_frame
from grae3dmot.tracking.engine.state import REPORT, typed
from grae3dmot.tracking.inputs import ego_centres
from grae3dmot.tracking.kalman_scene import kalman_frames
from grae3dmot.tracking.result import presented
from grae3dmot.tracking.sensors.rig import Rig
from grae3dmot.tracking.sensors.scenes import fused_frames
from grae3dmot.tracking.sequence import TrackedSequence

Progress = Callable[[range], Iterable[int]]
CARRIED_S = 2.0  # the longest that a track is predicted while the detector is not looking
_HELD_BYTES = 1 << 20  # of rows of REPORT, which are then turned into columns


class FrameInput(NamedTuple):
    """A frame of a scene, as a sequence takes it."""

    boxes: np.ndarray  # of DETECTION
    time_s: float
    ego: complex
    looked: bool  # whether the detector was run on it


def track_scene(rig: Rig, scene: Scene, progress: Progress, details: bool) -> Boxes:
    """A frame that the detector didn't look at gets predictions, and counts as no miss."""
    estimates_at, frames = started(rig, scene), progress(range(len(scene)))
    if rig.fuses:
        output = fused_frames(scene, frames, rig.fusion, rig.first.classes, estimates_at)
        return boxes_of(((reports, 0.0) for reports in output), scene, details)
    if type(rig.first.associator) is Kalman and np.all(scene.extras.get("looked", True)):
        gathered = SceneOutput(scene, details)
        for reports, counts in kalman_frames(rig.first, scene, frames):
            gathered.add(reports, 0.0, counts)
        return alone(gathered.boxes(), scene)
    return alone(boxes_of(own_frames(rig.first, scene, frames), scene, details), scene)


def alone(boxes: Boxes, scene: Scene) -> Boxes:
    """Mark a lone sensor's tracks as its own, if it has a name."""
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
        sequence.advance(boxes[sensor][frame], times[frame], rig.fusion.origin(sensor, pose))
        return sequence.estimates()

    return estimates_at


def inputs_of(scene: Scene, classes: np.ndarray) -> list[FrameInput]:
    """List a lone sensor's frames. `classes` are rows of CLASS."""
    ego = ego_centres(scene.poses, len(scene)).tolist()
    looked = scene.extras.get("looked", np.ones(len(scene), bool)).tolist()
    columns = detections_by_frame(scene, classes), scene.times_s.tolist(), ego, looked
    return list(map(FrameInput._make, zip(*columns, strict=False)))


def own_frames(
    sequence: TrackedSequence, scene: Scene, frames: Iterable[int]
) -> Iterator[tuple[np.ndarray, float]]:
    """Track a lone sensor's frames, and yield each one's rows of REPORT and how old they are."""
    inputs = inputs_of(scene, sequence.classes)
    for frame in frames:
        boxes, time_s, ego, looked = inputs[frame]
        try:
            if looked:
                sequence.advance(boxes, time_s, ego)
        except GraeError as error:
            raise GraeError(f"frame {frame} of {scene.name or 'the input'}: {error}") from None
        yield carried(sequence, time_s)


def carried(sequence: TrackedSequence, now_s: float) -> tuple[np.ndarray, float]:
    """Give the latest rows of REPORT, unless they are too old, and their age in seconds."""
    last, reports, _, _ = sequence.latest
    elapsed_s = 0.0 if last is None else now_s - last
    return reports if elapsed_s <= CARRIED_S else reports[:0], elapsed_s


def boxes_of(frames: Iterable[tuple[np.ndarray, float]], scene: Scene, details: bool) -> Boxes:
    """Join each frame's rows of REPORT, moved on by its seconds, as boxes in the world frame."""
    output = SceneOutput(scene, details)
    for frame in frames:
        output.add(*frame)
    return output.boxes()


class SceneOutput:
    """Gathers a scene's tracks frame by frame, and turns them into columns many at a time."""

    def __init__(self, scene: Scene, details: bool) -> None:
        self._class_count, self._details = len(scene.class_names), details
        self._parts: list[tuple[np.ndarray, ...]] = []
        self._counts: list[int] = []  # of each frame's rows
        self._held, self._elapsed_s = bytearray(), list[float]()  # of the frames not yet in a part

    def add(self, reports: np.ndarray, elapsed_s: float, counts: Sequence[int] = ()) -> None:
        """Take the next frame's rows of REPORT, which are to be moved on by these seconds.

        With `counts` they are several frames', each with so many rows.
        """
        self._held += reports.tobytes()
        self._counts += counts or [len(reports)]
        self._elapsed_s += [elapsed_s] * (len(counts) or 1)
        if len(self._held) > _HELD_BYTES:
            self._present()

    def boxes(self) -> Boxes:
        """Give all frames' tracks, in the world frame."""
        self._present()
        columns = list(map(np.concatenate, zip(*self._parts, strict=True)))
        flags, sources, bits, _ = columns[5:9]
        numbers = np.arange(len(self._counts)).repeat(self._counts)
        columns[5:9] = numbers, flags.astype(np.uint8), sources
        return (DetailedBoxes if self._details else Boxes)(*columns, sensor_bits=bits)

    def _present(self) -> None:
        counts = self._counts[len(self._counts) - len(self._elapsed_s) :]
        elapsed_s = np.array(self._elapsed_s, float).repeat(counts)
        columns = presented(typed(self._held, REPORT), elapsed_s, NO_POSE, self._class_count)
        self._parts.append(columns if self._details else columns[:9])
        self._held, self._elapsed_s = bytearray(), []
