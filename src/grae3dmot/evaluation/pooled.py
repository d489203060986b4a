"""One score from parts that workers count, and that are never all in memory.

AMOTA's thresholds depend on every scene, so its parts are read twice: for the thresholds, and then
for the counts at them. Counts are added in the parts' order, whatever the workers.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation import hota, nuscenes, table
from grae3dmot.evaluation.motion import motion_figures, motion_sums
from grae3dmot.evaluation.report import Report, labels_of

Part = Callable[[], tuple[list[Scene], list[Boxes]]]  # picklable; gives scenes and their tracks
Map = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]
_SWEPT = {"nuscenes": nuscenes.DEVKIT, "table": table.PLAIN}
_BOXES_IN_A_PART = 50_000


@dataclass
class Counts:
    """A part's first reading. Lists and the first axis of arrays go by its own `classes`."""

    part: Part
    classes: list[str]
    motion: np.ndarray
    own: Any = None  # what its benchmark adds up
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0))  # those that AMOTA counts
    true_scores: list[np.ndarray] = field(default_factory=list)


def score_scenes(dataset: str, scenes: list[Scene], tracks: list[Boxes], map_: Map) -> Report:
    """As `evaluation.score`."""
    most = _BOXES_IN_A_PART if dataset in _SWEPT else 0  # the others match a scene at a time anyway
    parts = list(_parts(scenes, tracks, most)) if scenes and scenes[0].class_names else []
    return pooled(dataset, list(map_(partial(count, dataset), parts)), map_)


def _parts(scenes: list[Scene], tracks: list[Boxes], most: int) -> Iterator[Part]:
    start = size = 0
    for end, (scene, boxes) in enumerate(zip(scenes, tracks, strict=True), 1):
        size += len(labels_of(scene)) + len(boxes)
        if size > most or end == len(scenes):
            yield partial(_held, scenes[start:end], tracks[start:end])
            start, size = end, 0


def _held(scenes: list[Scene], tracks: list[Boxes]) -> tuple[list[Scene], list[Boxes]]:
    return scenes, tracks


def count(dataset: str, part: Part, read: tuple[list[Scene], list[Boxes]] | None = None) -> Counts:
    """`read` is what `part` gives, if that is at hand."""
    scenes, tracks = read or part()
    classes = scenes[0].class_names
    counts = Counts(part, classes, motion_sums(scenes, tracks))
    if dataset == "kitti":
        from grae3dmot.evaluation import kitti

        counts.own = kitti.Resampled(scenes, tracks)
    elif dataset == "waymo":
        from grae3dmot.evaluation import waymo

        counts.own = sum(map(waymo.count, scenes, tracks)), waymo.labelled_classes(scenes)
    else:
        batches = list(nuscenes.matchers(scenes, tracks, _SWEPT[dataset]))
        scores, groups = map(np.concatenate, zip(*(m.true_scores() for m in batches), strict=True))
        counts.true_scores = [scores[groups % len(classes) == k] for k in range(len(classes))]
        labelled = np.concatenate([matcher.labels.classes for matcher in batches])
        counts.labels = np.bincount(labelled, minlength=len(classes))
    if dataset == "table":
        matches = hota.RowMatches(list(map(labels_of, scenes)), tracks, len(classes))
        counts.own = matches.sums().sum(0)
    return counts


def pooled(dataset: str, parts: list[Counts], map_: Map) -> Report:
    """Classes of one name are one class."""
    if not parts:
        raise GraeError("there are no labels to score against")
    names = parts[0].classes
    if any(part.classes != names for part in parts):
        names = sorted({name for part in parts for name in part.classes})
    if dataset == "kitti":
        whole = parts[0].own
        whole.results = [result for part in parts for result in part.own.results]
        report = whole.report(np.ones(len(whole.results), int))
    elif dataset == "waymo":
        from grae3dmot.evaluation import waymo

        labelled = [name for name in names if any(name in part.own[1] for part in parts)]
        report = waymo.report_of(np.asarray(sum(part.own[0] for part in parts)), labelled)
    else:
        report = _swept(dataset, names, parts, map_)
    if dataset == "table":
        report = table.report_of(names, _added(names, parts, (p.own for p in parts)), report)
    motion = _added(names, parts, (part.motion for part in parts))
    report.motion = report.summary["motion"] = motion_figures(motion, names)
    return report


def _swept(dataset: str, names: list[str], parts: list[Counts], map_: Map) -> Report:
    thresholds = np.zeros((len(nuscenes.RECALLS), len(names)))
    for k, labels in enumerate(_added(names, parts, (part.labels for part in parts))):
        own = (zip(part.classes, part.true_scores, strict=True) for part in parts)
        scores = np.concatenate([s for pairs in own for name, s in pairs if name == names[k]])
        thresholds[:, k] = nuscenes.recall_thresholds(np.sort(scores)[::-1], labels)
    thresholds = np.nan_to_num(thresholds, nan=np.inf)
    tasks = [(part.part, thresholds[:, list(map(names.index, part.classes))]) for part in parts]
    counts = _added(names, parts, map_(partial(_count_at, dataset), tasks))
    return nuscenes.report_of(names, counts.swapaxes(0, 1), thresholds, _SWEPT[dataset])


def _count_at(dataset: str, task: tuple[Part, np.ndarray]) -> np.ndarray:
    """(classes, recalls, COUNTS)"""
    part, thresholds = task
    batches = nuscenes.matchers(*part(), _SWEPT[dataset])
    counts = sum(own for matcher in batches for own in nuscenes.scene_counts(matcher, thresholds))
    return np.swapaxes(counts, 0, 1)


def _added(names: list[str], parts: list[Counts], arrays: Iterable[np.ndarray]) -> np.ndarray:
    """The sum of an array for each part, with a row for each of `names`."""
    total = np.zeros(0)
    for part, array in zip(parts, arrays, strict=True):
        if not total.size:
            total = np.zeros((len(names), *array.shape[1:]))
        np.add.at(total, list(map(names.index, part.classes)), array)
    return total
