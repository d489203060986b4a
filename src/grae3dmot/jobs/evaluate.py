"""Scoring, diagnosing and comparing track files. Many tables with their labels make one result."""

import logging
import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import is_stream, write_text
from grae3dmot.core.io.outputs import claim
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.benchmarks import benchmark_of
from grae3dmot.evaluation.compare import CAVEAT, differences, largest_differences
from grae3dmot.evaluation.diagnosis.cases import Case
from grae3dmot.evaluation.diagnosis.costs import Diagnosis, diagnose_unseen
from grae3dmot.evaluation.files import Scores, Tracked, read_labelled, read_tracked, score_tracked
from grae3dmot.evaluation.metrics.pool import Part, Pool
from grae3dmot.evaluation.scoring import NO_LABELS, count_part, report_pool, resampled
from grae3dmot.formats import format_of
from grae3dmot.formats.settings import matched_classes, note_matched
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.pairing import paired_classes
from grae3dmot.formats.table.scenes import log as scenes_log
from grae3dmot.jobs.drives import Failures, are_scored_as_many
from grae3dmot.jobs.options import StrPath, as_paths, as_text, flag_of, heeding, make_source, unused
from grae3dmot.jobs.progress import progress
from grae3dmot.jobs.read_tracked import check_one_tracker, read_file, read_tables, table_sources
from grae3dmot.jobs.workers import started
from grae3dmot.jobs.workers.interface import Workers
from grae3dmot.jobs.workers.notices import silenced
from grae3dmot.viewer.player import PLAYER
from grae3dmot.viewer.report import REPORT, play_cases, report_html

log = logging.getLogger(__name__)


@heeding
def evaluate(
    tracks: StrPath | Sequence[StrPath],
    *,
    dataset: str | None = None,
    root: StrPath | None = None,
    split: str | None = None,
    labels: StrPath | None = None,
    poses: StrPath | None = None,
    detections: StrPath | None = None,
    official: bool = False,
    allow_mixed: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    **reading: Any,
) -> Scores:
    """Score a file of tracks against its labels, or many tables against a folder of them.

    The keywords are the options of `grae evaluate`. If some of many files fail, `FilesFailed`
    holds the scores of the others.
    """
    paths, source = as_paths(tracks), make_source(root, split, labels, poses, detections, **reading)
    with started(jobs, scheduler) as workers:
        if are_scored_as_many(paths, source.labels, dataset, bool(root or split)):
            return _score_drives(paths, source, dataset, workers, allow_mixed)
        dataset = format_of(paths[0], dataset).scored_as.name
        tracked, map_ = read_file(dataset, paths[0], source), partial(_shown_map, workers)
        files = (paths[0], source) if official else None
        return score_tracked(dataset, tracked, files, map_, detections is not None)


@heeding
def diagnose(
    tracks: StrPath | Sequence[StrPath],
    output: StrPath | None = None,
    *,
    dataset: str | None = None,
    root: StrPath | None = None,
    split: str | None = None,
    labels: StrPath | None = None,
    poses: StrPath | None = None,
    detections: StrPath | None = None,
    min_score: float | None = None,
    cases: int = 10,
    allow_mixed: bool = False,
    force: bool = False,
    **reading: Any,
) -> Diagnosis:
    """Find how much HOTA each cause of error costs, and write a report to `output` if it is given.

    The keywords are the options of `grae diagnose`. If some of many files fail, `FilesFailed`
    holds the diagnosis of the others.
    """
    if min_score is not None and not math.isfinite(min_score):
        raise GraeError("--min-score must be a finite number")
    source = make_source(root, split, labels, poses, detections, **reading)
    paths, failed, page, player = as_paths(tracks), Failures(), None, None
    if many := are_scored_as_many(paths, source.labels, dataset, bool(root or split)):
        kind, sources = "table", table_sources(paths, source, failed, dataset)
        if not allow_mixed:
            check_one_tracker(sources)
    else:
        kind, sources = format_of(paths[0], dataset).scored_as.name, {paths[0]: source}
    if output is not None:
        reads = [p for own, s in sources.items() for p in (own, s.labels, s.detections, s.poses)]
        claimed = partial(claim, reads=reads, data_sets=[source.root], force=force)
        page = claimed(Path(output), REPORT)
        if cases and not is_stream(page.path):
            player = claimed(page.path.with_suffix(f".player{page.path.suffix}"), PLAYER)
    tracked = read_tables(sources, failed) if many else read_file(kind, paths[0], source)
    diagnosis = diagnose_unseen(kind, tracked, detections is not None, min_score, cases)
    for name, listed in {"withheld": diagnosis.withheld, "case": diagnosis.cases}.items():
        for number, case in enumerate(listed, 1):
            own = Path(case.file or paths[0])
            case.command = _case_command(own, dataset, sources[own], case, f"{name}-{number}.gif")
    if page:
        title = as_text(listing((path.absolute().name for path in paths), 3))
        links = play_cases(player, kind, tracked, diagnosis, title) if player else {}
        with page.writing() as place:
            write_text(place, report_html(diagnosis, title, links))
    failed.stop_if_any("the diagnosis leaves out", diagnosis)
    return diagnosis


