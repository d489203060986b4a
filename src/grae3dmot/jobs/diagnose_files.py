"""Reading a track file, or many tables of tracks, for one diagnosis."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.files import Tracked, read_labelled, read_tracked
from grae3dmot.evaluation.report import labels_of
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.pairing import paired_classes
from grae3dmot.jobs.failures import Failures
from grae3dmot.jobs.progress import progress
from grae3dmot.jobs.score_drives import paired_tables
from grae3dmot.jobs.workers.notices import silenced


def read_file(dataset: str, path: Path, source: Source) -> Tracked:
    """The scenes hold the source's detections, if it has any."""
    tracked = read_tracked(dataset, path, read_labelled(dataset, source), source)
    if source.detections is not None:
        # Read apart, since detections can add frames and poses that would change the score.
        with silenced("grae3dmot.formats.table.pairing"):  # it would say that they count as false
            others = {s.name: s for s in load_format(dataset).read_scenes(source, True)}
        for scene in tracked.scenes:
            scene.detections = _on_frames_of(scene, others.get(scene.name))
    return tracked


def table_sources(tracks: list[Path], source: Source, failed: Failures) -> dict[Path, Source]:
    """Each table of tracks, with its own tables from the source's folders."""
    assert source.labels is not None
    labels = paired_tables(tracks, source.labels, source.settings, failed)
    if source.detections is None:
        return {path: replace(source, labels=own) for path, own in labels.items()}
    if not source.detections.is_dir():
        raise GraeError(f"{source.detections}: many tables need a folder as --detections")
    boxes = paired_tables(tracks, source.detections, source.settings, failed)
    return {p: replace(source, labels=labels[p], detections=boxes[p]) for p in labels if p in boxes}


def read_tables(sources: dict[Path, Source], failed: Failures) -> Tracked:
    """As one file's scenes, each of which has its `file` in its meta."""
    whole = Tracked([], [], set())
    for path, source in progress(list(sources.items()), "reading", " files"):
        # That one drive has no label of some class is no news.
        with failed.of(path), silenced("grae3dmot.formats.table.scenes"):
            tracked = read_file("table", path, source)
            for scene in tracked.scenes:
                scene.meta["file"] = str(path)
            whole.scenes += tracked.scenes
            whole.tracks += tracked.tracks
            whole.seen |= tracked.seen
            whole.offline |= tracked.offline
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
        numbers = np.array(list(map(names.index, own)), np.int64)
        scene.labels, scene.detections, tracked.tracks[index] = (
            boxes.with_(classes=numbers[boxes.classes])
            for boxes in (labels_of(scene), scene.detections, tracked.tracks[index])
        )
        scene.class_names = names


def _on_frames_of(scene: Scene, other: Scene | None) -> Boxes:
    if other is None:
        return Boxes.of()
    times = other.timestamps_us[other.detections.frames]
    boxes = other.detections.with_(frames=np.searchsorted(scene.timestamps_us, times))
    return boxes[np.isin(times, scene.timestamps_us)]
