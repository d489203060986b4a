"""Waymo's tracking metrics, equal to those of its C++ tool.

A shard is a class, or a class in one band of range. All shards and all score cutoffs of a segment
advance a frame at a time in step.
"""

import json
import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import HARD, IGNORED, Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.assignment import runs, settle_stars
from grae3dmot.core.spatial.geometry import to_ego
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.core.spatial.overlap import volume_iou
from grae3dmot.core.spatial.search import touching
from grae3dmot.evaluation.benchmarks.interface import Benchmark, without_class
from grae3dmot.evaluation.metrics.pool import Pool
from grae3dmot.evaluation.report import Comparable, Report, labels_of
from grae3dmot.formats.source import Source
from grae3dmot.formats.waymo import CLASSES, TYPES

WAYMO_PYTHON = "GRAE_WAYMO_PYTHON"
CUTOFFS = (np.arange(101) * 0.01).astype(np.float32)
FIGURES = ("mota", "motp", "miss", "mismatch", "fp")
_MIN_IOU = np.array([0.7, 0.5, 0.5, 0.5], np.float32)
_IN_WAYMO_ORDER = [CLASSES[index].upper() for index in np.argsort(TYPES)]
SHARDS = [f"OBJECT_TYPE_TYPE_{name}" for name in _IN_WAYMO_ORDER] + [
    f"RANGE_TYPE_{name}_{band}"
    for name in _IN_WAYMO_ORDER
    for band in ("[0, 30)", "[30, 50)", "[50, +inf)")
]
_COUNTS = ("matches", "cost", "mismatches", "hard_matches", "fp", "labels", "hard_labels")


def _shards(boxes: Boxes) -> np.ndarray:
    """(2, N): each box's class shard and its range shard."""
    kind = np.array(TYPES)[boxes.classes] - 1
    band = np.searchsorted([30, 50], np.sqrt((boxes.geometry[:, :3] ** 2).sum(1)), side="right")
    return np.array([kind, 4 + 3 * kind + band])


