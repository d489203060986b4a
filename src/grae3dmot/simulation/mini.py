"""The mini split: small simulated nuScenes and Waymo data sets."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from grae3dmot.simulation.detector import detect
from grae3dmot.simulation.native import Simulated, write_nuscenes, write_tables, write_waymo
from grae3dmot.simulation.traffic import NUSCENES_KINDS, WAYMO_KINDS, simulate

_STYLES = {
    "nuscenes": (NUSCENES_KINDS, 2.0, 1.0),  # classes, frame rate and the detector's noise
    "waymo": (WAYMO_KINDS, 10.0, 0.45),
}


def simulated_scenes(
    style: str, seed: int, count: int, frames: int, objects: int = 30, first: int = 0
) -> Iterator[Simulated]:
    kinds, rate_hz, noise = _STYLES[style]
    radius_m = 50.0 * max(objects / 60, 1) ** 0.5  # no denser than a busy street
    for index in range(first, first + count):
        rng = np.random.default_rng([seed, index, len(kinds)])
        scene = simulate(
            f"sim{seed}-{style[0]}{index:03d}", rng, kinds, frames, rate_hz, objects, radius_m
        )
        yield scene, detect(scene, rng, kinds, noise, radius_m=radius_m)


def write_mini(folder: Path, seed: int) -> None:
    splits = {
        "sim_train": list(simulated_scenes("nuscenes", seed, 12, 24, 34)),
        "sim_val": list(simulated_scenes("nuscenes", seed, 6, 24, 34, first=12)),
    }
    write_nuscenes(folder / "nuscenes", splits)
    write_waymo(folder / "waymo", "sim_train", simulated_scenes("waymo", seed, 8, 60, 24))
    write_waymo(folder / "waymo", "sim_val", simulated_scenes("waymo", seed, 6, 60, 24, first=8))


def write_example(folder: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    scene = simulate(
        "simulated", rng, NUSCENES_KINDS, frames=50, rate_hz=5.0, objects=40, radius_m=40
    )
    detect(scene, rng, NUSCENES_KINDS, noise=0.7, clutter=0.25, radius_m=45)
    write_tables(folder / "boxes.csv", folder / "labels.csv", [scene])
