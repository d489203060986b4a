"""The one way to a score: count each part of the scenes, merge the counts, and report."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.benchmarks import Benchmark, benchmark_of
from grae3dmot.evaluation.metrics import trust
from grae3dmot.evaluation.metrics.corpus import Corpus
from grae3dmot.evaluation.metrics.motion import motion_figures, motion_sums
from grae3dmot.evaluation.metrics.pool import Map, Part, Pool, Reader
from grae3dmot.evaluation.report import Comparable, Report, labels_of

NO_LABELS = "there are no labels to score against"


def score(
    benchmark: Benchmark | str,
    scenes: list[Scene],
    tracks: list[Boxes],
    map_: Map | None = None,
    detected: bool = False,
) -> Report:
    """Score each scene's tracks against its labels, in parts if `map_` can share them out.

    With `detected`, the scenes hold the detections that were tracked, and the report gains `trust`.
    """
    benchmark = _for_labelled(benchmark, scenes)
    readers = _readers(scenes, tracks, benchmark.boxes_in_a_part if map_ else np.inf)
    map_ = map_ or map
    parts = map_(partial(count_part, benchmark, detected), list(readers))
    return report_pool(benchmark, Pool(list(parts), map_))


def resampled(benchmark: Benchmark | str, scenes: list[Scene], tracks: list[Boxes]) -> Comparable:
    """Score each scene's tracks so that `compare.differences` can draw from the scenes."""
    return _for_labelled(benchmark, scenes).resampled(scenes, tracks)


def count_part(
    benchmark: Benchmark,
    detected: bool,
    read: Reader,
    at_hand: tuple[list[Scene], list[Boxes]] | None = None,
) -> Part:
    """Count all that needs no threshold. `at_hand` is what `read` gives, if the caller has it."""
    scenes, tracks = at_hand or read()
    classes = scenes[0].class_names
    labelled = np.concatenate([labels_of(scene).classes for scene in scenes])
    return Part(
        read,
        classes,
        np.bincount(labelled, minlength=len(classes)),
        benchmark.count(scenes, tracks),
        motion_sums(scenes, tracks),
        trust.marked_detections(corpus_of(benchmark, scenes, tracks, True)) if detected else None,
    )


def report_pool(benchmark: Benchmark, pool: Pool) -> Report:
    """Merge the parts into the benchmark's figures, and those that every benchmark gets."""
    report = benchmark.report(pool)
    motion = pool.added(part.motion for part in pool.parts)
    report.motion = report.summary["motion"] = motion_figures(motion, pool.class_names)
    if pool.parts[0].detections is not None:
        strong = trust.strong_score([part.detections for part in pool.parts])
        counts = pool.recount(partial(_count_trust, benchmark), [strong] * len(pool.parts))
        report.trust = report.summary["trust"] = trust.figures(np.sum(list(counts), 0), strong)
    return report


def corpus_of(
    benchmark: Benchmark, scenes: list[Scene], tracks: list[Boxes], detected: bool
) -> Corpus:
    """Lay end to end the labels and rows that count in the benchmark."""
    scored = [benchmark.as_scored(*pair) for pair in zip(scenes, tracks, strict=True)]
    corpus = Corpus.of([scene for scene, _ in scored], [rows for _, rows in scored], detected)
    if not detected:
        return corpus
    counted = [
        benchmark.as_scored(scene, boxes.with_(ids=np.arange(len(boxes))))[1] if boxes else boxes
        for scene, boxes in ((scene, scene.detections) for scene in scenes)
    ]
    return replace(corpus, counted_detections=corpus.on_own_frames(counted))


def _count_trust(
    benchmark: Benchmark, scenes: list[Scene], tracks: list[Boxes], strong: float
) -> np.ndarray:
    return trust.Coverage(corpus_of(benchmark, scenes, tracks, True), strong).counts()


def _for_labelled(benchmark: Benchmark | str, scenes: list[Scene]) -> Benchmark:
    if not scenes or not scenes[0].class_names:
        raise GraeError(NO_LABELS)
    return benchmark_of(benchmark)


def _readers(scenes: list[Scene], tracks: list[Boxes], most: float) -> Iterator[Reader]:
    start = size = 0
    for end, (scene, boxes) in enumerate(zip(scenes, tracks, strict=True), 1):
        size += len(labels_of(scene)) + len(boxes)
        if size > most or end == len(scenes):
            yield partial(_held, scenes[start:end], tracks[start:end])
            start, size = end, 0


def _held(scenes: list[Scene], tracks: list[Boxes]) -> tuple[list[Scene], list[Boxes]]:
    return scenes, tracks
