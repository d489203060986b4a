"""Rigs: drives that several detectors watch, each at its own rate and with its own view."""

from collections.abc import Iterator

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_xy, wrap
from grae3dmot.simulation.detection import perceive, report
from grae3dmot.simulation.detector import View
from grae3dmot.simulation.drives import drawn_detector, labelled
from grae3dmot.simulation.scenes import labels_of, named_scene, set_on_ground
from grae3dmot.simulation.traffic import Rng
from grae3dmot.simulation.worlds import Setting, highway, town

_TICKS_HZ, _TICKS = 20, 200  # each sensor gives every so many ticks a frame
_RATES_HZ = (2, 5, 10)
_FURTHER_SENSORS = "camera", "camera", "lidar"  # are drawn from these; the first is a lidar
_HIGHWAY_SHARE, _NARROW_SHARE, _SILENT_SHARE = 0.2, 0.4, 0.2
_RANGE_ERROR = 0.03  # the spread of the share by which all of a camera's ranges are off


def rig_scenes(seed: int, count: int) -> Iterator[Scene]:
    """Yield labelled scenes with two or three sensors. Each depends only on seed and index."""
    for index in range(count):
        yield _rig(f"simulated-rig-{seed}-{index}", np.random.default_rng([seed, index, 2]))


def _rig(name: str, rng: Rng) -> Scene:
    ticks = np.arange(_TICKS)
    setting = Setting(
        ticks / _TICKS_HZ, False, ego_moves=True, range_m=rng.uniform(45, 70), top_speed_mps=35.0
    )
    objects = Boxes.of()
    while len(objects) < _TICKS:
        world = (highway if rng.random() < _HIGHWAY_SHARE else town)(rng, setting)
        objects = labels_of(rng, setting, world)
    view = View(
        objects, world.ego, setting.range_m, 0.35 / _TICKS_HZ + abs(np.gradient(world.ego)) / 8
    )
    kinds = ["lidar", *map(str, rng.choice(_FURTHER_SENSORS, rng.integers(1, 3)))]
    sensor_frames, boxes, labels = np.zeros(_TICKS, np.int64), [], []
    for index, kind in enumerate(kinds):
        detector, modesty = drawn_detector(rng, kind, rate_hz := rng.choice(_RATES_HZ))
        things, evidence, is_real = perceive(rng, view, detector)
        things.ids[len(objects) :] += index << 12  # each sensor has decoys of its own
        labels.append(labelled(rng, view, things, evidence + modesty * is_real))
        own = report(rng, view, detector, things, evidence)
        looks = (ticks + rng.integers(_TICKS_HZ)) % (_TICKS_HZ // rate_hz) == 0
        if index and rng.random() < _SILENT_SHARE:
            looks &= abs(ticks - rng.integers(_TICKS)) > _TICKS / 6
        if index and rng.random() < _NARROW_SHARE:
            bearings = np.angle(view.rays(own)) - world.ego_yaw[own.frames]
            own = own[abs(wrap(bearings - np.pi * (rng.random() < 0.3))) < rng.uniform(0.5, 1.6)]
        if kind == "camera":
            own.xy[:] += as_xy(view.rays(own)) * rng.normal(0, _RANGE_ERROR)
        own.velocities[:] = np.nan
        own.sensor_bits[:] = 1 << index
        boxes.append(own[looks[own.frames]])
        sensor_frames |= looks << index
    detections, truth = _on_frames(boxes, sensor_frames), _on_frames(labels, sensor_frames)
    truth.ids = np.unique(truth.ids, return_inverse=True)[1]
    truth = truth[np.unique(np.column_stack([truth.frames, truth.ids]), True, axis=0)[1]]
    poses, kept = set_on_ground(rng, world, [truth, detections], False), sensor_frames > 0
    times_us = ticks[kept] * 10**6 // _TICKS_HZ
    scene = named_scene(name, times_us, poses[kept], detections, truth, {"world": "rig"})
    scene.sensor_names = [f"{kind} {index}" for index, kind in enumerate(kinds)]
    scene.extras["sensor_frames"] = sensor_frames[kept]
    return scene


def _on_frames(parts: list[Boxes], sensor_frames: np.ndarray) -> Boxes:
    """Join boxes, and number their frames among the ticks at which some sensor gave one."""
    boxes, kept = Boxes.concatenate(parts).in_frame_order(), sensor_frames > 0
    boxes = boxes[kept[boxes.frames]]
    return boxes.with_(frames=(np.cumsum(kept) - 1)[boxes.frames], sources=np.arange(len(boxes)))
