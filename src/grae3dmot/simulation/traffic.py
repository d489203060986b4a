"""Vehicles that park, cruise, stop and turn, and crowds that walk, around a moving ego."""

from dataclasses import dataclass

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import (
    as_complex,
    as_xy,
    make_poses,
    quaternion_from_yaw,
    wrap,
)
from grae3dmot.core.spatial.overlap import overlap_area
from grae3dmot.core.spatial.search import touching

Rng = np.random.Generator


@dataclass(frozen=True)
class Kind:
    """A class of road user: its usual length, width and height, and how it moves."""

    size_m: tuple[float, float, float]
    speed_mps: float
    share: float  # of all objects
    parked: float  # the share that never moves
    group: int = 1  # the most that travel together
    lookalike: str = ""  # the class that a detector confuses it with
    rare: bool = True  # a detector has had few examples of it


class Kinds:
    """A data set's classes. Each array has a row for each class, in the order of `names`."""

    def __init__(self, **kinds: Kind) -> None:
        self.names, self.all = list(kinds), list(kinds.values())
        self.sizes_m = np.array([kind.size_m for kind in self.all])
        self.shares = np.array([kind.share for kind in self.all])
        self.rare = np.array([kind.rare for kind in self.all])
        self.lookalikes = np.array([self.names.index(k.lookalike or n) for n, k in kinds.items()])


NUSCENES_KINDS = Kinds(
    bicycle=Kind((1.7, 0.6, 1.3), 4.0, 0.09, 0.3, 2, "motorcycle"),
    bus=Kind((11.0, 2.9, 3.5), 7.0, 0.07, 0.2, 1, "truck"),
    car=Kind((4.6, 1.9, 1.7), 9.0, 0.40, 0.4, 1, "truck", rare=False),
    motorcycle=Kind((2.1, 0.8, 1.5), 8.0, 0.09, 0.3, 1, "bicycle"),
    pedestrian=Kind((0.7, 0.7, 1.75), 1.3, 0.18, 0.15, 5, rare=False),
    trailer=Kind((12.0, 2.9, 3.8), 6.0, 0.07, 0.6, 1, "truck"),
    truck=Kind((7.0, 2.5, 2.9), 8.0, 0.10, 0.4, 1, "trailer"),
)
WAYMO_KINDS = Kinds(
    vehicle=Kind((4.7, 2.1, 1.8), 9.0, 0.62, 0.4, rare=False),
    pedestrian=Kind((0.9, 0.85, 1.75), 1.3, 0.2, 0.15, 5, rare=False),
    cyclist=Kind((1.8, 0.85, 1.75), 4.5, 0.18, 0.1, 2, "pedestrian"),
)


def simulate(
    name: str,
    rng: Rng,
    kinds: Kinds,
    frames: int,
    rate_hz: float,
    objects: int = 30,
    radius_m: float = 50.0,
) -> Scene:
    """Make a scene with labels alone. Of `objects`, those that would collide are left out."""
    times = (np.arange(frames) + rng.uniform(-0.01, 0.01, frames)) / rate_hz
    ego, ego_yaw = wander(rng, times, 6.0, rng.uniform(-np.pi, np.pi))
    ego += complex(*rng.uniform(300, 1500, 2))
    paths = [path_geometry(ego, ego_yaw, (5.0, 2.2, 1.7))]
    classes = [-1]
    while len(paths) <= objects:
        index = int(rng.choice(len(kinds.names), p=kinds.shares / kinds.shares.sum()))
        kind, meets = kinds.all[index], rng.integers(frames)
        heading = ego_yaw[meets] + np.pi / 2 * rng.choice([0, 0, 2, 2, 1, 3]) + rng.normal(0, 0.1)
        path, yaw = wander(rng, times, kind.speed_mps * (rng.random() > kind.parked), heading)
        offset = 0.85 * radius_m * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
        path += ego[meets] + offset - path[meets]
        for member in range(rng.integers(1, kind.group + 1)):
            apart = member * 1.3 * kind.size_m[1] * np.exp(1j * rng.normal(heading + 1.6, 0.5))
            size = kind.size_m * rng.lognormal(0, 0.08, 3)
            paths.append(path_geometry(path + apart * 1.4, yaw, tuple(size)))
            classes.append(index)
    boxes = Boxes.of(
        np.concatenate(paths),
        np.repeat(classes, frames),
        ids=np.repeat(np.arange(len(paths)), frames),
        frames=np.tile(np.arange(frames), len(paths)),
    )
    velocities = [np.gradient(as_complex(p), times) if frames > 1 else [0j] for p in paths]
    boxes.velocities = as_xy(np.concatenate(velocities))
    near = abs(as_complex(boxes.geometry) - ego[boxes.frames]) < radius_m
    boxes = without_collisions(boxes[near])
    return Scene(
        name,
        name,
        name,
        list(kinds.names),
        1_600_000_000_000_000 + int(rng.integers(10**7)) * 10**6 + (times * 1e6).astype(np.int64),
        make_poses(np.column_stack([as_xy(ego), np.zeros(frames)]), quaternion_from_yaw(ego_yaw)),
        labels=boxes[boxes.classes >= 0].in_frame_order(),
        label_names=[f"{name}-{identity}" for identity in range(len(paths))],
    )


def wander(
    rng: Rng, times: np.ndarray, speed: float, heading: float
) -> tuple[np.ndarray, np.ndarray]:
    """Draw an (F,) complex path in metres and its (F,) yaw, for a usual speed in m/s.

    Every three seconds it picks a new speed, perhaps zero, and perhaps begins a turn.
    """
    knots = np.arange(-rng.uniform(0, 3), times[-1] + 3, 3.0)
    targets = speed * rng.uniform(0.5, 1.4) * rng.uniform(0.8, 1.2, len(knots))
    speeds = np.interp(times, knots, targets * (rng.random(len(knots)) > 0.2))
    turning = rng.normal(0, 0.45, len(knots)) * (rng.random(len(knots)) < 0.3)
    steps = np.diff(times, prepend=times[0])
    rate = np.interp(times, knots, turning) * np.minimum(speeds / (0.5 * speed + 1e-9), 1)
    yaw = heading + np.cumsum(rate * steps)
    return np.cumsum(speeds * steps * np.exp(1j * (yaw - rate * steps / 2))), yaw


def path_geometry(path: np.ndarray, yaw: np.ndarray, size: tuple[float, ...]) -> np.ndarray:
    """Return the (F, 7) geometry of a box on the ground that follows an (F,) complex path."""
    standing = np.tile([size[2] / 2, *size], (len(path), 1))
    return np.column_stack([as_xy(path), standing, wrap(yaw)])


def without_collisions(boxes: Boxes) -> Boxes:
    """Of two objects that ever overlap, leave out the one with the higher id."""
    i, j = touching(boxes.geometry, boxes.frames, boxes.geometry, boxes.frames)
    i, j = i[i < j], j[i < j]
    hit = overlap_area(boxes.geometry[i], boxes.geometry[j]) > 0.05
    removed: set[int] = set()
    for first, second in np.unique(np.column_stack([boxes.ids[i[hit]], boxes.ids[j[hit]]]), axis=0):
        if first not in removed:
            removed.add(second)
    return boxes[~np.isin(boxes.ids, list(removed))]
