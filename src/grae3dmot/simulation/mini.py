"""The mini split: small simulated nuScenes and Waymo data sets."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import logit

from grae3dmot.core.boxes import NO_POINTS
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.simulation.detection import detect
from grae3dmot.simulation.detector import Detector, View
from grae3dmot.simulation.native import Simulated, write_nuscenes, write_tables, write_waymo
from grae3dmot.simulation.traffic import NUSCENES_KINDS, WAYMO_KINDS, Kinds, Rng, simulate

_STYLES = {
    "nuscenes": (NUSCENES_KINDS, 2.0, 1.0),  # classes, frame rate and the detector's noise
    "waymo": (WAYMO_KINDS, 10.0, 0.45),
}


def simulated_scenes(
    style: str, seed: int, count: int, frames: int, objects: int = 30, first: int = 0
) -> Iterator[Simulated]:
    """Yield scenes in the style "nuscenes" or "waymo", each with its labels' counts of points."""
    kinds, rate_hz, noise = _STYLES[style]
    radius_m = 50.0 * max(objects / 60, 1) ** 0.5  # no denser than a busy street
    for index in range(first, first + count):
        rng = np.random.default_rng([seed, index, len(kinds.names)])
        scene = simulate(
            f"sim{seed}-{style[0]}{index:03d}", rng, kinds, frames, rate_hz, objects, radius_m
        )
        yield scene, add_detections(scene, rng, kinds, noise, radius_m=radius_m)


def add_detections(
    scene: Scene,
    rng: Rng,
    kinds: Kinds,
    noise: float = 1.0,
    clutter: float = 0.4,
    radius_m: float = 50.0,
) -> np.ndarray:
    """Fill in the scene's detections, and return each label's (N,) count of lidar points.

    `clutter` is the number of false boxes per label, and `radius_m` the sensor's range.
    """
    labels, poses = scene.labels, scene.poses
    assert labels is not None and poses is not None
    steps_s = np.diff(scene.times_s, prepend=scene.times_s[0])
    view = View(labels, as_complex(poses[:, :2, 3]), radius_m, steps_s, kinds)
    opacity = min(50 / radius_m, 1)  # keeps a wide scene visible
    density = 3 / (abs(view.rays(labels)) / radius_m + 0.05) ** 2  # points a metre of length
    points = rng.poisson(view.visibility(opacity) * labels.geometry[:, 3] * density)
    labels.flags = (NO_POINTS * (points == 0)).astype(np.uint8)
    detector = Detector(
        evidence=2.1,
        fading=100 / radius_m,
        shading=2.0,
        opacity=opacity,
        object_spread=0.6,
        flicker=0.6,
        floor=logit(0.1),
        faint_misses=0.11,
        noise=0.4 * noise,
        freshness=1.5,
        jitter=0.95 * noise,
        velocity_noise=0.3,
        flips=0.04,
        speckle=clutter * len(labels) / len(scene),
        speckle_evidence=-1.25,
        speckle_spread=0.7,
        speckle_repeats=1.3,
        duplicates=0.07,
        duplicate_reach=1.8,
        rivals=0.06,
    )
    scene.detections = detect(rng, view, detector)
    return points


def write_mini(folder: Path, seed: int) -> None:
    """Write both data sets, each with the splits `sim_train` and `sim_val`."""
    splits = {
        "sim_train": list(simulated_scenes("nuscenes", seed, 12, 24, 34)),
        "sim_val": list(simulated_scenes("nuscenes", seed, 6, 24, 34, first=12)),
    }
    write_nuscenes(folder / "nuscenes", splits)
    write_waymo(folder / "waymo", "sim_train", simulated_scenes("waymo", seed, 8, 60, 24))
    write_waymo(folder / "waymo", "sim_val", simulated_scenes("waymo", seed, 6, 60, 24, first=8))


def write_example(folder: Path, seed: int) -> None:
    """Write one scene as the tables `boxes.csv` and `labels.csv`."""
    rng = np.random.default_rng(seed)
    scene = simulate(
        "simulated", rng, NUSCENES_KINDS, frames=50, rate_hz=5.0, objects=40, radius_m=40
    )
    add_detections(scene, rng, NUSCENES_KINDS, noise=0.7, clutter=0.25, radius_m=45)
    write_tables(folder / "boxes.csv", folder / "labels.csv", [scene])
