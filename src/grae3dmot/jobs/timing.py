"""What a tracker costs: its speed and memory, and its network's work."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from grae3dmot.core.scene import Scene
from grae3dmot.formats import load_format
from grae3dmot.formats.profiles import PROFILES
from grae3dmot.formats.source import Source
from grae3dmot.jobs.benchmark import latencies, measure
from grae3dmot.jobs.model_source import model_source
from grae3dmot.jobs.progress import progress
from grae3dmot.simulation.mini import simulated_scenes
from grae3dmot.tracking.models import has_gpu
from grae3dmot.tracking.settings import TrackerSettings
from grae3dmot.tracking.storage.weights import Weights
from grae3dmot.tracking.tracker import Tracker


def time_tracker(model: str | None, dataset: str, source: Source | None) -> dict[str, Any]:
    """Time one and two threads, and any GPU. With no source, the scenes are simulated."""
    if source is None:
        scenes = [scene for scene, _ in simulated_scenes(dataset, 0, 8, 40, 170)]
    else:
        scenes = list(load_format(dataset).read_scenes(source, False))
    setups = [("cpu", 1), ("cpu", 2), *([("cuda", 1)] if has_gpu() else [])]
    profile = PROFILES[dataset]
    with model_source(model or profile.model) as found:
        runs = [
            measure(found, scenes, *setup, **profile.rules)
            for setup in progress(setups, "timing", " runs")
        ]
    frames = sum(map(len, scenes))
    return {
        "data": "simulated" if source is None else str(source.detections),
        "frames": frames,
        "boxes_per_frame": sum(len(scene.detections) for scene in scenes) / frames,
        "runs": runs,
    }


def cost(tracker: Tracker, weights: Path, scenes: list[Scene], one_core: bool) -> dict[str, float]:
    """Frames a second, and the size and mean work per frame of the network in `weights`.

    On `one_core` the seconds are the process's own, so that other work doesn't count.
    """
    from torch.utils.flop_counter import FlopCounterMode

    loaded = Weights.load(weights)
    rules = tracker.settings.model_dump(include=set(TrackerSettings.model_fields))
    on_torch = Tracker(replace(loaded, graph=None), **rules)  # only torch can count the work
    with FlopCounterMode(display=False) as counter:
        counted = len(latencies(on_torch, scenes))
    start = time.process_time()
    seconds = latencies(tracker, scenes).sum()
    seconds = time.process_time() - start if one_core else seconds
    return {
        "fps": float(counted / seconds),
        "parameters": loaded.parameter_count,
        "gflops": counter.get_total_flops() / counted / 1e9,
    }
