"""A simulated detector: noise, occlusion, misses, duplicates, class flips, clutter and velocity."""

import numpy as np
from scipy.special import expit

from grae3dmot.core.boxes import NO_POINTS, Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex, as_xy, footprint, wrap
from grae3dmot.core.spatial.search import all_pairs
from grae3dmot.simulation.traffic import Kind


def detect(
    scene: Scene,
    rng: np.random.Generator,
    kinds: dict[str, Kind],
    noise: float = 1.0,
    clutter: float = 0.4,
    radius_m: float = 50.0,
) -> np.ndarray:
    """Fill in the scene's detections, and return each label's count of lidar points.

    `clutter` is the number of false boxes per label, and `radius_m` the sensor's range.
    """
    labels, poses = scene.labels, scene.poses
    assert labels is not None and poses is not None
    ego = as_complex(poses[:, :2, 3])
    rays = as_complex(labels.geometry) - ego[labels.frames]
    visible = _visibility(labels, rays, ego, 50.0 / radius_m)
    reach = abs(rays) / radius_m
    points = rng.poisson(visible * labels.geometry[:, 3] * 3 / (reach + 0.05) ** 2)
    labels.flags = (NO_POINTS * (points == 0)).astype(np.uint8)
    # Some objects are hard for the detector throughout.
    quality = (
        2.2 * visible - 2.0 * reach + rng.normal(0, 0.6, labels.ids.max(initial=0) + 1)[labels.ids]
    )
    seen = (points > 0) & (rng.random(len(labels)) < expit(2.2 + 1.3 * quality))
    found = _blurred(labels[seen], quality[seen], rng, noise)

    twice = rng.random(len(found)) < 0.07
    duplicates = _blurred(found[twice], quality[seen][twice] - 1.0, rng, noise)
    along = rng.choice([-1, 1], len(duplicates)) * rng.uniform(0.5, 1.1, len(duplicates))
    duplicates.geometry[:, :2] += as_xy(
        along * duplicates.geometry[:, 3] * np.exp(1j * duplicates.geometry[:, 6])
    )
    names = list(kinds)
    lookalikes = np.array([names.index(k.lookalike) if k.lookalike else -1 for k in kinds.values()])
    confused = (rng.random(len(found)) < 0.1) & (lookalikes[found.classes] >= 0)
    flipped = _blurred(found[confused], quality[seen][confused] - 0.6, rng, noise)
    flipped.classes = lookalikes[flipped.classes]
    false = _clutter(ego, rng, kinds, int(clutter * len(labels)), radius_m)
    false = _blurred(false, rng.normal(-1.0, 0.5, len(false)), rng, noise)

    boxes = Boxes.concatenate([found, duplicates, flipped, false])
    boxes = boxes[rng.permutation(np.flatnonzero(boxes.scores >= 0.1))].in_frame_order()
    scene.detections = Boxes.of(
        boxes.geometry, boxes.classes, boxes.scores, boxes.velocities, frames=boxes.frames
    )
    return points


def _visibility(labels: Boxes, rays: np.ndarray, ego: np.ndarray, thinning: float) -> np.ndarray:
    """The share of each box that nearer ones don't hide. `thinning` keeps a wide scene visible."""
    corners = footprint(labels.geometry) - ego[labels.frames, None]
    half_angle = abs(np.angle(corners / rays[:, None])).max(1)
    i, j = all_pairs(labels.frames, labels.frames)
    apart = abs(np.angle(rays[i] / rays[j]))
    covered = ((half_angle[i] + half_angle[j] - apart) / (2 * half_angle[i])).clip(0, 1)
    covered *= (abs(rays[j]) < abs(rays[i])) * (labels.geometry[j, 5] / labels.geometry[i, 5]).clip(
        0, 1
    )
    return (1 - 0.85 * min(thinning, 1) * np.bincount(i, covered, len(labels))).clip(0.02, 1)


def _blurred(boxes: Boxes, quality: np.ndarray, rng: np.random.Generator, noise: float) -> Boxes:
    count, geometry = len(boxes), boxes.geometry.copy()
    spread = noise * (1.5 - expit(quality))[:, None]
    geometry[:, :2] += rng.standard_t(5, (count, 2)) * spread * (0.12 + 0.03 * geometry[:, 3:4])
    geometry[:, 2:3] += rng.normal(0, 0.06, (count, 1)) * spread
    geometry[:, 3:6] *= np.exp(rng.normal(0, 0.05, (count, 3)) * spread)
    turn = rng.normal(0, 0.07, count) * spread[:, 0] + np.pi * (rng.random(count) < 0.04)
    geometry[:, 6] = wrap(geometry[:, 6] + turn)
    speed = np.linalg.norm(boxes.velocities, axis=1, keepdims=True)
    velocities = boxes.velocities + rng.standard_t(3, (count, 2)) * spread * (0.35 + 0.1 * speed)
    scores = expit(quality + rng.normal(0, 0.6, count))
    return boxes.with_(geometry=geometry, velocities=velocities, scores=scores)


def _clutter(
    ego: np.ndarray, rng: np.random.Generator, kinds: dict[str, Kind], count: int, radius_m: float
) -> Boxes:
    """False boxes. Each place yields a few, in frames close to each other."""
    places = count // 2 + 1
    frames = rng.integers(len(ego), size=places)
    offsets = radius_m * np.sqrt(rng.random(places)) * np.exp(2j * np.pi * rng.random(places))
    classes = rng.integers(len(kinds), size=places)
    sizes = np.array([kind.size_m for kind in kinds.values()])[classes]
    yaw = rng.uniform(-np.pi, np.pi, places)
    geometry = np.column_stack([as_xy(ego[frames] + offsets), sizes[:, 2] / 2, sizes, yaw])
    boxes = Boxes.of(geometry, classes, velocities=0.0, frames=frames)[
        rng.integers(places, size=count)
    ]
    boxes.frames = (boxes.frames + rng.integers(-2, 3, count)) % len(ego)
    return boxes
