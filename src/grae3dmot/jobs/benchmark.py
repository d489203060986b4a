"""Speed, latency and memory of a tracker on given scenes."""

import multiprocessing
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import to_ego
from grae3dmot.tracking.tracker import Tracker


def frames_of(scene: Scene) -> Iterator[dict[str, Any]]:
    """Yield the arguments of `update` for each frame, in the ego's frame if there are poses."""
    names, poses, times = np.array(scene.class_names), scene.poses, scene.times_s
    detections = scene.detections if poses is None else to_ego(scene.detections, poses)
    for frame, boxes in enumerate(detections.by_frame(len(scene))):
        yield {
            "boxes": boxes.geometry,
            "scores": boxes.scores,
            "classes": names[boxes.classes],
            "timestamp": times[frame],
            "velocities": boxes.velocities,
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
