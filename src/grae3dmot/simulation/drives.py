"""Drives: scenes that stand in for real recordings, with a hard detector and imperfect labels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_xy, wrap
from grae3dmot.simulation.hard_detector import detect_and_label
from grae3dmot.simulation.practice import _anonymous, _labels, _named_scene, _poses
from grae3dmot.simulation.practice_detectors import View, _drift
from grae3dmot.simulation.sensor import Sensor
from grae3dmot.simulation.towns import town
from grae3dmot.simulation.worlds import Setting, World, crowd, highway

_WORLDS = {town: 0.8, highway: 0.15, crowd: 0.05}
_RATES_HZ = {2: 0.68, 4: 0.04, 5: 0.05, 10: 0.2, 20: 0.03}
_DURATION_S, _MOST_FRAMES = 20, 100


def drive_scenes(seed: int, count: int) -> Iterator[Scene]:
    """Labelled scenes with detections and poses. Each depends only on the seed and its index."""
    for index in range(count):
        yield _drive(f"simulated-drive-{seed}-{index}", np.random.default_rng([seed, index, 1]))


def _drive(name: str, rng: np.random.Generator) -> Scene:
    build = list(_WORLDS)[rng.choice(len(_WORLDS), p=list(_WORLDS.values()))]
    rate_hz = rng.choice(list(_RATES_HZ), p=list(_RATES_HZ.values()))
    if build is highway and rng.random() < 0.7:
        rate_hz = 10
    timestamps_us = np.arange(min(_DURATION_S * rate_hz, _MOST_FRAMES)) * 10**6 // rate_hz
    range_m = rng.uniform(45, 100 if build is highway else 70)
    setting = Setting(
        timestamps_us / 1e6,
        tidy=False,
        ego_moves=rng.random() < 0.88,
        range_m=range_m,
        top_speed_mps=35.0,
        closest_m=0.65,
        cycling=0.04,
    )
    sensor = Sensor.drawn(rng, rate_hz)
    labels = boxes = Boxes.of()
    while min(len(labels), len(boxes)) < len(timestamps_us):
        world = build(rng, setting)
        if len(things := _labels(rng, setting, _varied(rng, world), tiny=False)):
            # The view changes with time, and above all with the ego's travel.
            steps_s = 0.35 / rate_hz + abs(np.gradient(world.ego)).clip(max=15 / rate_hz) / 8
            view = View(things, world.ego, range_m, steps_s)
            boxes, labels = detect_and_label(rng, view, sensor)
    labels, boxes = _as_recorded(rng, view, world, [labels, boxes])
    labels.ids = np.unique(labels.ids, return_inverse=True)[1]
    boxes = _anonymous(rng, boxes, 0.45 if rate_hz < 10 else 0.15)
    meta = {"world": build.__name__, "detector": "camera" if sensor.is_camera else "lidar"}
    return _named_scene(name, timestamps_us, _poses(world), boxes, labels, meta)


def _varied(rng: np.random.Generator, world: World) -> World:
    """Trucks, buses and trailers come in many sizes."""
    parts = []
    for part in world.parts:
        geometry, frames = part.geometry.copy(), len(world.ego)
        shrinking = np.repeat(rng.uniform(-0.35, 0.08, len(part) // frames), frames)
        geometry[:, 2:6] *= np.exp(np.outer(shrinking * (geometry[:, 3] > 5.6), [0.6, 1, 0.5, 0.6]))
        parts.append(part.with_(geometry=geometry))
    return replace(world, parts=parts)


def _as_recorded(
    rng: np.random.Generator, view: View, world: World, parts: list[Boxes]
) -> list[Boxes]:
    """On sloping ground, placed by poses that drift, and perhaps only ahead of the ego."""
    ego = Boxes.of(np.zeros((len(view.ego), 7)), ids=0, frames=np.arange(len(view.ego)))
    x, y, turn, pitch, roll = (_drift(rng, view, ego, memory_s) for memory_s in (8, 8, 3, 1, 1))
    drift_m, slope = rng.exponential(0.08), complex(*rng.normal(0, 0.015, 2))
    half_view = rng.uniform(0.6, 1.6) if rng.random() < 0.12 else np.inf
    recorded = []
    for boxes in parts:
        rays, frames, geometry = view.rays(boxes), boxes.frames, boxes.geometry.copy()
        geometry[:, :2] += drift_m * as_xy((x + 1j * y)[frames] + 0.02j * turn[frames] * rays)
        geometry[:, 2] += ((view.ego[frames] + rays) * slope).real
        geometry[:, 2] += 0.002 * (rays * (pitch + 1j * roll)[frames]).real
        inside = abs(wrap(np.angle(rays) - world.ego_yaw[frames])) < half_view
        recorded.append(boxes.with_(geometry=geometry)[inside & (abs(rays) < view.range_m)])
    return recorded
