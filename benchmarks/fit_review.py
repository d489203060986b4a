"""Trains both weights files of `grae review`, into FOLDER.

python benchmarks/fit_review.py DATA FOLDER

DATA holds nuscenes/ and tables/. review_open.safetensors sees simulated scenes alone, with tracks
from free trackers. review.safetensors also sees the training drives of nuScenes and Argoverse 1.
"""

import sys
from collections.abc import Iterator
from itertools import chain, cycle
from pathlib import Path

import numpy as np
from fit_fusion import on_frames_of

from grae3dmot import OfflineTracker, Scene, Tracker
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.simulation.drives import drive_scenes
from grae3dmot.simulation.practice import practice_scenes
from grae3dmot.training.review.fit import fit_reviewer
from grae3dmot.training.review.variants import Results, variant_of

Files = Iterator[tuple[Results, float]]
DRIVES, PRACTICE_SCENES, SIMULATED_VARIANTS = 500, 200, 4
VARIANTS, SCENES_IN_A_VARIANT = 2, 6  # of each scene; in a file
CAMERA_WEIGHT = 4  # the one camera has few tracks beside the lidars


def training_tables(data: Path) -> Iterator[tuple[list[Scene], float]]:
    def table(name: str, detector: str) -> list[Scene]:
        folder = data / "tables" / name
        files = folder / f"detections/{detector}/train.csv", folder / "labels/train.csv"
        return list(load_format("table").read_scenes(Source(None, None, *files), True))

    yield (camera := table("nuscenes", "sparsedrive")), CAMERA_WEIGHT
    for name in ("centerpoint", "megvii"):
        root = data / "nuscenes"
        source = Source(root, "dev_train", root / f"detections/{name}/dev_train.json")
        lidar = {s.name: s for s in load_format("nuscenes").read_scenes(source, False)}
        yield [on_frames_of(scene, lidar[scene.name]) for scene in camera], 1
    yield table("argoverse1", "cbgs"), 1


def real_files(data: Path, rng: np.random.Generator) -> Files:
    trackers = [OfflineTracker(), *(OfflineTracker(m, floor_score=0) for m in ("default", "open"))]
    trackers += [Tracker(), Tracker("kalman")]
    for scenes, weight in training_tables(data):
        for tracker in trackers:
            results = [(scene, tracker.track_scene(scene)) for scene in scenes]
            yield results, weight
            for _ in range(VARIANTS):
                order = rng.permutation(len(results))
                for part in np.array_split(order, len(order) // SCENES_IN_A_VARIANT):
                    yield variant_of([results[index] for index in part], rng), weight


def simulated_files(rng: np.random.Generator) -> Files:
    """Each scene has a detector of its own, and so is a file."""
    floorless = OfflineTracker("open", floor_score=0)
    trackers = cycle([OfflineTracker("open"), Tracker("kalman"), floorless, Tracker("open")])
    for scene in chain(drive_scenes(1, DRIVES), practice_scenes(1, PRACTICE_SCENES)):
        results = [(scene, next(trackers).track_scene(scene))]
        yield from ((variant_of(results, rng), 1) for _ in range(SIMULATED_VARIANTS))


def main(data: Path, folder: Path) -> None:
    rng = np.random.default_rng(0)
    simulated = list(simulated_files(rng))
    fit_reviewer(simulated, "free", 0).save(folder / "review_open.safetensors")
    files = chain(simulated, real_files(data, rng))
    fit_reviewer(files, "non-commercial", 0).save(folder / "review.safetensors")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
