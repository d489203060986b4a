"""What a tracker costs: its speed, latency and memory, and its network's work."""

import multiprocessing
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import to_ego
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.jobs.models import model_source
from grae3dmot.jobs.progress import progress
from grae3dmot.simulation.mini import simulated_scenes
from grae3dmot.tracking.models import has_gpu
from grae3dmot.tracking.settings import TrackerSettings
from grae3dmot.tracking.storage.weights import Weights
from grae3dmot.tracking.tracker import Tracker


def frames_of(scene: Scene) -> Iterator[dict[str, Any]]:
    """Yield the arguments of `update` for each frame and sensor, in the ego's frame if known."""
    names, poses, times = np.array(scene.class_names), scene.poses, scene.times_s
    detections = scene.detections if poses is None else to_ego(scene.detections, poses)
    sensors = {1 << k: {"sensor": name} for k, name in enumerate(scene.sensor_names)} or {0: {}}
    for frame, boxes in enumerate(detections.by_frame(len(scene))):
        for bit, sensor in sensors.items():
            if bit and not bit & scene.extras["sensor_frames"][frame]:
                continue
            own = boxes[boxes.sensor_bits == bit] if bit else boxes
            yield sensor | {
                "boxes": own.geometry,
                "scores": own.scores,
                "classes": names[own.classes],
                "timestamp": times[frame],
                "velocities": own.velocities,
                "ego_pose": None if poses is None else poses[frame],
            }


def latencies(tracker: Tracker, scenes: list[Scene]) -> np.ndarray:
    """Return the seconds, (frames,), of each `update`: checks, NMS, network and assignment."""
    seconds = []
    for scene in scenes:
        tracker.reset()
        for arguments in frames_of(scene):
            start = time.perf_counter()
            tracker.update(**arguments)
            seconds.append(time.perf_counter() - start)
    if not seconds:
        raise GraeError("there are no frames to time")
    return np.array(seconds)


def peak_memory_mb() -> float:
    """Return this process's peak in MiB. Linux's ru_maxrss would include the parent's."""
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _measure(
    model: str | Path, scenes: list[Scene], device: str, threads: int, **rules: Any
) -> dict[str, Any]:
    tracker = Tracker(model, device=device, threads=threads, **rules)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
    latencies(tracker, scenes[:1])
    seconds = latencies(tracker, scenes)
    return {
        "device": device,
        "threads": threads,
        "frames_per_s": float(1 / seconds.mean()),
        "median_ms": float(np.median(seconds) * 1e3),
        "p99_ms": float(np.percentile(seconds, 99) * 1e3),
        "peak_mb": peak_memory_mb(),
    } | (
        {"peak_gpu_mb": torch.cuda.max_memory_allocated() / 2**20}
        if torch and device == "cuda"
        else {}
    )


def measure(
    model: str | Path, scenes: list[Scene], device: str, threads: int, **rules: Any
) -> dict[str, Any]:
    """Time a tracker in a fresh process, so that the peak memory is this run's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, model, scenes, device, threads, **rules).result()


def time_tracker(model: str | None, dataset: str, source: Source | None) -> dict[str, Any]:
    """Time one and two threads, and any GPU. With no source, the scenes are simulated."""
    format_ = load_format(dataset)
    if source is None:
        scenes = [scene for scene, _ in simulated_scenes(dataset, 0, 8, 40, 170)]
    else:
        scenes = list(format_.read_scenes(source, False))
    setups = [("cpu", 1), ("cpu", 2), *([("cuda", 1)] if has_gpu() else [])]
    with model_source(model or format_.model) as found:
        runs = [
            measure(found, scenes, *setup, **format_.rules)
            for setup in progress(setups, "timing", " runs")
        ]
    frames = sum(1 for scene in scenes for _ in frames_of(scene))  # each sensor's count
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
