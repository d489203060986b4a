"""A model with no options on every `val` table: its scores, and what their average hides.

python benchmarks/tables.py TABLES [--model MODEL] [--offline | --lag S] [--no-floor] [--quick]

TABLES holds SET/detections/DETECTOR/val.csv and SET/labels/val.csv. Without --quick, headings,
calibration and the figures on other scales of scores follow, which takes five times as long.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from grae3dmot import LagTracker, OfflineTracker, Tracker
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.core.spatial.search import pairs_within
from grae3dmot.evaluation.benchmarks import benchmark_of
from grae3dmot.evaluation.benchmarks.table import row_scores
from grae3dmot.evaluation.metrics import trust
from grae3dmot.evaluation.metrics.hota import FIGURES
from grae3dmot.evaluation.scoring import corpus_of
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.jobs.read_tracked import read_file

AnyTracker = Tracker | LagTracker | OfflineTracker
table = load_format("table")
VEHICLES = ["car", "truck", "bus", "trailer", "vehicle"]
CHANGES: dict[str, Callable[[Boxes], Boxes]] = {
    "0.6 + 0.4 s": lambda boxes: boxes.with_(scores=0.6 + 0.4 * boxes.scores),
    "s³": lambda boxes: boxes.with_(scores=boxes.scores**3),
    "sigmoid(3 logit s + 1)": lambda boxes: boxes.with_(scores=expit(3 * logit(boxes.scores) + 1)),
    "0.1 s": lambda boxes: boxes.with_(scores=0.1 * boxes.scores),
    "no velocities": lambda boxes: boxes.with_(velocities=boxes.velocities * np.nan),
}


def matches(
    scene: Scene, tracks: Boxes, reach_m: float, by_class: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of tracks and of labels, one to one."""
    cells = [
        b.frames * len(scene.class_names) + b.classes * by_class for b in (tracks, scene.labels)
    ]
    i, j, distance = pairs_within(tracks.xy, cells[0], scene.labels.xy, cells[1], reach_m)
    chosen = best_matching(i, j, reach_m + 1 - distance + 2 * tracks.scores[i])
    return i[chosen], j[chosen]


def headings(scenes: list[Scene], tracked: list[Boxes]) -> str:
    """Of vehicles: steps that turn by over 120°, and boxes that face away from their label."""
    flips, backwards = [], []
    for scene, tracks in zip(scenes, tracked, strict=True):
        tracks = tracks[np.isin(scene.class_names, VEHICLES)[tracks.classes]]
        i, j = matches(scene, tracks, 1.0)
        backwards += list(np.cos(tracks.geometry[i, 6] - scene.labels.geometry[j, 6]) < 0)
        tracks = tracks[np.lexsort((tracks.frames, tracks.ids))]
        flips += list(np.cos(np.diff(tracks.geometry[:, 6]))[np.diff(tracks.ids) == 0] < -0.5)
    return f"flips {100 * np.mean(flips):.2f}%  backwards {100 * np.mean(backwards):.2f}%"


def calibration(scenes: list[Scene], tracked: list[Boxes]) -> str:
    """The share of rows within 2 m of a label of any class, in bands of the score."""
    right = np.concatenate(
        [
            np.isin(np.arange(len(tracks)), matches(scene, tracks, 2.0, by_class=False)[0])
            for scene, tracks in zip(scenes, tracked, strict=True)
        ]
    )
    scores = np.concatenate([tracks.scores for tracks in tracked])
    bands = [np.digitize(scores, [0.6, 0.8, 0.95]) == band for band in range(4)]
    return "  ".join(f"{scores[b].mean():.2f}: {right[b].mean():.2f}" for b in bands if b.any())


def scores(
    tracker: AnyTracker,
    source: Source,
    change: Callable[[Boxes], Boxes] = lambda boxes: boxes,
) -> dict[str, float]:
    """What `grae track` and then `grae evaluate --detections` give, without the slow AMOTA."""
    with tempfile.TemporaryDirectory() as scratch:
        path, scenes = Path(scratch, "tracks.csv"), table.read_scenes(source, False)
        results = (
            (s, tracker.track_scene(replace(s, detections=change(s.detections)))) for s in scenes
        )
        table.write_tracks(path, results, Provenance())
        tracked = read_file("table", path, source)
    corpus = corpus_of(benchmark_of("table"), tracked.scenes, tracked.tracks, True)
    strong = trust.strong_score([trust.marked_detections(corpus)])
    hidden = trust.figures(trust.Coverage(corpus, strong).counts(), strong)
    return row_scores(tracked.scenes, tracked.tracks) | hidden


def details(tracker: AnyTracker, source: Source) -> None:
    scenes = list(table.read_scenes(source, True))
    tracked = list(map(tracker.track_scene, scenes))
    print("  " + headings(scenes, tracked))
    print("  mean score: share right  " + calibration(scenes, tracked))
    for name, change in CHANGES.items():
        found = scores(tracker, source, change)
        print(
            f"  with {name}: HOTA {found['hota']:.1f}, withheld {found['withheld']:.1f}", flush=True
        )


def val_tables(folder: Path) -> dict[str, Source]:
    """Each `val` table under the folder, as SET/DETECTOR."""
    return {
        f"{path.parents[2].name}/{path.parent.name}": Source(
            detections=path, labels=path.parents[2] / "labels/val.csv"
        )
        for path in sorted(folder.glob("*/detections/*/val.csv"))
    }


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("model_name", nargs="?", default="default", help="the same as --model")
    parser.add_argument("--model")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--offline", action="store_true")
    mode.add_argument("--lag", type=float)
    parser.add_argument("--no-floor", action="store_true")
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    rules = {"floor_score": 0.0} if given.no_floor else {}
    kind = OfflineTracker if given.offline else Tracker
    kind = kind if given.lag is None else partial(LagTracker, given.lag)
    tracker = kind(given.model or given.model_name, **rules)
    sources = val_tables(given.tables)
    if not sources:
        parser.error(f"{given.tables} holds no SET/detections/DETECTOR/val.csv")
    names, rows = [*FIGURES, *trust.MEANINGS], []

    def show(title: str, values: Iterable[float]) -> None:
        cells = (f"{value:{max(len(n), 6)}.2f}" for n, value in zip(names, values, strict=True))
        print(f"{title:26}", *cells, flush=True)

    print(" " * 26, *(name.rjust(6) for name in names))
    for title, source in sources.items():
        rows.append(list(map(scores(tracker, source).__getitem__, names)))
        show(title, rows[-1])
    show("mean", np.nanmean(rows, axis=0))
    for title, source in {} if given.quick else sources.items():
        print(f"{title}:")
        details(tracker, source)


if __name__ == "__main__":
    main()
