"""Our nuScenes evaluator beside the devkit: time, agreement, and growth with the scenes.

python benchmarks/evaluator.py TRACKS NUSCENES_ROOT SPLIT
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot import evaluation
from grae3dmot.evaluation.files import read_labelled, read_tracked, score_tracked
from grae3dmot.formats.source import Source


def timed(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The median time, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def main(tracks: str, root: str, split: str) -> None:
    command = [
        sys.executable,
        "-m",
        "grae3dmot",
        "evaluate",
        tracks,
        "--root",
        root,
        "--split",
        split,
        "--json",
    ]
    devkit_s, theirs = timed(
        lambda: json.loads(subprocess.check_output([*command, "--official"])), 1
    )
    command_s, ours = timed(lambda: json.loads(subprocess.check_output(command)))
    source = Source(Path(root), split)
    scenes = read_labelled("nuscenes", source)
    read = partial(read_tracked, "nuscenes", Path(tracks), scenes, source)
    again_s, _ = timed(lambda: score_tracked("nuscenes", read()))
    boxes = read().tracks
    once_s, _ = timed(lambda: evaluation.score("nuscenes", scenes, boxes))
    tenfold_s, _ = timed(lambda: evaluation.score("nuscenes", scenes * 10, boxes * 10))

    a, b = (
        np.array([list(row.values()) for row in s["label_metrics"].values()], float)
        for s in (ours, theirs)
    )
    gap = np.nanmax(abs(a - b)) if (np.isnan(a) == np.isnan(b)).all() else np.inf
    print(
        f"devkit: {devkit_s:.1f} s, AMOTA {theirs['amota']:.4f}; "
        f"largest difference in any figure: {gap:.1e}"
    )
    print(f"whole command: {command_s:.2f} s, {devkit_s / command_s:.0f}x faster")
    print(f"labels already loaded: {again_s:.2f} s, {devkit_s / again_s:.0f}x faster")
    print(f"ten times the scenes: {tenfold_s / once_s:.1f}x the time")


if __name__ == "__main__":
    main(*sys.argv[1:])
