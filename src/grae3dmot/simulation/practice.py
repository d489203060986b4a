"""Practice scenes: a seeded mix of worlds, frame rates, frames of reference and detectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import (
    as_complex,
    as_xy,
    make_poses,
    quaternion_from_yaw,
    to_ego,
)
from grae3dmot.simulation.practice_detectors import View, clean, noisy, perfect
from grae3dmot.simulation.traffic import _rows, _without_collisions
from grae3dmot.simulation.worlds import (
    ALOFT_M,
    CLASS_NAMES,
    Setting,
    World,
    crowd,
    highway,
    street,
)

FRAMES = 40
_TINY_SHARE = 0.2
_WORLDS = {highway: 0.56, crowd: 0.19, street: 0.25}
_RATES_HZ = (2, 4, 5, 10, 20)
_HIGHWAY_RATE_SHARES = (0.42, 0.11, 0.13, 0.24, 0.1)
_TOWN_RATE_SHARES = (0.22, 0.1, 0.13, 0.4, 0.15)
_DETECTORS = (perfect, clean, noisy)
_DETECTOR_SHARES = (0.2, 0.15, 0.65)
_TINY_DETECTOR_SHARES = (0.5, 0.3, 0.2)


def practice_scenes(seed: int, count: int) -> Iterator[Scene]:
    """Labelled scenes with detections. A scene depends only on the seed and its own index.

    Each `meta` names the scene's world, detector and frame of reference, and says if it is tiny.
    """
    for index in range(count):
        yield _scene(f"simulated-{seed}-{index}", np.random.default_rng([seed, index]))


def _scene(name: str, rng: np.random.Generator) -> Scene:
    tiny = bool(rng.random() < _TINY_SHARE)
    build = list(_WORLDS)[rng.choice(len(_WORLDS), p=list(_WORLDS.values()))]
    rate_hz = rng.choice(
        _RATES_HZ, p=_HIGHWAY_RATE_SHARES if build is highway else _TOWN_RATE_SHARES
    )
    detector = _DETECTORS[rng.choice(3, p=_TINY_DETECTOR_SHARES if tiny else _DETECTOR_SHARES)]
    posed = rng.random() < (0.2 if tiny else 0.57)
    on_sensor = not posed and rate_hz >= 10 and rng.random() < 0.35
    tidy = rng.random() < (0.7 if tiny else 0.25)
    # Boxes written by hand have no sensor, so they never go out of range.
    boundless = not posed and detector is not noisy and rng.random() < (0.8 if tiny else 0.5)
    jitter = rng.uniform(-0.02, 0.02, FRAMES) * (not tidy and rng.random() < 0.5)
    timestamps_us = np.round((np.arange(FRAMES) + jitter - jitter[0]) * 1e6 / rate_hz)
    setting = Setting(
        timestamps_us / 1e6,
        tidy,
        ego_moves=on_sensor or rng.random() < 0.65,
        range_m=np.inf if boundless else rng.uniform(45, 110 if build is highway else 70),
        top_speed_mps=35.0 if on_sensor else 65.0,  # the ego's speed adds to an oncoming one's
    )

    labels = Boxes.of()
    while len(labels) < FRAMES // 4:  # all traffic may have passed unseen
        world = build(rng, setting)
        labels = _labels(rng, setting, world, tiny)
    detections = detector(rng, View(labels, world.ego, setting.range_m, 1 / rate_hz))
    detections, poses = _anonymous(rng, detections, 0.25), _poses(world)
    if on_sensor:
        labels, detections = (
            to_ego(_relative(boxes, world, setting.times), poses) for boxes in (labels, detections)
        )
    meta = {
        "world": build.__name__,
        "detector": detector.__name__,
        "frame": "sensor" if on_sensor else "world",
        "tiny": tiny,
    }
    return _named_scene(name, timestamps_us, poses if posed else None, detections, labels, meta)


def _anonymous(rng: np.random.Generator, boxes: Boxes, velocity_chance: float) -> Boxes:
    """Without any trace of the objects that they came from."""
    boxes = boxes[rng.permutation(len(boxes))].in_frame_order()
    velocities = boxes.velocities if rng.random() < velocity_chance else np.nan
    return Boxes.of(boxes.geometry, boxes.classes, boxes.scores, velocities, frames=boxes.frames)


def _poses(world: World) -> np.ndarray:
    positions = np.column_stack([as_xy(world.ego), np.zeros(len(world.ego))])
    return make_poses(positions, quaternion_from_yaw(world.ego_yaw))


def _named_scene(
    name: str,
    timestamps_us: np.ndarray,
    poses: np.ndarray | None,
    detections: Boxes,
    labels: Boxes,
    meta: dict[str, Any],
) -> Scene:
    return Scene(
        name,
        name,
        name,
        list(CLASS_NAMES),
        timestamps_us.astype(np.int64),
        poses,
        detections,
        labels,
        label_names=[f"{name}-{identity}" for identity in range(labels.ids.max(initial=-1) + 1)],
        meta=meta,
    )


def _labels(rng: np.random.Generator, setting: Setting, world: World, tiny: bool) -> Boxes:
    """The world's objects that are in range and run into nothing, numbered from zero."""
    boxes = Boxes.concatenate(world.parts)
    boxes.ids = np.arange(len(boxes)) // len(setting.times)
    # Until the end, `sources` holds the part that a box belongs to.
    boxes.sources = np.repeat(np.arange(len(world.parts)), [len(part) for part in world.parts])
    boxes = boxes[abs(as_complex(boxes.geometry) - world.ego[boxes.frames]) < setting.range_m]
    boxes = boxes[np.isin(boxes.ids, _unharmed(boxes, world, np.isfinite(setting.range_m)))]
    if not len(boxes):
        return boxes
    if tiny:
        boxes = _few(rng, boxes)
    if rng.random() < 0.45:
        boxes = _with_sudden_ends(rng, boxes, len(setting.times), 0.35 if tiny else 0.12)
    ids = np.unique(boxes.ids, return_inverse=True)[1]
    boxes = boxes.with_(ids=ids).in_frame_order()
    return boxes.with_(sources=np.arange(len(boxes)))


