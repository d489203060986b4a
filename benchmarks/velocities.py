"""The shipped weights on real detections that are given simulated velocities, good and bad.

python benchmarks/velocities.py NUSCENES_ROOT SPLIT DETECTIONS
"""

import sys
from pathlib import Path

import numpy as np

from grae3dmot import Tracker, evaluation
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.training.data.identities import by_object
from grae3dmot.training.data.stand_in import BAD, stand_in_velocities

nuscenes = load_format("nuscenes")


def main(root: str, split: str, detections: str) -> None:
    scenes = list(nuscenes.read_scenes(Source(Path(root), split, Path(detections)), True))
    rows = [by_object(scene.detections, scene.labels) for scene in scenes]
    tracker = Tracker(**load_format("nuscenes").rules)
    for quality in (None, "good", *BAD):
        for seed, scene in enumerate(scenes if quality else ()):
            rng = np.random.default_rng(seed)
            scene.detections.velocities = stand_in_velocities(
                scene.detections, rows[seed], scene.labels, scene.times_s, quality, rng
            )
        scores = evaluation.score("nuscenes", scenes, list(map(tracker.track_scene, scenes)))
        figures = "  ".join(f"{k} {scores.overall[k]:.4g}" for k in ("amota", "amotp", "ids"))
        print(f"{f'simulated, {quality}' if quality else 'as detected':20} {figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
