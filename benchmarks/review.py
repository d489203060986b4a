"""How many of the faulty tracks the first fifth of `grae review`'s list holds, on real tables.

python benchmarks/review.py TABLES [REVIEWER]    every SET/detections/DETECTOR/val.csv

All figures but the counts are in percent. `most` is what a perfect ranking would find, `score` is
ranking by mean confidence, and `alone` is without the detections. `expected` is the mean chance,
`off` its calibration error over ten equal bins, and `named` the share of the faulty tracks found
whose stated fault is one that they have. Each fault's column has the share found, of how many.
`untracked` has the number of groups, the share that are missed objects, and their mean chance.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from grae3dmot import Boxes, OfflineTracker, Scene, Tracker
from grae3dmot.cli.text import table
from grae3dmot.core.shipped import REVIEWERS
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.reviewing.features import Usual
from grae3dmot.reviewing.findings import findings_of
from grae3dmot.reviewing.paths import Paths
from grae3dmot.reviewing.reviewer import FAULTS, Reviewer
from grae3dmot.reviewing.untracked import untracked_of
from grae3dmot.training.review.faults import faults_of, missed_objects


def first_fifth(chances: np.ndarray) -> np.ndarray:
    return np.argsort(-chances, kind="stable")[: len(chances) // 5]


def found(chances: np.ndarray, is_faulty: np.ndarray) -> str:
    return f"{100 * is_faulty[first_fifth(chances)].sum() / max(is_faulty.sum(), 1):.1f}"


def figures(scenes: list[Scene], tracks: list[Boxes], reviewer: Reviewer) -> list[dict]:
    """Give a row with the detections, and one without."""
    paths = [Paths(*pair) for pair in zip(scenes, tracks, strict=True) if len(pair[1])]
    each = [faults_of(own.scene, own) for own in paths]
    faults = {name: np.concatenate([own[name] for own in each]) for name in FAULTS}
    faulty = np.any(list(faults.values()), 0)
    scores = np.concatenate([own.spans.mean(own.boxes.scores) for own in paths])
    usual, rows = Usual(scenes, tracks), []
    groups = ((untracked_of(s, own, usual), own) for s, own in zip(scenes, tracks, strict=True))
    missed = [one for own, boxes in groups if own for one in missed_objects(own, boxes)]
    for given in (scenes, [replace(scene, detections=Boxes.of()) for scene in scenes]):
        findings = [one for own in findings_of(given, tracks, reviewer) for one in sorted(own)]
        listed = [one for one in findings if one.track >= 0]
        untracked = [one.chance for one in findings if one.track < 0]
        chances = np.array([one.chance for one in listed])
        bins = np.array_split((chances - faulty)[np.argsort(chances)], 10)
        named = [faults[listed[k].fault][k] for k in first_fifth(chances) if faulty[k]]
        row = {"tracks": len(faulty), "faulty": f"{100 * faulty.mean():.1f}"}
        row |= {"most": found(1.0 * faulty, faulty), "score": found(-scores, faulty)}
        row |= {"review": found(chances, faulty), "expected": f"{100 * chances.mean():.1f}"}
        row["off"] = f"{100 * np.mean([abs(own.mean()) for own in bins]):.1f}"
        row["named"] = f"{100 * sum(named) / max(len(named), 1):.0f}"
        row |= {name: f"{found(chances, own)} of {own.sum()}" for name, own in faults.items()}
        if untracked:
            row["untracked"] = f"{len(missed)}, {np.mean(missed):.0%}, {np.mean(untracked):.0%}"
        rows.append(row)
    return rows


def main(folder: str, weights: Path = REVIEWERS[0]) -> None:
    reviewer, rows = Reviewer.load(Path(weights)), {}
    trackers = {
        "offline": OfflineTracker(),
        "offline, floor_score=0": OfflineTracker(floor_score=0),
        "kalman": Tracker("kalman"),
    }
    tracks_of = {name: tracker.track_scene for name, tracker in trackers.items()}
    tracks_of["the labels"] = lambda scene: scene.labels
    for path in sorted(Path(folder).glob("*/detections/*/val.csv")):
        source = Source(detections=path, labels=path.parents[2] / "labels/val.csv")
        scenes = list(load_format("table").read_scenes(source, True))
        for name, track in tracks_of.items():
            both = figures(scenes, list(map(track, scenes)), reviewer)
            for title, row in zip((path.parent.name, "  alone"), both, strict=True):
                rows.setdefault(name, []).append({name: title} | row)
    print(*map(table, rows.values()), sep="\n\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
