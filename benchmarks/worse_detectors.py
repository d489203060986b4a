"""Real detections with simulated extra errors, which stand for detectors that we don't have."""

from dataclasses import replace

import numpy as np

from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex, as_xy
from grae3dmot.tracking.inputs import ego_centres
from grae3dmot.training.data.identities import by_object
from grae3dmot.training.data.stand_in import stand_in_velocities


def worsened(scene: Scene, rng: np.random.Generator) -> Scene:
    """Each call draws another detector: half are camera-like, and half give velocities."""
    boxes = scene.detections[scene.detections.scores >= rng.uniform(0, 0.3)]
    rows = by_object(boxes, scene.labels)
    objects = np.append(scene.labels.ids + 1, 0)[rows]
    # In the real training detections, the error that lasts is 1.5 to 5 times the jitter.
    lasting = rng.uniform(1, 4)

    def error(share: float) -> np.ndarray:
        """Standard normal jitter, and `share` times as much that an object keeps for seconds."""
        start, change = rng.normal(size=(2, 2, objects.max(initial=0) + 1))[..., objects]
        phase = 0.3 * scene.times_s[boxes.frames]
        kept = start * np.cos(phase) + change * np.sin(phase)
        return as_complex((rng.normal(size=kept.shape) + share * kept).T)

    geometry, drawn = boxes.geometry.copy(), error(lasting)
    rays = as_complex(geometry) - np.nan_to_num(ego_centres(scene.poses, len(scene)))[boxes.frames]
    depth = rays * rng.uniform(0.003, 0.015) * (drawn.real + 0.25j * drawn.imag)
    geometry[:, :2] += as_xy(depth if rng.random() < 0.5 else drawn * rng.uniform(0.02, 0.12))
    geometry[:, 3:6] *= np.exp(rng.normal(0, rng.uniform(0, 0.04), (len(boxes), 3)))
    geometry[:, 6] += rng.normal(0, rng.uniform(0, 0.06), len(boxes))
    boxes = boxes.with_(geometry=geometry)
    if scene.poses is not None and rng.random() < 0.5:
        good = stand_in_velocities(boxes, rows, scene.labels, scene.times_s, "good", rng)
        slow = as_complex(good) * rng.uniform(0.8, 1)
        boxes.velocities = as_xy(slow + error(2) * rng.uniform(0, 0.1) * np.sqrt(0.2 + abs(slow)))
    # KITTI's labels are interpolated. Those that are drawn frame by frame have jitter of their own.
    labels = scene.labels.with_(geometry=scene.labels.geometry.copy())
    labels.geometry[:, :2] += rng.normal(0, rng.uniform(0, 0.06), (len(labels), 2))
    late_us = rng.uniform(0, rng.uniform(0, 20_000), len(scene)).astype(np.int64)
    return replace(
        scene,
        detections=boxes,
        labels=labels,
        timestamps_us=scene.timestamps_us + late_us,
        poses=scene.poses if rng.random() < 0.8 else None,
    )