def _close_pairs(labels: Boxes, tracks: Boxes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Boxes that overlap by half have their centres well inside each other's reach.
    cores = [b.geometry * (1, 1, 1, 0.6, 0.6, 1, 1) for b in (labels, tracks)]
    groups = [b.frames * len(CLASSES) + b.classes for b in (labels, tracks)]
    i, j = touching(cores[0], groups[0], cores[1], groups[1])
    iou = volume_iou(labels.geometry[i], tracks.geometry[j]).astype(np.float32)
    tiny = np.minimum(labels.geometry[i, 3:6], tracks.geometry[j, 3:6]).min(1) <= 0.01
    close = (iou >= _MIN_IOU[labels.classes[i]]) & ~tiny
    return i[close], j[close], iou[close].astype(float)


def count(scene: Scene, tracks: Boxes, hits: np.ndarray | None = None) -> np.ndarray:
    """(cutoffs, shards, counts) of one segment. `hits` gets (cutoffs, label ids) matched frames."""
    labels = labels_of(scene)
    if scene.poses is not None:
        labels, tracks = to_ego(labels, scene.poses), to_ego(tracks, scene.poses)
    label_shards, track_shards = _shards(labels), _shards(tracks)
    # A box is shown at every cutoff below its level.
    levels = np.searchsorted(CUTOFFS, tracks.scores.astype(np.float32), side="right")
    i, j, iou = _close_pairs(labels, tracks)
    side, pair = np.nonzero(label_shards[:, i] == track_shards[:, j])
    i, j, iou, shard = i[pair], j[pair], iou[pair], label_shards[side, i[pair]]
    # An object or a track is a separate one in each shard.
    label_keys = labels.ids * len(SHARDS) + label_shards
    keys, objects = np.unique(label_keys[side, i], return_inverse=True)
    offered = np.unique(tracks.ids[j] * len(SHARDS) + shard, return_inverse=True)[1]
    present = np.zeros((len(scene), len(keys) + 1), bool)
    known = np.isin(label_keys, keys)
    present[labels.frames[np.nonzero(known)[1]], np.searchsorted(keys, label_keys[known])] = True
    present[:, -1] = True  # stands for "no earlier object"

    counts = np.zeros((len(_COUNTS), len(CUTOFFS) * len(SHARDS)))
    counted = ~tracks.flagged(IGNORED)
    gains = np.array([np.ones(len(i)), 1 - iou, labels.flagged(HARD)[i], -1.0 * counted[j]])
    # Each has a spare last column, which takes the writes to index -1.
    partner = np.full((len(CUTOFFS), len(keys) + 1), -1)
    owner = np.full((len(CUTOFFS), offered.max(initial=0) + 2), -1)
    for pairs in runs(labels.frames[i]):
        cutoff, new, kept = _match(pairs, objects, offered, levels[j[pairs]], iou, partner)
        was, previous = partner[cutoff, objects[new]], owner[cutoff, offered[new]]
        # Taking over the track of an object that has left counts as a mismatch too.
        mismatches = (was >= 0).astype(int) + ~present[labels.frames[i[pairs[0]]], previous]
        owner[cutoff, was] = partner[cutoff, previous] = -1
        partner[cutoff, objects[new]], owner[cutoff, offered[new]] = offered[new], objects[new]
        counts[2] += np.bincount(cutoff * len(SHARDS) + shard[new], mismatches, counts.shape[1])
        made = np.concatenate([new, kept[1]])
        cells = np.concatenate([cutoff, kept[0]]) * len(SHARDS) + shard[made]
        if hits is not None:
            whole = side[made] == 0
            hits[cells[whole] // len(SHARDS), labels.ids[i[made[whole]]]] += 1
        for row, gain in zip((0, 1, 3, 4), gains, strict=True):
            counts[row] += np.bincount(cells, gain[made], counts.shape[1])

    counts = counts.reshape(len(_COUNTS), len(CUTOFFS), len(SHARDS))
    by_level = np.zeros((len(CUTOFFS) + 1, len(SHARDS)))
    np.add.at(by_level, (levels[counted], track_shards[:, counted]), 1)
    counts[4] += by_level[::-1].cumsum(0)[::-1][1:]
    counts[5] = np.bincount(label_shards.ravel(), minlength=len(SHARDS))
    counts[6] = np.bincount(label_shards[:, labels.flagged(HARD)].ravel(), minlength=len(SHARDS))
    return counts.transpose(1, 2, 0)


def _match(
    pairs: np.ndarray,
    objects: np.ndarray,
    offered: np.ndarray,
    levels: np.ndarray,
    iou: np.ndarray,
    partner: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """One frame: the cutoff and pair of each new match, and of each one kept from before."""
    rows, columns = (np.unique(side[pairs], return_inverse=True)[1] for side in (objects, offered))
    cutoff, pair = np.nonzero(np.arange(len(CUTOFFS))[:, None] < levels)
    row, column, pair = (
        cutoff * len(pairs) + rows[pair],
        cutoff * len(pairs) + columns[pair],
        pairs[pair],
    )
    kept = partner[cutoff, objects[pair]] == offered[pair]
    taken = np.zeros((2, len(CUTOFFS) * len(pairs)), bool)
    taken[0, row[kept]] = taken[1, column[kept]] = True
    free = np.flatnonzero(~taken[0, row] & ~taken[1, column])
    chosen, unsettled = settle_stars(row[free], column[free], -iou[pair[free]])
    rest = free[unsettled]
    new = np.concatenate(
        [free[chosen], rest[best_matching(row[rest], column[rest], iou[pair[rest]])]]
    )
    return cutoff[new], pair[new], (cutoff[kept], pair[kept])


def figures_by_cutoff(counts: np.ndarray, level: int) -> dict[str, np.ndarray]:
    """(cutoffs, shards) of each figure. Single precision decides ties as the official tool does."""
    c = dict(zip(_COUNTS, np.moveaxis(counts, -1, 0), strict=True))
    # At LEVEL_1 a hard label counts only when it is matched.
    labels = c["labels"] - (c["hard_labels"] - c["hard_matches"] if level == 1 else 0)
    total = np.maximum(labels, 1).astype(np.float32)
    miss, fp, mismatch = (
        errors.astype(np.float32) / total
        for errors in (labels - c["matches"], c["fp"], c["mismatches"])
    )
    mota = (1 - (miss + fp + mismatch)) * (labels > 0)
    motp = c["cost"] / np.maximum(c["matches"], 1)
    return dict(zip(FIGURES, (mota, motp, miss, mismatch, fp), strict=True))


def summarise(counts: np.ndarray) -> dict[str, dict[str, float]]:
    """Every figure at the cutoff with the best MOTA; all are zero if no MOTA is above zero."""
    curves = {level: figures_by_cutoff(counts, level) for level in (1, 2)}
    summary = {}
    for shard, name in enumerate(SHARDS):
        for level, figures in curves.items():
            best = figures["mota"][:, shard].argmax()
            useful = figures["mota"][best, shard] > 0
            summary[f"{name}_LEVEL_{level}"] = {
                key: float(curve[best, shard]) if useful else 0.0 for key, curve in figures.items()
            }
    return summary


def make_report(summary: dict[str, dict[str, float]], classes: list[str]) -> Report:
    """The overall figures are means at LEVEL_2 over `classes`, as on the leaderboard."""
    by_class = {name: summary[f"OBJECT_TYPE_TYPE_{name.upper()}_LEVEL_2"] for name in classes}
    overall = {
        key: sum(figures[key] for figures in by_class.values()) / max(len(by_class), 1)
        for key in FIGURES
    }
    return Report(summary, overall, by_class)


def labelled_classes(scenes: list[Scene]) -> list[str]:
    """Name the classes other than signs that have a label in some scene."""
    return [
        name
        for kind, name in enumerate(CLASSES[:3])
        if any((labels_of(scene).classes == kind).any() for scene in scenes)
    ]


def _report(counts: np.ndarray, classes: list[str]) -> Report:
    report = make_report(summarise(counts), classes)
    mota = figures_by_cutoff(counts, 2)["mota"]
    for name in report.by_class:
        curve = mota[:, TYPES[CLASSES.index(name)] - 1]
        report.curves += [
            {"class": name, "x": round(float(x), 2), "y": max(float(y), 0.0)}
            for x, y in zip(CUTOFFS, curve, strict=True)
        ]
    return report


class _ResampledSegments:
    def __init__(self, scenes: list[Scene], tracks: list[Boxes]) -> None:
        self.scenes, self.classes = scenes, labelled_classes(scenes)
        self.hits = [
            np.zeros((len(CUTOFFS), labels_of(s).ids.max(initial=0) + 1), int) for s in scenes
        ]
        self.counts = np.array(list(map(count, scenes, tracks, self.hits)))

    def figures(self, weights: np.ndarray) -> list[dict[str, float]]:
        sums = (np.tensordot(row, self.counts, 1) for row in weights)
        return [make_report(summarise(counts), self.classes).overall for counts in sums]

    def errors(self) -> tuple[np.ndarray, dict[tuple[int, int], int]]:
        shards = np.array(TYPES) - 1
        best = figures_by_cutoff(self.counts.sum(0), 2)["mota"][:, shards].argmax(0)
        c = dict(zip(_COUNTS, self.counts[:, best[:3], shards[:3]].sum(1).T, strict=True))
        hits = {}
        for index, scene in enumerate(self.scenes):
            labels = labels_of(scene)
            for identity, kind in set(
                zip(labels.ids.tolist(), labels.classes.tolist(), strict=True)
            ):
                hits[index, identity] = int(self.hits[index][best[kind], identity])
        return c["labels"] - c["matches"] + c["fp"] + c["mismatches"], hits


class WaymoBenchmark(Benchmark):
    """MOTA and MOTP on 3D overlap, by class, range and level, each at its best score cutoff."""

    hota_note = (
        "Waymo has no HOTA of its own. This one matches centres within 2 m, on the labels of "
        "both levels, and leaves out signs and unmatched rows in no-label zones."
    )
    sweeps_threshold = True

    def count(self, scenes: list[Scene], tracks: list[Boxes]) -> Any:
        """Sum the segments' (cutoffs, shards, counts), and name the classes that have labels."""
        return sum(map(count, scenes, tracks)), labelled_classes(scenes)

    def report(self, pool: Pool) -> Report:
        """Add the counts, and average over the classes that any part has labels of."""
        counts, classes = zip(*(part.counts for part in pool.parts), strict=True)
        labelled = [n for n in CLASSES if any(n in own for own in classes)]
        return _report(np.asarray(sum(counts)), labelled)

    def resampled(self, scenes: list[Scene], tracks: list[Boxes]) -> Comparable:
        """Keep each segment's counts apart."""
        return _ResampledSegments(scenes, tracks)

    def official(self, tracks: Path, scenes: list[Scene], source: Source) -> Report:
        """Run Waymo's package in its own environment, for LEVEL_2: its LEVEL_1 just repeats it."""

        return _run_package(tracks, scenes, source.labels)

    def as_scored(self, scene: Scene, tracks: Boxes) -> tuple[Scene, Boxes]:
        """Leave out signs. A label in a no-label zone counts."""
        labels, tracks = (without_class(scene, "sign", own) for own in (labels_of(scene), tracks))
        scene = replace(scene, labels=labels.with_(flags=np.zeros_like(labels.flags)))
        if (tracks.frames == len(scene)).any():  # rows at times that have no labels
            scene.timestamps_us = np.append(scene.timestamps_us, scene.timestamps_us[-1] + 100_000)
            if scene.poses is not None:
                scene.poses = np.concatenate([scene.poses, scene.poses[-1:]])
        return super().as_scored(scene, tracks)


def _python() -> Path:
    python = Path(os.environ.get(WAYMO_PYTHON, ".venv-waymo/bin/python"))
    if not python.exists():
        raise GraeError(
            f"{python}: not found. Waymo's package needs an environment of its own: run "
            f"'make waymo-env' in your clone, or set {WAYMO_PYTHON} to such an environment's python"
        )
    return python


def _run_package(tracks: Path, scenes: list[Scene], labels: Path | None) -> Report:
    python, script = _python(), Path(__file__).with_name("official_waymo.py")
    with tempfile.TemporaryDirectory() as scratch:
        if labels is None or labels.suffix != ".bin":
            from grae3dmot.formats.waymo.scenes import write_objects  # training needs no reader

            labels = Path(scratch, "labels.bin")
            write_objects(labels, ((scene, labels_of(scene)) for scene in scenes), labels=True)
        command = [python, "-I", script, tracks, labels, Path(scratch, "scores.json")]
        done = subprocess.run(command, capture_output=True, text=True, check=False)  # type: ignore[arg-type]
        if done.returncode:
            raise GraeError(f"Waymo's package failed: {done.stderr.strip()[-500:]}")
        summary = json.loads(Path(scratch, "scores.json").read_text())
    return make_report(summary, labelled_classes(scenes))
