"""The work of `grae evaluate`: one track file, or many tables with their labels, as one score."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.benchmarks import benchmark_of
from grae3dmot.evaluation.files import Scores, Tracked, score_tracked
from grae3dmot.evaluation.metrics.pool import Part, Pool
from grae3dmot.evaluation.scoring import NO_LABELS, count_part, report_pool
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.pairing import paired_classes
from grae3dmot.formats.table.scenes import log as scenes_log
from grae3dmot.jobs.failures import Failures
from grae3dmot.jobs.progress import progress
from grae3dmot.jobs.read_tracked import check_one_tracker, read_file, table_sources
from grae3dmot.jobs.workers.interface import Workers
from grae3dmot.jobs.workers.notices import silenced

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Pair:
    tracks: Path
    source: Source
    only_unseen: bool = False

    def read(self) -> Tracked:
        # That one drive has no label of some class is no news. `score_drives` looks at them all.
        with silenced(scenes_log):
            tracked = read_file("table", self.tracks, self.source)
        return tracked.without(tracked.seen) if self.only_unseen else tracked

    def __call__(self) -> tuple[list[Scene], list[Boxes]]:
        tracked = self.read()
        return tracked.scenes, tracked.tracks


@dataclass
class _Counted:
    scene_count: int
    seen: list[str]
    whole: list[Part]  # one, or none if there is nothing to count
    unseen: list[Part]
    offline: bool


def score_one_file(
    dataset: str, tracks: Path, source: Source, official: bool, workers: Workers
) -> Scores:
    """Score a file, with the figures of trust if the source has detections."""
    tracked = read_file(dataset, tracks, source)
    theirs = benchmark_of(dataset).official(tracks, tracked.scenes, source) if official else None
    map_, detected = partial(_shown_map, workers), source.detections is not None
    return score_tracked(dataset, tracked, theirs, map_, detected)


def score_drives(
    tracks: list[Path], source: Source, dataset: str | None, workers: Workers, allow_mixed: bool
) -> tuple[Scores, Failures]:
    """Score the tables that can be scored, and list those that cannot.

    The source's labels and detections are folders, with a table for each table of tracks.
    """
    failed, counted, pairs = Failures(), [], {}
    for path, own in table_sources(tracks, source, failed, dataset).items():
        labels, detections = (one and workers.path(one) for one in (own.labels, own.detections))
        pairs[path] = _Pair(workers.path(path), replace(own, labels=labels, detections=detections))
    if not allow_mixed:
        check_one_tracker(pairs)
    tasks = ((path, workers.submit(_count, pair)) for path, pair in pairs.items())
    for path, task in progress(workers.ahead(tasks), "matching", " files", len(pairs)):
        with failed.of(path):
            counted.append(task.result())
    if not counted:
        failed.stop_if_any("there is no score for")
    whole = [part for one in counted for part in one.whole]
    unseen = [part for one in counted for part in one.unseen]
    labelled = sorted({part.classes[k] for part in whole for k in part.labels.nonzero()[0]})
    if not labelled:
        raise GraeError(f"{source.labels}: {NO_LABELS}")
    for part in (*whole, *unseen):  # a synonym may have its labels in another file
        part.classes = paired_classes(part.classes, labelled)
    if unlabelled := sorted({name for part in whole for name in part.classes} - set(labelled)):
        log.warning("no label has class %s, so those rows count as false", listing(unlabelled))
    seen, map_ = [name for one in counted for name in one.seen], partial(_shown_map, workers)
    report = report_pool(benchmark_of("table"), Pool(whole, map_))
    rest = report_pool(benchmark_of("table"), Pool(unseen, map_)) if seen and unseen else None
    scene_count = sum(one.scene_count for one in counted)
    return Scores(report, scene_count, seen, rest, any(one.offline for one in counted)), failed


def _shown_map(workers: Workers, function: Callable[[Any], Any], items: list[Any]) -> Iterator[Any]:
    return progress(workers.map(function, items), "scoring", " parts", len(items))


def _count(pair: _Pair) -> _Counted:
    def counts(part: _Pair, tracked: Tracked) -> list[Part]:
        has_boxes = tracked.scenes and tracked.scenes[0].class_names
        detected, at_hand = pair.source.detections is not None, (tracked.scenes, tracked.tracks)
        return [count_part(benchmark_of("table"), detected, part, at_hand)] if has_boxes else []

    tracked = pair.read()
    whole = unseen = counts(pair, tracked)
    if seen := [s.name or pair.tracks.name for s in tracked.scenes if s.key in tracked.seen]:
        unseen = counts(replace(pair, only_unseen=True), tracked.without(tracked.seen))
    return _Counted(len(tracked.scenes), seen, whole, unseen, tracked.offline)
