"""Many tables of tracks, each with its own table of labels, as one score."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.files import Scores, Tracked, read_labelled, read_tracked
from grae3dmot.evaluation.pooled import Counts, count, pooled
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.pairing import paired_classes
from grae3dmot.jobs.drives import find_drives
from grae3dmot.jobs.failures import Failures
from grae3dmot.jobs.progress import progress
from grae3dmot.jobs.workers.interface import Workers
from grae3dmot.jobs.workers.notices import silenced

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Pair:
    tracks: Path
    labels: Source
    only_unseen: bool = False

    def read(self) -> Tracked:
        scenes = read_labelled("table", self.labels)
        # That one drive has no label of some class is no news. `score_drives` looks at them all.
        with silenced("grae3dmot.formats.table.scenes"):
            tracked = read_tracked("table", self.tracks, scenes, self.labels)
        return tracked.without(tracked.seen) if self.only_unseen else tracked

    def __call__(self) -> tuple[list[Scene], list[Boxes]]:
        tracked = self.read()
        return tracked.scenes, tracked.tracks


@dataclass
class _Counted:
    scene_count: int
    seen: list[str]
    whole: list[Counts]  # one, or none if there is nothing to count
    unseen: list[Counts]
    offline: bool


def score_drives(
    tracks: list[Path], labels: Path, dataset: str | None, reading: ReadSettings, workers: Workers
) -> tuple[Scores, Failures]:
    """The score of the files that can be scored, and those that cannot."""
    failed, counted = Failures(), []
    pairs = {
        own: _Pair(workers.path(own), Source(labels=workers.path(true), settings=reading))
        for own, true in paired_tables(tracks, labels, reading, failed, dataset).items()
    }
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
        raise GraeError(f"{labels}: there are no labels to score against")
    for part in (*whole, *unseen):  # a synonym may have its labels in another file
        part.classes = paired_classes(part.classes, labelled)
    if unlabelled := sorted({name for part in whole for name in part.classes} - set(labelled)):
        log.warning("no label has class %s, so those rows count as false", listing(unlabelled))
    seen, map_ = [name for one in counted for name in one.seen], partial(shown_map, workers)
    report = pooled("table", whole, map_)
    rest = pooled("table", unseen, map_) if seen and unseen else None
    scene_count = sum(one.scene_count for one in counted)
    return Scores(report, scene_count, seen, rest, any(one.offline for one in counted)), failed


def shown_map(workers: Workers, function: Callable[[Any], Any], items: list[Any]) -> Iterator[Any]:
    return progress(workers.map(function, items), "scoring", " parts", len(items))


def _count(pair: _Pair) -> _Counted:
    def counts(part: _Pair, tracked: Tracked) -> list[Counts]:
        has_boxes = tracked.scenes and tracked.scenes[0].class_names
        return [count("table", part, (tracked.scenes, tracked.tracks))] if has_boxes else []

    tracked = pair.read()
    whole = unseen = counts(pair, tracked)
    if seen := [s.name or pair.tracks.name for s in tracked.scenes if s.key in tracked.seen]:
        unseen = counts(replace(pair, only_unseen=True), tracked.without(tracked.seen))
    return _Counted(len(tracked.scenes), seen, whole, unseen, tracked.offline)


def paired_tables(
    tracks: list[Path],
    labels: Path,
    reading: ReadSettings,
    failed: Failures,
    dataset: str | None = None,
) -> dict[Path, Path]:
    """Labels belong to the tracks whose path ends as theirs does, whatever the kind of table."""
    by_stem = defaultdict(list)
    for name, path in find_drives([labels], dataset, reading.columns).paths.items():
        by_stem[name.with_suffix("").parts].append(path)
    owners: dict[Path, Path] = {}
    for path in find_drives(tracks, dataset, reading.columns).paths.values():
        parts = path.absolute().with_suffix("").parts
        endings = (parts[start:] for start in range(len(parts)))
        fits = next((by_stem[ending] for ending in endings if ending in by_stem), [])
        fits = [fit for fit in fits if fit.suffix == path.suffix] or fits
        if len(fits) != 1:
            failed.add(
                path, f"{labels} has {listing(fits) or 'no table'} of this name; it needs one"
            )
        elif (other := owners.setdefault(fits[0], path)) != path:
            raise GraeError(f"{fits[0]}: could be the labels of both {other} and {path}")
    spare = [path for paths in by_stem.values() for path in paths if path not in owners]
    if all(map(Path.is_dir, tracks)):
        for path in spare:
            failed.add(path, f"{listing(tracks)} has no tracks for these labels")
    elif spare:  # a pattern may be meant to choose some drives
        log.warning("left out, since their tracks were not given: %s", listing(spare))
    return {own: true for true, own in owners.items()}
