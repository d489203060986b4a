"""HOTA and time against the delay on every `val` table, and the manual's plot of it.

python benchmarks/delay.py TABLES [--model MODEL] [--plot docs/images/delay.png]

A time is the CPU time of `track_scene` over a table, as a multiple of the online tracker's. The
trackers take turns at each scene, so that a busy machine slows them all alike.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tables import AnyTracker, table, val_tables

from grae3dmot import LagTracker, OfflineTracker, Tracker
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.benchmarks.table import row_scores

LAGS_S = 0.0, 0.5, 1.0, 2.0, 4.0
NAMES = {
    "centerpoint": "CenterPoint",
    "megvii": "Megvii",
    "sparsedrive": "SparseDrive",
    "ego_lidar": "V2V4Real",
    "fastbev": "Fast-BEV",
    "crn": "CRN",
    "cbgs": "Argoverse 1",
}


def measured(trackers: list[AnyTracker], scenes: list[Scene]) -> tuple[list[float], np.ndarray]:
    """Each tracker's HOTA, and its time over the first one's."""
    tracks, seconds = [[] for _ in trackers], np.zeros(len(trackers))
    for tracker in trackers:
        tracker.track_scene(scenes[0])  # loads its kernels
    for scene in scenes:
        for index, tracker in enumerate(trackers):
            start = time.process_time()
            tracks[index].append(tracker.track_scene(scene))
            seconds[index] += time.process_time() - start
    return [row_scores(scenes, own)["hota"] for own in tracks], seconds / seconds[0]


def plot(hota: dict[str, list[float]], path: Path) -> None:
    """Draw each table's gain over the online tracker, with the offline mode's at the right."""
    figure = Figure((7.2, 4.2), dpi=110, layout="constrained")
    axes, offline_at = figure.subplots(), LAGS_S[-1] + 1
    for name, (online, *delayed, offline) in hota.items():
        style = {"color": "black", "linewidth": 2.5} if name == "mean" else {"linewidth": 1.2}
        (line,) = axes.plot(LAGS_S, np.subtract(delayed, online), "o-", ms=4, label=name, **style)
        gains = delayed[-1] - online, offline - online
        axes.plot(
            [LAGS_S[-1], offline_at], gains, "o:", ms=4, **style | {"color": line.get_color()}
        )
    axes.set_xticks([*LAGS_S, offline_at], [*(f"{lag_s:g}" for lag_s in LAGS_S), "offline"])
    axes.set(xlabel="Delay in seconds", ylabel="HOTA gained over the online tracker")
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=2)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    if not (sources := val_tables(given.tables)):
        parser.error(f"{given.tables} holds no SET/detections/DETECTOR/val.csv")
    delayed = [LagTracker(lag_s, given.model) for lag_s in LAGS_S]
    trackers = [Tracker(given.model), *delayed, OfflineTracker(given.model)]
    hota, times = {}, {}
    for title, source in sources.items():
        name = NAMES.get(title.split("/")[1], title)
        hota[name], times[name] = measured(trackers, list(table.read_scenes(source, True)))
    for title, rows in (("HOTA", hota), ("time", times)):
        rows["mean"] = np.mean(list(rows.values()), axis=0)
        heads = "online", *(f"{lag_s:g} s" for lag_s in LAGS_S), "offline"
        print(f"{title:12}", *(head.rjust(7) for head in heads))
        for name, row in rows.items():
            print(f"{name:12}", *(f"{value:7.2f}" for value in row))
    if given.plot:
        plot(hota, given.plot)


if __name__ == "__main__":
    main()