def compare(
    a: Path, b: Path, dataset: str | None, source: Source, resamples: int, seed: int
) -> dict[str, Any]:
    """Return B's figures minus A's with their intervals, as `grae compare --json` prints them."""
    dataset = format_of(b, format_of(a, dataset).name).scored_as.name
    scenes = read_labelled(dataset, source)
    files = [read_tracked(dataset, path, scenes, source) for path in (a, b)]
    seen, note = files[0].seen | files[1].seen, CAVEAT
    if len(seen) == len(scenes):
        note = f"No unseen scenes: weights were trained on all {len(seen)}. {note}"
    elif seen:
        files = [file.without(seen) for file in files]
        note = f"The {len(seen)} scenes that weights were trained on are left out. {note}"
    later = {name: file.look_ahead_s for name, file in zip("AB", files, strict=True)}
    if offline := [name for name, seconds in later.items() if seconds == math.inf]:
        note = f"Offline, with later frames: {listing(offline)}. {note}"
    if delayed := [f"{name} by {s:g} s" for name, s in later.items() if 0 < s < math.inf]:
        note = f"Delayed, with later frames: {listing(delayed)}. {note}"
    scenes = files[0].scenes
    first, second = (
        resampled(dataset, file.scenes, file.tracks)
        for file in progress(files, "scoring", " files")
    )
    gaps = differences(first, second, len(scenes), resamples, seed)
    result: dict[str, Any] = {"note": note, "scene_count": len(scenes)}
    result["metrics"] = {name: asdict(gap) for name, gap in gaps.items()}
    return result | largest_differences(first, second, scenes)


@dataclass(frozen=True)
class _Pair:
    tracks: Path
    source: Source
    only_unseen: bool = False

    def read(self) -> Tracked:
        # That one drive has no label of some class is no news. `_score_drives` looks at them all.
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
    look_ahead_s: float
    mapped: set[str]  # entries of the class map


def _score_drives(
    tracks: list[Path], source: Source, dataset: str | None, workers: Workers, allow_mixed: bool
) -> Scores:
    """The source's labels and detections are folders, with a table for each table of tracks."""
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
            note_matched(counted[-1].mapped)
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
    scores = Scores(report, scene_count, seen, rest, max(one.look_ahead_s for one in counted))
    failed.stop_if_any("the score leaves out", scores)
    return scores


def _shown_map(workers: Workers, function: Callable[[Any], Any], items: list[Any]) -> Iterator[Any]:
    return progress(workers.map(function, items), "scoring", " parts", len(items))


def _count(pair: _Pair) -> _Counted:
    def counts(part: _Pair, tracked: Tracked) -> list[Part]:
        has_boxes = tracked.scenes and tracked.scenes[0].class_names
        detected, at_hand = pair.source.detections is not None, (tracked.scenes, tracked.tracks)
        return [count_part(benchmark_of("table"), detected, part, at_hand)] if has_boxes else []

    with matched_classes() as mapped:
        tracked = pair.read()
    whole = unseen = counts(pair, tracked)
    if seen := [s.name or pair.tracks.name for s in tracked.scenes if s.key in tracked.seen]:
        unseen = counts(replace(pair, only_unseen=True), tracked.without(tracked.seen))
    return _Counted(len(tracked.scenes), seen, whole, unseen, tracked.look_ahead_s, mapped)


def _case_command(tracks: Path, dataset: str | None, source: Source, case: Case, clip: str) -> str:
    """Return a shell's command that reads the files as they were read here, and draws `case`."""
    reading = source.settings.model_dump(exclude_defaults=True)
    files = {"dataset": dataset, "root": source.root, "split": source.split}
    files |= {"labels": source.labels, "poses": source.poses}
    given = {name: value for name, value in (files | reading).items() if value is not None}
    for names, _ in unused("view", given | {"tracks": tracks}):  # it reads no detections
        given = {name: value for name, value in given.items() if name not in names}
    check_units = given.pop("check_units", True)
    options = {
        **given,
        **{"scene": case.scene or None, "start": case.span_s[0], "end": case.span_s[1]},
        **{"object": case.object, "track": case.track, "min_score": case.min_score},
    }
    words = ["grae", "view", f"./{tracks}" if str(tracks).startswith("-") else str(tracks)]
    for name, value in options.items():
        values = list(map("=".join, value.items())) if isinstance(value, dict) else value
        for one in values if isinstance(values, list) else [value] * (value is not None):
            words += [flag_of(name), str(one)]
    words += [] if check_units else ["--no-check-units"]
    return " ".join(map(_quoted, [*words, "-o", clip]))


def _quoted(word: str) -> str:
    """Control characters are spelled out, so that a name cannot drive the terminal."""
    if word.isprintable():
        return shlex.quote(word)
    data = word.encode(errors="surrogateescape")
    return "$'" + "".join(chr(b) if bytes([b]).isalnum() else f"\\x{b:02x}" for b in data) + "'"
