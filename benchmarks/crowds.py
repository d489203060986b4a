"""How time and memory grow with the crowd, on simulated boxes at equal density.

python benchmarks/crowds.py
"""

from dataclasses import replace

import numpy as np

from grae3dmot import Tracker
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.jobs.timing import measure, peak_memory_mb
from grae3dmot.simulation.mini import add_detections
from grae3dmot.simulation.traffic import NUSCENES_KINDS, simulate


def crowd(tiles: int, frames: int) -> Scene:
    """Simulated streets side by side, each with its 50 best boxes a frame."""
    parts = []
    for tile in range(tiles):
        rng = np.random.default_rng(tile)
        scene = simulate("crowd", rng, NUSCENES_KINDS, frames, 10.0, objects=130)
        add_detections(scene, rng, NUSCENES_KINDS, clutter=1.0)
        assert scene.poses is not None
        scene.detections.geometry[:, :2] += (110 * tile, 0) - scene.poses[0, :2, 3]
        parts += [b[np.argsort(-b.scores)[:50]] for b in scene.detections.by_frame(frames)]
    return replace(
        scene, poses=None, labels=None, detections=Boxes.concatenate(parts).in_frame_order()
    )


def endless_stream(frames: int) -> None:
    """Cars keep arriving and leaving, so ids keep growing while the state must not."""
    tracker, rng = Tracker(), np.random.default_rng(0)
    for frame in range(1, frames + 1):
        boxes = [[(frame + 33 * lane) % 100, 4 * lane, 1, 4.5, 1.9, 1.6, 0] for lane in range(3)]
        boxes.append([*rng.uniform(0, 100, 2), 1, 4.5, 1.9, 1.6, 0])
        tracker.update(boxes, [0.9, 0.8, 0.7, 0.2], ["car"] * 4, frame / 10)
        if frame in (frames // 100, frames // 10, frames):
            print(f"after {frame} frames: peak {peak_memory_mb():.1f} MB")


def hard_frames() -> None:
    """Boxes that are piled up or far apart, or of which one is huge."""
    rng, scene = np.random.default_rng(0), crowd(1, 3)
    for name, count, spread_m, length_m in (
        ("on one spot", 10_000, 0.1, 4.5),
        ("scattered", 8_000, 600, 4.5),
        ("scattered, one 900 m long", 8_000, 600, 900),
    ):
        boxes = scene.detections[np.zeros(count, int)].with_(scores=rng.uniform(0.3, 1, count))
        boxes.geometry[:, :2], boxes.geometry[-1, 3] = rng.normal(0, spread_m, (count, 2)), length_m
        frames = Boxes.concatenate([boxes.with_(frames=boxes.frames + k) for k in range(3)])
        result = measure("default", [replace(scene, detections=frames)], "cpu", 1)
        print(f"{count:,} boxes {name}: {result['p99_ms']:.0f} ms, {result['peak_mb']:.0f} MB")


def main() -> None:
    runs = [("default", crowd(1, 200)), ("default", crowd(10, 200))]
    runs += [("paper", crowd(10, 14))]
    first = None
    for model, scene in runs:
        result = measure(model, [scene], "cpu", 1)
        first = first or result["frames_per_s"]
        print(
            f"{model}: {len(scene.detections) / len(scene):.0f} boxes x {len(scene)} frames: "
            f"{first / result['frames_per_s']:.1f}x the first's time a frame, "
            f"{result['peak_mb']:.0f} MB"
        )
    hard_frames()
    endless_stream(100_000)


if __name__ == "__main__":
    main()
