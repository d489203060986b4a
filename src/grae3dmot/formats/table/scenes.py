"""Tables of detections, labels and tracks as the scenes and boxes that the rest works on."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import Scene
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.formats.table.cells import Role, is_text
from grae3dmot.formats.table.columns import EGO, TIME, key
from grae3dmot.formats.table.conversion import trained_names
from grae3dmot.formats.table.frame_columns import frame_columns
from grae3dmot.formats.table.pairing import (
    classes_of,
    on_labelled_frames,
    partners,
    poses_at,
)
from grae3dmot.formats.table.reader import Table, read_table, stand_in_for
from grae3dmot.formats.table.sensors import read_sightings
from grae3dmot.formats.table.sheet import BINARY_SUFFIXES, packed
from grae3dmot.formats.unused import say_unheeded, say_unused

log = logging.getLogger(__name__)
_ABOUT_A_TRACK = re.compile(
    r"predicted|given_track_id|age_s|hits|unseen_s|yaw_rate|v[yz]|cov_v?\w_v?\w|class_probability_.+"
)
_ABOUT_A_POSE = re.compile(r"(ego_)?(pitch|roll|q[wxyz]|v[yz]|vel(ocity)?_[yz])(_|$)")


def read_scenes(source: Source, labelled: bool) -> Iterator[Scene]:
    """With labels, a scene has the labels' classes, and the frames that they speak for."""
    if source.detections is not None and not labelled:
        table = read_table(source.detections, source, "detections")
        if source.root is None and source.poses is None:  # which the output's poses come from
            _check_box_frame(source.detections, table.scenes.values(), source)
        yield from _with_rows(table, source)
        return
    labels = _read_boxes(_label_file(source), source, "labels")
    scenes = list(labels.scenes.values())
    for scene in scenes:
        scene.labels, scene.label_names = scene.detections, labels.id_names
        scene.detections = Boxes.of()
    if source.detections is not None:
        _add_detections(_read_boxes(source.detections, source, "detections"), scenes, source)
    yield from scenes


def read_tracks(path: Path, scenes: list[Scene], source: Source) -> tuple[list[Boxes], Provenance]:
    """Each scene gains the frames and classes in which only the tracks have rows."""
    table = _read_boxes(path, replace(source, scenes=scenes), "tracks")
    provenance = Provenance.load_beside(path)
    _check_box_frame(path, [*scenes, *table.scenes.values()], source)
    tracks = on_labelled_frames(table, scenes, source.settings)
    names = classes_of(table, scenes[0].class_names)
    if unlabelled := sorted(set(names) - set(scenes[0].class_names)):
        log.warning(
            "%s: no label has class %s, so those rows count as false. "
            "If the labels call it something else, give --class-map",
            *(path, listing(unlabelled)),
        )
    read_sightings(table.cells, scenes, tracks)
    for scene in scenes:
        scene.class_names = scene.class_names + unlabelled
        scene.meta["track_names"] = table.id_names
    seen = trained_names(provenance)
    keys = {scene.name: scene.key for scene in scenes}
    provenance.trained_on = [
        keys[name] for name, other in partners(table, scenes).items() if {name, other.name} & seen
    ]
    return [_renumbered(boxes, names, scenes[0].class_names) for boxes in tracks], provenance


def read_detected(source: Source, labelled: list[Scene], scored: list[Scene]) -> list[Scene]:
    """Put the detections into the `labelled` scenes, and lend their poses to `scored` ones."""
    assert source.detections is not None
    table, known = read_table(source.detections, source, "detections"), labelled[0].class_names
    names = classes_of(table, known)
    numbers = np.array([known.index(name) if name in known else -1 for name in names], np.int64)
    found = on_labelled_frames(table, labelled, source.settings, way_to_skip=None)
    own = partners(table, labelled)
    for other, scene, boxes in zip(labelled, scored, found, strict=True):
        other.detections = boxes.with_(classes=numbers[boxes.classes])
        if scene.poses is None and scene.name in own:
            scene.poses = poses_at(scene.timestamps_us, own[scene.name])
    return labelled


def _check_box_frame(path: Path, scenes: Iterable[Scene], source: Source) -> None:
    if source.settings.box_frame and all(scene.poses is None for scene in scenes):
        say_unheeded(path, "--box-frame", "which has no ego pose")