def _unharmed(boxes: Boxes, world: World, with_ego: bool) -> np.ndarray:
    """The ids that are left when, of two objects that would collide, the later one goes."""
    geometry = boxes.geometry.copy()
    geometry[boxes.classes == CLASS_NAMES.index("pedestrian"), 3:5] = 0.42  # boxes may overlap
    # Each level gets frames of its own, so that a bridge's traffic meets none below it.
    frames = boxes.frames + len(world.ego) * (geometry[:, 2] > ALOFT_M)
    bodies = [boxes.with_(geometry=geometry, frames=frames)]
    if with_ego:
        ego = _rows(world.ego, world.ego_yaw, (5.0, 2.0, 1.7))
        bodies.insert(0, Boxes.of(ego, frames=np.arange(len(ego))))
    return np.unique(_without_collisions(Boxes.concatenate(bodies)).ids)


def _few(rng: np.random.Generator, boxes: Boxes) -> Boxes:
    """One object and up to four of its nearest. A lone reversing car is as likely as a row."""
    part = rng.choice(np.unique(boxes.sources))
    chosen = rng.choice(np.flatnonzero(boxes.sources == part))
    present = boxes[boxes.frames == boxes.frames[chosen]]
    distance = np.linalg.norm(present.xy - boxes.xy[chosen], axis=1)
    if rng.random() < 0.5:  # its own convoy or group before the next lane
        distance += 1e4 * (present.sources != part)
    count = rng.choice([1, 2, 3, 4, 5], p=[0.3, 0.27, 0.18, 0.1, 0.15])
    return boxes[np.isin(boxes.ids, present.ids[np.argsort(distance)[:count]])]


def _with_sudden_ends(rng: np.random.Generator, boxes: Boxes, frames: int, share: float) -> Boxes:
    """Some objects vanish for good in plain view, and some appear there."""
    count = boxes.ids.max() + 1
    first = rng.integers(frames - 5, size=count) * (rng.random(count) < share)
    last = np.where(rng.random(count) < share, rng.integers(first + 3, frames), frames)
    return boxes[(boxes.frames >= first[boxes.ids]) & (boxes.frames <= last[boxes.ids])]


def _relative(boxes: Boxes, world: World, times: np.ndarray) -> Boxes:
    """With velocities relative to the moving and turning ego, on the world's axes."""
    rays = as_complex(boxes.geometry) - world.ego[boxes.frames]
    velocity, turning = (np.gradient(x, times)[boxes.frames] for x in (world.ego, world.ego_yaw))
    return boxes.with_(velocities=boxes.velocities - as_xy(velocity + 1j * turning * rays))
