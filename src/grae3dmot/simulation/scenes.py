"""The steps from a world to a labelled scene that drives and practice scenes share."""

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Meta, Scene
from grae3dmot.core.spatial.geometry import as_complex, as_xy, make_poses, quaternion_from_yaw
from grae3dmot.simulation.traffic import NUSCENES_KINDS, Rng, path_geometry, without_collisions
from grae3dmot.simulation.worlds import ALOFT_M, Setting, World

_SUDDEN_END_CHANCE = 0.45  # that some of a scene's objects appear or vanish in plain view
_BODY_M = 0.42  # the width of a person, whose box may overlap a neighbour's
_STEEPEST = 0.12  # the grade of a hill, in metres a metre
_HILL_LENGTHS_M = (150, 1500)  # from one crest to the next


def labels_of(rng: Rng, setting: Setting, world: World, tiny: bool = False) -> Boxes:
    """Return the objects that are in range and run into nothing; if `tiny`, at most five."""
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
    if rng.random() < _SUDDEN_END_CHANCE:
        boxes = _with_sudden_ends(rng, boxes, len(setting.times), 0.35 if tiny else 0.12)
    boxes = boxes.with_(ids=np.unique(boxes.ids, return_inverse=True)[1]).in_frame_order()
    return boxes.with_(sources=np.arange(len(boxes)))


def set_on_ground(
    rng: Rng, world: World, parts: list[Boxes], hilly: bool, tilt: float = 0.0
) -> np.ndarray:
    """Raise the boxes in place onto sloping ground, and return the ego's (F, 4, 4) poses on it.

    `tilt` is the spread of the whole ground's grade, in metres a metre.
    """
    slope, grade = complex(*rng.normal(0, tilt, 2)), hilly * rng.uniform(0.02, _STEEPEST)
    wave = 2 * np.pi / rng.uniform(*_HILL_LENGTHS_M) * np.exp(1j * rng.normal(0, 0.7))
    phase = rng.uniform(0, 2 * np.pi)

    def height_m(points: np.ndarray) -> np.ndarray:
        hill = np.sin((points * wave).real + phase) - np.sin(phase)
        return (points * slope).real + grade / abs(wave) * hill

    for boxes in parts:
        boxes.geometry[:, 2] += height_m(as_complex(boxes.geometry))
    positions = np.column_stack([as_xy(world.ego), height_m(world.ego)])
    return make_poses(positions, quaternion_from_yaw(world.ego_yaw))


def named_scene(
    name: str,
    timestamps_us: np.ndarray,
    poses: np.ndarray | None,
    detections: Boxes,
    labels: Boxes,
    meta: Meta,
) -> Scene:
    """Make a scene that is a drive of its own, from labels that are numbered from zero."""
    names = [f"{name}-{identity}" for identity in range(labels.ids.max(initial=-1) + 1)]
    header = name, name, name, list(NUSCENES_KINDS.names), timestamps_us.astype(np.int64)
    return Scene(*header, poses, detections, labels, label_names=names, meta=meta)


def _unharmed(boxes: Boxes, world: World, with_ego: bool) -> np.ndarray:
    """Return the ids that are left when, of two objects that would collide, the later one goes."""
    geometry = boxes.geometry.copy()
    geometry[boxes.classes == NUSCENES_KINDS.names.index("pedestrian"), 3:5] = _BODY_M
    # Each level gets frames of its own, so that a bridge's traffic meets none below it.
    frames = boxes.frames + len(world.ego) * (geometry[:, 2] > ALOFT_M)
    bodies = [boxes.with_(geometry=geometry, frames=frames)]
    if with_ego:
        ego = path_geometry(world.ego, world.ego_yaw, (5.0, 2.0, 1.7))
        bodies.insert(0, Boxes.of(ego, frames=np.arange(len(ego))))
    return np.unique(without_collisions(Boxes.concatenate(bodies)).ids)


def _few(rng: Rng, boxes: Boxes) -> Boxes:
    """Keep one object and up to four of its nearest. A lone car is as likely as a row."""
    part = rng.choice(np.unique(boxes.sources))
    chosen = rng.choice(np.flatnonzero(boxes.sources == part))
    present = boxes[boxes.frames == boxes.frames[chosen]]
    distance = np.linalg.norm(present.xy - boxes.xy[chosen], axis=1)
    if rng.random() < 0.5:  # its own convoy or group before the next lane
        distance += 1e4 * (present.sources != part)
    count = rng.choice([1, 2, 3, 4, 5], p=[0.3, 0.27, 0.18, 0.1, 0.15])
    return boxes[np.isin(boxes.ids, present.ids[np.argsort(distance)[:count]])]


def _with_sudden_ends(rng: Rng, boxes: Boxes, frames: int, share: float) -> Boxes:
    """Some objects vanish for good in plain view, and some appear there."""
    count = boxes.ids.max() + 1
    first = rng.integers(frames - 5, size=count) * (rng.random(count) < share)
    last = np.where(rng.random(count) < share, rng.integers(first + 3, frames), frames)
    return boxes[(boxes.frames >= first[boxes.ids]) & (boxes.frames <= last[boxes.ids])]
