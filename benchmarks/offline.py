"""The offline mode beside the online tracker: accuracy on real tables, then time and memory.

python benchmarks/offline.py TABLES [MODEL]    every SET/detections/DETECTOR/val.csv
python benchmarks/offline.py long [MINUTES ...]   one simulated sequence at 10 Hz, of each length
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from grae3dmot import OfflineTracker, Tracker
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.benchmarks.table import row_scores
from grae3dmot.evaluation.metrics.motion import motion_scores
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.simulation.mini import simulated_scenes

table = load_format("table")
FIGURES = "hota", "idf1", "switches", "vne", "jitter", "backwards", "seconds"


def figures(tracker: Tracker | OfflineTracker, scenes: list[Scene]) -> dict[str, float]:
    tracker.track_scene(scenes[0])  # loads the kernels
    start = time.process_time()
    tracks = list(map(tracker.track_scene, scenes))
    seconds = time.process_time() - start
    return row_scores(scenes, tracks) | motion_scores(scenes, tracks) | {"seconds": seconds}


def tables(folder: str, model: str = "default") -> None:
    trackers = Tracker(model), OfflineTracker(model)
    for path in sorted(Path(folder).glob("*/detections/*/val.csv")):
        source = Source(detections=path, labels=path.parents[2] / "labels/val.csv")
        scenes = list(table.read_scenes(source, True))
        online, offline = (figures(tracker, scenes) for tracker in trackers)
        changes = (f"{name} {online[name]:.4g} → {offline[name]:.4g}" for name in FIGURES)
        print(f"{path.parents[2].name}/{path.parent.name}:", *changes, sep="  ", flush=True)


def cost(minutes: float, offline: bool) -> tuple[float, float]:
    """CPU seconds and the process's peak megabytes, for simulated scenes one after another."""
    parts = [scene for scene, _ in simulated_scenes("waymo", 0, 5, 200, 40)]
    tracker = OfflineTracker() if offline else Tracker()
    tracker.track_scene(parts[0])
    parts = [parts[index % len(parts)] for index in range(round(minutes * 3))]
    boxes = [p.detections.with_(frames=p.detections.frames + 200 * k) for k, p in enumerate(parts)]
    scene = Scene("", "", "", parts[0].class_names, np.arange(200 * len(parts)) * 100_000)
    scene.poses, scene.detections = (
        np.concatenate([p.poses for p in parts]),
        Boxes.concatenate(boxes),
    )
    start = time.process_time()
    tracker.track_scene(scene)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def long(*lengths: str) -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for minutes in map(float, lengths or (1, 6, 60)):
            (a, a_mb), (b, b_mb) = pool.map(cost, [minutes] * 2, [False, True])
            memory = f"{a_mb:.0f} → {b_mb:.0f} MB ({b_mb / a_mb:.2f}×)"
            print(f"{minutes:g} min: {a:.1f} → {b:.1f} s ({b / a:.2f}×), {memory}", flush=True)


if __name__ == "__main__":
    long(*sys.argv[2:]) if sys.argv[1] == "long" else tables(*sys.argv[1:])
