"""Reading a track file, or many tables of tracks, with their labels and detections."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.receipts import receipt_of
from grae3dmot.evaluation.files import Tracked, add_detections, read_labelled, read_tracked
from grae3dmot.evaluation.metrics.groups import check_crowding
from grae3dmot.evaluation.report import labels_of
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.pairing import paired_classes
from grae3dmot.formats.table.scenes import log as scenes_log
from grae3dmot.jobs.drives import Failures, find_drives
from grae3dmot.jobs.progress import progress
from grae3dmot.jobs.workers.notices import silenced

log = logging.getLogger(__name__)


def read_file(dataset: str, path: Path, source: Source) -> Tracked:
    """Read tracks and labels. The scenes hold the source's detections, if it has any.

    A detection's class is -1 if no label has it, and its frame is -1 if no label or row is in it.
    """
    labelled = read_labelled(dataset, source)
    tracked = read_tracked(dataset, path, labelled, source)
    if source.detections is not None:
        add_detections(dataset, source, labelled, tracked.scenes)
        for scene in tracked.scenes:
            check_crowding(source.detections, scene, scene.detections)
    return tracked


def table_sources(
    tracks: list[Path], source: Source, failed: Failures, dataset: str | None = None
) -> dict[Path, Source]:
    """Each table of tracks, with its own tables from the source's folders."""
    assert source.labels is not None
    labels = _paired_tables(tracks, source.labels, source.settings, failed, dataset)
    if source.detections is None:
        return {path: replace(source, labels=own) for path, own in labels.items()}
    if not source.detections.is_dir():
        raise GraeError(f"{source.detections}: many tables need a folder as --detections")
    boxes = _paired_tables(tracks, source.detections, source.settings, failed, dataset)
    return {p: replace(source, labels=labels[p], detections=boxes[p]) for p in labels if p in boxes}


def check_one_tracker(tracks: Iterable[Path]) -> None:
    """Refuse tables whose receipts show that different models or settings made them."""
    groups = defaultdict(list)
    for path in tracks:
        receipt = receipt_of(path)
        groups[receipt.settings if receipt and receipt.proves(path) else ""].append(path)
    unknown = groups.pop("", [])
    if len(groups) > 1:
        raise GraeError(
            f"these tracks were made with {len(groups)} different models, settings or releases, "
            f"so one score would describe none: {'; '.join(listing(g, 2) for g in groups.values())}"
            ". Track all drives alike, or give --allow-mixed to pool them as they are"
        )
    if groups and unknown:
        log.warning("pooled, though not known to be tracked like the rest: %s", listing(unknown))


def read_tables(sources: dict[Path, Source], failed: Failures) -> Tracked:
    """As one file's scenes, each of which has its `file` in its meta."""
    whole = Tracked([], [], set())
    for path, source in progress(list(sources.items()), "reading", " files"):
        # That one drive has no label of some class is no news.
        with failed.of(path), silenced(scenes_log):
            tracked = read_file("table", path, source)
            for scene in tracked.scenes:
                scene.meta["file"] = str(path)
            whole.scenes += tracked.scenes
            whole.tracks += tracked.tracks
            whole.seen |= tracked.seen
            whole.look_ahead_s = max(whole.look_ahead_s, tracked.look_ahead_s)
    if not whole.scenes:
        failed.stop_if_any("there is no diagnosis for")
    _share_classes(whole)
    return whole


def _share_classes(tracked: Tracked) -> None:
    """Gives all scenes one list of classes. A synonym may have its labels in another file."""
    scenes = tracked.scenes
    labelled = sorted({s.class_names[k] for s in scenes for k in np.unique(labels_of(s).classes)})
    paired = [paired_classes(scene.class_names, labelled) for scene in scenes]
    names = sorted({name for own in paired for name in own})
    for index, (scene, own) in enumerate(zip(scenes, paired, strict=True)):
        numbers = np.array([*map(names.index, own), -1])
        scene.labels, scene.detections, tracked.tracks[index] = (
            boxes.with_(classes=numbers[boxes.classes])
            for boxes in (labels_of(scene), scene.detections, tracked.tracks[index])
        )
        scene.class_names = names


def _paired_tables(
    tracks: list[Path],
    labels: Path,
    reading: ReadSettings,
    failed: Failures,
    dataset: str | None,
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