def _read_boxes(path: Path, source: Source, role: Role) -> Table:
    """For scoring or training, where no output carries the table's other columns on."""
    table = read_table(path, source, role)
    others = table.cells.others
    read: list[str | None] = ["sensors", "sensor"] if "sensors" in others else [table.sensor_column]
    read.append(table.cells.frame_name)
    ours = _ABOUT_A_TRACK.fullmatch if role == "tracks" else lambda _: False
    say_unused(path, [name for name in others if not (name in read or ours(key(name)))])
    return table


def _label_file(source: Source) -> Path:
    if source.labels is not None:
        return source.labels
    if source.root is None:
        raise GraeError("this needs --labels: a table of the true boxes with a track_id, or a bag")
    root, split = source.root_and_split("a table")
    files = [root / f"{split}{suffix}" for suffix in BINARY_SUFFIXES]
    files += [root / split] if stand_in_for(root / split, source) else []
    return next(filter(Path.exists, files), root / f"{split}.csv")


def _add_detections(table: Table, scenes: list[Scene], source: Source) -> None:
    """For training, which has params.yaml in place of options."""
    way_to_skip = "set extract.unlabelled_frames to skip"
    found = on_labelled_frames(table, scenes, source.settings, way_to_skip)
    own, names = partners(table, scenes), classes_of(table, scenes[0].class_names)
    if unlabelled := sorted(set(names) - set(scenes[0].class_names)):
        log.warning("%s: no label has class %s; left out", table.cells.path, listing(unlabelled))
    for scene, boxes in zip(scenes, found, strict=True):
        scene.detections = _renumbered(boxes, names, scene.class_names)
        if (other := own.get(scene.name)) is not None:
            scene.key, scene.meta["broken"] = other.key, other.meta["broken"]
            if scene.poses is None:
                scene.poses = poses_at(scene.timestamps_us, other)


def _renumbered(boxes: Boxes, names: list[str], wanted: list[str]) -> Boxes:
    """The boxes whose class is in `wanted`, with its index there."""
    indices = np.array([wanted.index(n) if n in wanted else -1 for n in names], np.int64)
    boxes = boxes.with_(classes=indices[boxes.classes])
    return boxes[boxes.classes >= 0]


def _with_rows(table: Table, source: Source) -> Iterator[Scene]:
    """Each scene with its own rows and the file's conventions, which its tracks are written in."""
    cells, given = table.cells, _copied_cells(table)
    if "track_id" in cells:  # what its tracker said beyond the ids does not hold for the new tracks
        stale = [name for name in cells.others if _ABOUT_A_TRACK.fullmatch(key(name))]
        say_unused(cells.path, stale, "left out, since they describe the old tracks")
        given = given.drop_columns(stale).append_column("given_track_id", cells["track_id"])
    copied = [name for name in cells.others if _ABOUT_A_POSE.match(key(name))]
    say_unused(cells.path, copied, "copied to the output, but not used for tracking")
    given, of_frames = given.combine_chunks(), frame_columns(cells, table.first_rows)
    spellings: dict[str, list[str]] = {name: [] for name in table.classes}
    for spelling in cells.texts("class")[1]:
        spellings.get(source.settings.class_name(spelling), []).append(spelling)
    for name, scene in table.scenes.items():
        rows = table.rows[name]
        scene.detections.sources = np.searchsorted(rows, scene.detections.sources)
        scene.extras["first_rows"] = np.searchsorted(rows, scene.extras["first_rows"])
        scene.extras["rows"] = packed(given.take(rows))
        scene.meta["frame_columns"] = of_frames
        scene.meta["conventions"] = asdict(table.conventions)
        scene.meta["class_spellings"] = [
            own[0] if len(own) == 1 else ours for ours, own in spellings.items()
        ]
        yield scene


def _copied_cells(table: Table) -> pa.Table:
    """The user's table, with a null in each cell that its tracks will not need."""
    cells = table.cells
    is_later = np.ones(len(cells), bool)
    for scene in table.scenes.values():
        is_later[scene.extras["first_rows"]] = False
    first_rows = pa.array(np.arange(len(cells)), mask=is_later)
    columns = dict(zip(cells.table.column_names, cells.table.columns, strict=True))
    for name, theirs in cells.names.items():
        if name in (*TIME, *EGO) and is_text(cells[name]):  # nanoseconds don't fit a double
            columns[theirs] = cells.digits(name, first_rows)
        elif name in ("sequence", *TIME, *EGO):
            columns[theirs] = cells[name].take(first_rows)
        elif name != "class" and "locked" not in cells:  # a locked box keeps its very numbers
            columns[theirs] = pa.nulls(len(cells))
    return pa.table(columns)
