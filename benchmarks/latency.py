"""The latency of `update` and `predict` on tables, from a new tracker's very first frame on.

python benchmarks/latency.py MODEL TABLE [TABLE ...]

By the clock, and by the thread's own CPU time, which leaves out other work on the machine.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot import Tracker
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.jobs.timing import frames_of

table = load_format("table")


def milliseconds(call: Callable[..., Any], **arguments: Any) -> np.ndarray:
    start = time.perf_counter(), time.thread_time()
    call(**arguments)
    return 1e3 * np.subtract((time.perf_counter(), time.thread_time()), start)


def main(model: str, *paths: str) -> None:
    for path in map(Path, paths):
        scenes = [list(frames_of(s)) for s in table.read_scenes(Source(detections=path), False)]
        tracker, updates, predictions = Tracker(model), [], []
        for frames in scenes:
            tracker.reset()
            for frame in frames:
                updates.append(milliseconds(tracker.update, **frame))
                later = {"timestamp": frame["timestamp"] + 0.05, "ego_pose": frame["ego_pose"]}
                predictions.append(milliseconds(tracker.predict, **later))
        print(f"{path}: {len(updates)} frames")
        for name, taken in (("update", updates), ("predict", predictions)):
            for clock, ms in zip(("clock", "CPU"), np.transpose(taken), strict=True):
                median, p99 = np.percentile(ms, [50, 99])
                print(
                    f"  {name:8}{clock:6} first {ms[0]:.3f} ms  median {median:.3f}  p99 {p99:.3f}"
                    f"  most {ms.max():.3f}  p99/median {p99 / median:.2f}"
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
