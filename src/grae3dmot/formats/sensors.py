"""A scene of several sensors from a scene for each, and back."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import MIN_STEP_S, Extras, Scene


def on_one_clock(sensors: dict[str, Scene]) -> Scene:
    """Join the scenes of one sequence's sensors. Frames less than 1 ms apart become one.

    Their extras have a row a frame, and a joint frame takes those of its earliest part.
    """
    parts = list(sensors.values())
    times, earliest = np.concatenate([part.timestamps_us for part in parts]), list[int]()
    for index in np.argsort(times, kind="stable").tolist():
        if not earliest or times[index] - times[earliest[-1]] >= MIN_STEP_S * 1e6:
            earliest.append(index)
    frames = np.searchsorted(times[earliest], times, "right") - 1
    given: list[Any] = [part.extras for part in parts]
    extras = {name: np.concatenate([own[name] for own in given]) for name in given[0]}
    if (numbers := extras.get("frame_numbers")) is not None:
        shared = numbers[earliest]
        if (numbers != shared[frames]).any() or (np.diff(shared) <= 0).any():
            del extras["frame_numbers"]  # the sensors don't count alike
    scene = replace(parts[0], timestamps_us=times[earliest], sensor_names=list(sensors))
    scene.extras = cast(Extras, {name: column[earliest] for name, column in extras.items()})
    scene.extras["sensor_frames"], boxes = np.zeros(len(scene), np.int64), []
    if scene.poses is not None:
        scene.poses = np.concatenate([p.poses for p in parts if p.poses is not None])[earliest]
    ends = np.cumsum([len(part) for part in parts])
    for index, (part, own) in enumerate(zip(parts, np.split(frames, ends[:-1]), strict=True)):
        scene.extras["sensor_frames"][own] |= 1 << index
        bits = np.full(len(part.detections), 1 << index)
        boxes.append(part.detections.with_(frames=own[part.detections.frames], sensor_bits=bits))
    scene.detections = Boxes.concatenate(boxes).in_frame_order()
    return scene


def on_own_clocks(scene: Scene) -> dict[str, Scene]:
    """Give a scene for each sensor that has frames: those, with their labels and no extras."""
    parts = {}
    for index, part in scene.by_sensor().items():
        looked = part.extras["looked"]
        parts[scene.sensor_names[index]] = replace(
            part,
            timestamps_us=part.timestamps_us[looked],
            poses=None if part.poses is None else part.poses[looked],
            detections=_on_frames(part.detections, looked),
            labels=None if part.labels is None else _on_frames(part.labels, looked),
            extras={},
        )
    return parts


def set_sensors(scene: Scene, other: Scene, frames: np.ndarray) -> None:
    """Give a scene the sensors of another, if it has any, whose frames are these of it, or -1."""
    if other.sensor_names:
        bits = np.zeros(len(scene) + 1, np.int64)  # the last is for frame -1
        bits[frames] = other.extras["sensor_frames"]
        scene.sensor_names = other.sensor_names
        scene.extras = scene.extras | {"sensor_frames": bits[:-1]}


def _on_frames(boxes: Boxes, kept: np.ndarray) -> Boxes:
    boxes = boxes[kept[boxes.frames]]
    return boxes.with_(frames=(np.cumsum(kept) - 1)[boxes.frames], sensor_bits=np.zeros(0))
