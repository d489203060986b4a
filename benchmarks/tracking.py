"""Tracking speed as ratios from one run, on one thread.

python benchmarks/tracking.py PAPER_WEIGHTS NUSCENES_ROOT SPLIT DETECTIONS
"""

import sys
from pathlib import Path

import numpy as np
import torch

from grae3dmot import Tracker
from grae3dmot.core.scene import Scene
from grae3dmot.datasets import nuscenes
from grae3dmot.datasets.profiles import PROFILES
from grae3dmot.datasets.source import Source
from grae3dmot.model.weights import Weights
from grae3dmot.tracking.benchmark import latencies

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from plain_paper import PlainScorer


def frame_sizes(weights: Weights, scenes: list[Scene]) -> tuple[float, float, float]:
    """The paper tracker's mean boxes and tracks, and its logits' largest gap to the plain ones."""
    tracker, plain = Tracker(weights), PlainScorer(weights.network.state_dict()).network
    network = tracker._engine.scorer.network
    associate, rows = network.associate, []

    def spy(frame, tracks, pairs):  # noqa: ANN001, ANN202
        result = associate(frame, tracks, pairs)
        gap = 0.0
        if len(rows) % 10 == 9 and len(pairs):
            gap = float((result.logits[-1] - plain(frame, tracks)[0][-1].flatten()).abs().max())
        rows.append((len(frame.detections), len(tracks), gap))
        return result

    network.associate = spy
    latencies(tracker, scenes)
    return *np.mean(rows, axis=0)[:2], np.max(rows, axis=0)[2]


def main(paper: str, root: str, split: str, detections: str) -> None:
    torch.set_num_threads(1)
    scenes = list(nuscenes.read_scenes(Source(Path(root), split, Path(detections)), False))[::4]
    weights = Weights.load(Path(paper))
    trackers = {"plain paper": Tracker(weights), "paper": Tracker(weights)}
    trackers["default, nuScenes' rules"] = Tracker(**PROFILES["nuscenes"].rules)
    trackers |= {name: Tracker(name) for name in ("default", "kalman", "greedy")}
    trackers["plain paper"]._engine.scorer = PlainScorer(weights.network.state_dict())
    seconds: dict[str, list[float]] = {name: [] for name in trackers}
    for scene in scenes:  # in turns, so that a busy moment slows all alike
        for name, tracker in trackers.items():
            seconds[name] += list(latencies(tracker, [scene]))
    boxes, tracks, gap = frame_sizes(weights, scenes)
    print(f"{len(seconds['paper'])} frames; paper: {boxes:.0f} boxes x {tracks:.0f} tracks")
    print(f"largest gap between the paper preset's logits and the plain ones: {gap:.1e}")
    for name, own in seconds.items():
        ratio = sum(seconds["plain paper"]) / sum(own)
        print(
            f"{name:24} {len(own) / sum(own):7.1f} frames/s  {ratio:6.1f}x the plain transcription"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
