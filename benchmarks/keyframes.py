"""What the offline mode makes of locked labels, on every `val` table.

python benchmarks/keyframes.py TABLES

Each object's first, last and every tenth label is added to the detections as a locked row. HOTA is
taken over the other labels: of those rows joined by straight lines, of `grae track --offline`
without them, and of the same command with them.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import grae3dmot
from grae3dmot.core.boxes import LOCKED, Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.core.spatial.search import pairs_within
from grae3dmot.evaluation.benchmarks.table import row_scores
from grae3dmot.formats.source import Source
from grae3dmot.jobs.read_tracked import read_file
from grae3dmot.tracking.offline.keyframes import lives_of


def keyframes_of(labels: pd.DataFrame) -> pd.Series:
    objects = labels.sort_values("timestamp").groupby(["sequence", "track_id"])
    chosen = (objects.cumcount() % 10 == 0) | (objects.cumcount(ascending=False) == 0)
    return chosen.reindex(labels.index, fill_value=False) & labels["class"].notna()


def off_keyframes(scene: Scene, tracks: Boxes) -> Boxes:
    """Leave out the row on each locked label, as the labels leave out that label."""
    keys = scene.labels[scene.labels.flagged(LOCKED)]
    i, j, distance = pairs_within(tracks.xy, tracks.frames, keys.xy, keys.frames, 2.0)
    on = i[best_matching(i, j, 2.001 - distance + (distance < 1e-3))]
    return tracks[~np.isin(np.arange(len(tracks)), on)].in_frame_order()


def hota(scenes: list[Scene], tracks: list[Boxes]) -> float:
    others = [replace(s, labels=s.labels[~s.labels.flagged(LOCKED)]) for s in scenes]
    return row_scores(others, list(map(off_keyframes, scenes, tracks)))["hota"]


def main(tables: str) -> None:
    print(f"{'':26}", *(f"{name:>9}" for name in ("straight", "offline", "locked")))
    for path in sorted(Path(tables).glob("*/detections/*/val.csv")):
        with tempfile.TemporaryDirectory() as scratch:
            labels, both, out = (Path(scratch, name) for name in ("l.csv", "b.csv", "t.csv"))
            rows = pd.read_csv(path.parents[2] / "labels/val.csv", dtype=str)
            rows["locked"] = keyframes_of(rows.astype({"timestamp": float}))
            rows.to_csv(labels, index=False)
            pd.concat([pd.read_csv(path, dtype=str), rows[rows["locked"]]]).to_csv(
                both, index=False
            )
            figures = []
            for given in (path, both):
                grae3dmot.track(given, out, offline=True, force=True)
                tracked = read_file("table", out, Source(labels=labels))
                figures.append(hota(tracked.scenes, tracked.tracks))
        scenes = tracked.scenes
        lines = [lives_of(s.labels[s.labels.flagged(LOCKED)], s.times_s).boxes for s in scenes]
        title = f"{path.parents[2].name}/{path.parent.name}"
        print(f"{title:26}", *(f"{x:9.2f}" for x in (hota(scenes, lines), *figures)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
