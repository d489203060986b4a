"""Reads results files: a detector's boxes, and tracking submissions."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct

from grae3dmot.core.boxes import (
    LOCKED,
    Boxes,
    check_boxes,
    check_count,
    check_frames,
    number,
    without_weak_broken,
)
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import check_version, decode_json, read_json
from grae3dmot.core.scene import Role, Scene
from grae3dmot.formats.interface import Contents
from grae3dmot.formats.mistakes import (
    FEWEST_BOXES,
    check_range,
    check_shapes,
    refuse,
    telling_boxes,
)
from grae3dmot.formats.nuscenes.submission import LIDAR_ONLY, MAX_SUBMITTED
from grae3dmot.formats.nuscenes.tables import CLASSES, UNTRACKED, placements, read_tables, stacked
from grae3dmot.formats.source import REFINE_ADVICE, TRACKS_FORMAT_VERSION, Provenance, Source
from grae3dmot.formats.unused import say_tilted, say_unused

_CLASS_INDEX = {name: index for index, name in enumerate(CLASSES)}

log = logging.getLogger(__name__)
Number = float | None


class _File(Struct):
    results: dict[str, Raw]  # decoded a sample at a time, to bound memory
    meta: dict[str, Any] | None = None
    grae3dmot: Provenance = msgspec.field(default_factory=Provenance)


class _Box(Struct, gc=False):
    translation: tuple[Number, Number, Number]
    size: tuple[Number, Number, Number]
    rotation: tuple[Number, Number, Number, Number]
    velocity: tuple[Number, ...] | None = None
    detection_name: str | None = None
    detection_score: Number = None
    tracking_name: str | None = None
    tracking_score: Number = None
    tracking_id: str | int | float | None = None
    predicted: bool = False
    locked: bool = False


def read_scenes(source: Source, labelled: bool) -> Iterator[Scene]:
    """Yield the split's scenes in the map's frame, decoding one scene's detections at a time."""
    root, split = source.root_and_split("nuscenes")
    scenes = read_tables(root, split, labelled)
    if (path := source.detections) is None:
        yield from scenes
        return
    file = _open(path, scenes, split)
    meta = _complete_meta(path, file.meta or {})
    tilted = False
    while scenes:  # a scene is let go once it has been used
        scene = scenes.pop(0)
        scene.meta["detector"] = meta
        cosines = _add_detections(path, file, scene, source)
        tilted = tilted or say_tilted(f"{path}: {scene.name}", cosines)
        yield scene


def _complete_meta(path: Path, meta: dict[str, Any]) -> dict[str, Any]:
    """A submission needs all five keys, and mmdetection3d writes two."""
    added = dict.fromkeys((key for key in LIDAR_ONLY if key not in meta), False)
    if "use_lidar" in added:  # a detector has some sensor
        added["use_lidar"] = not (meta.get("use_camera") or meta.get("use_radar"))
    if added:
        said = ", ".join(f"{key} {str(value).lower()}" for key, value in added.items())
        log.warning("%s: its 'meta' is incomplete, so the output will say: %s", path, said)
    return meta | added


def _add_detections(path: Path, file: _File, scene: Scene, source: Source) -> np.ndarray:
    """Give the scene its boxes of the tracked classes, and return the cosine of each one's tilt."""
    records, frames, place = _records(path, file, scene, check_count)
    are_tracks = source.may_be_tracks and any(r.tracking_id is not None for r in records)
    for record in records if are_tracks else ():
        record.detection_name, record.detection_score = record.tracking_name, record.tracking_score
    given = [record.detection_name for record in records]
    classes = {}
    for spelling in dict.fromkeys(given):
        name = source.settings.class_name(spelling or "")
        if name not in UNTRACKED and name not in CLASSES:
            row = given.index(spelling)
            if not name and records[row].tracking_name is not None:
                raise GraeError(
                    f"{place(row)}: this file holds tracks, not detections; {REFINE_ADVICE}"
                )
            if not name:
                raise GraeError(f"{place(row)}: no detection_name")
            raise GraeError(
                f"{place(row)}: detection_name {name!r} is not a nuScenes class; "
                "map it with --class-map"
            )
        classes[spelling] = _CLASS_INDEX.get(name, -1)
    geometry, rotations = placements(records)
    boxes = Boxes.of(
        geometry,
        classes=np.fromiter(map(classes.__getitem__, given), np.int64, len(given)),
        scores=source.probabilities(np.array([r.detection_score for r in records], float)),
        velocities=_velocities(records),
        frames=frames,
    )
    if are_tracks:
        ids, names = number([None, *(record.tracking_id for record in records)])
        boxes.ids = ids[1:] - 1
        check_frames(boxes, place)
        if _marked(boxes, records).flagged(LOCKED).any():
            scene.meta["track_names"] = list(map(str, names[1:]))
    scene.meta["untracked"] = int((boxes.classes < 0).sum())
    boxes = boxes[(boxes.classes >= 0) & (boxes.sources >= 0)]
    if source.settings.check_units:
        _check_units(f"{path}: {scene.name}", scene, telling_boxes(boxes), rotations)
    kept, scene.meta["broken"] = without_weak_broken(boxes, lambda row: place(boxes.sources[row]))
    scene.detections = kept
    return rotations[kept.sources, 2, 2]


def _check_units(place: str, scene: Scene, boxes: Boxes, rotations: np.ndarray) -> None:
    check_shapes(boxes, _CLASS_INDEX["car"], place, "width, length, height")
    _check_map_frame(place, scene, boxes)
    # A heading in x, y, z, w order reads as a roll, which leaves three boxes in four on their side.
    tilted = rotations[boxes.sources, 2, 2] < np.cos(np.pi / 4)
    if tilted.sum() >= max(FEWEST_BOXES, len(boxes) / 4):
        refuse(place, "many boxes are not upright; a rotation must be in the order w, x, y, z")


def _check_map_frame(place: str, scene: Scene, boxes: Boxes) -> None:
    assert scene.poses is not None
    check_range(boxes.xy - scene.poses[boxes.frames, :2, 3], place, "the map's frame")


def read_tracks(path: Path, scenes: list[Scene], source: Source) -> tuple[list[Boxes], Provenance]:
    """Read a submission as each scene's tracks in the map's frame, and say what made it."""
    file = _open(path, scenes, str(source.split))
    check_version(path, file.grae3dmot.format_version, TRACKS_FORMAT_VERSION)
    tracks, tilted = [], False
    for scene in scenes:
        boxes, cosines = _tracks(path, file, scene, source)
        tracks.append(boxes)
        tilted = tilted or say_tilted(f"{path}: {scene.name}", cosines)
    return tracks, file.grae3dmot


def _tracks(path: Path, file: _File, scene: Scene, source: Source) -> tuple[Boxes, np.ndarray]:
    """A scene's tracks, and the cosine of each one's tilt."""
    records, frames, place = _records(path, file, scene, _check_submitted)
    classes = [_CLASS_INDEX.get(r.tracking_name or "", -1) for r in records]
    if -1 in classes:
        row = classes.index(-1)
        if records[row].tracking_name is None and records[row].detection_name is not None:
            raise GraeError(f"{place(row)}: this file holds detections, not tracks; run grae track")
        raise GraeError(
            f"{place(row)}: tracking_name {records[row].tracking_name!r} is not one of "
            f"{listing(CLASSES, 7)}"
        )
    ids, names = number([r.tracking_id for r in records])
    if None in names:
        raise GraeError(f"{place(int(np.argmax(ids == names.index(None))))}: no tracking_id")
    scores = np.array([r.tracking_score for r in records], float)
    geometry, rotations = placements(records)
    boxes = _marked(Boxes.of(geometry, classes, scores, ids=ids, frames=frames), records)
    check_boxes(boxes, place, any_score=True)
    check_frames(boxes, lambda row: f"{place(row)}, tracking_id {names[ids[row]]!r}")
    if source.settings.check_units:
        _check_map_frame(f"{path}: {scene.name}", scene, telling_boxes(boxes))
    scene.meta["track_names"] = list(map(str, names))
    boxes.velocities = _velocities(records)  # unchecked: the benchmark ignores them
    return boxes, rotations[:, 2, 2]


def read_boxes(path: Path, source: Source) -> Contents:
    """Read a results file with all its classes, decoding one scene at a time."""
    root, split = source.root_and_split("nuscenes")
    scenes = read_tables(root, split, False)
    file = _open(path, scenes, split)
    check_version(path, file.grae3dmot.format_version, TRACKS_FORMAT_VERSION)
    first = next((box for one in scenes for box in _records(path, file, one, check_count)[0]), None)
    role: Role = "tracks" if first and first.tracking_id is not None else "detections"
    meta = _complete_meta(path, file.meta or {})

    def results() -> Iterator[tuple[Scene, Boxes]]:
        tilted = False
        for scene in scenes:
            scene.meta["detector"] = meta
            boxes, cosines = _as_they_stand(path, file, scene, source, role == "tracks")
            tilted = tilted or say_tilted(f"{path}: {scene.name}", cosines)
            yield scene, boxes

    return Contents(role, results(), file.grae3dmot)


def _as_they_stand(
    path: Path, file: _File, scene: Scene, source: Source, are_tracks: bool
) -> tuple[Boxes, np.ndarray]:
    """A scene's boxes, whose classes and ids it gets the names of, and their tilts' cosines."""
    records, frames, place = _records(path, file, scene, check_count)
    kind = "tracking" if are_tracks else "detection"
    fields = [f"{kind}_name", f"{kind}_score", *["tracking_id"] * are_tracks]
    names, scores, *ids = columns = [[getattr(r, name) for r in records] for name in fields]
    for name, column in zip(fields, columns, strict=True):
        if None in column and column is not scores:  # a score is checked with its box
            raise GraeError(f"{place(column.index(None))}: no {name}")
    spelled, spellings = number(names)
    classes, scene.class_names = number(list(map(source.settings.class_name, spellings)))
    geometry, rotations = placements(records)
    boxes = Boxes.of(geometry, classes[spelled], scores, _velocities(records), frames=frames)
    if are_tracks:
        boxes.ids, scene.meta["track_names"] = number(list(map(str, ids[0])))
        check_boxes(boxes := _marked(boxes, records), place, any_score=True)
        check_frames(boxes, place)
    else:
        boxes.scores = source.probabilities(boxes.scores)
        boxes, scene.meta["broken"] = without_weak_broken(boxes, place)
    if source.settings.check_units:
        _check_map_frame(f"{path}: {scene.name}", scene, telling_boxes(boxes))
    return boxes, rotations[:, 2, 2]


def _marked(boxes: Boxes, records: list[_Box]) -> Boxes:
    """With the marks that our own submissions have on predictions and on a person's boxes."""
    boxes.sources[np.array([record.predicted for record in records], bool)] = -1
    boxes.flags[np.array([record.locked for record in records], bool)] |= LOCKED
    return boxes


def _open(path: Path, scenes: list[Scene], split: str) -> _File:
    file = read_json(path, _File)
    tokens = [token for scene in scenes for token in scene.frame_names]
    missing = [token for token in tokens if token not in file.results]
    if tokens and len(missing) == len(tokens):
        raise GraeError(
            f"{path}: none of its {len(file.results)} sample tokens is in split '{split}'; "
            "was it made for another split?"
        )
    if missing:
        raise GraeError(
            f"{path}: {len(missing)} of the {len(tokens)} sample tokens of split '{split}' are "
            f"missing: {listing(missing, 3)}. A sample without boxes needs an empty list"
        )
    if spare := len(file.results) - len(tokens):
        log.info("%s: %d of its samples are not in split '%s'; left out", path, spare, split)
    # One program wrote all the boxes, so the first sample that has any shows their fields.
    for token in tokens:
        if boxes := decode_json(file.results[token], list[dict], f"{path}: sample {token}"):
            fields = {name for box in boxes for name, value in box.items() if value != ""}
            unused = sorted(fields - {"sample_token", *_Box.__struct_fields__})
            upward = any(isinstance(v := box.get("velocity"), list) and any(v[2:]) for box in boxes)
            say_unused(path, unused + ["the velocity along z"] * upward)
            break
    return file


def _records(
    path: Path, file: _File, scene: Scene, check: Callable[[int, str], None]
) -> tuple[list[_Box], np.ndarray, Callable[[int], str]]:
    """A scene's boxes, their frames, and a function that says where a row stands in the file."""
    records: list[_Box] = []
    counts = []
    for token in scene.frame_names:
        boxes = decode_json(file.results[token], list[_Box], f"{path}: sample {token}")
        check(len(boxes), f"{path}: sample {token}")
        records += boxes
        counts.append(len(boxes))
    frames = np.repeat(np.arange(len(scene)), counts)

    def place(row: int) -> str:
        frame = frames[row]
        return f"{path}: sample {scene.frame_names[frame]}, box {row - sum(counts[:frame])}"

    return records, frames, place


def _check_submitted(count: int, place: str) -> None:
    if count > MAX_SUBMITTED:
        raise GraeError(f"{place}: {count} boxes; nuScenes allows {MAX_SUBMITTED} a sample")


def _velocities(records: list[_Box]) -> np.ndarray:
    given = [record.velocity or () for record in records]
    if set(map(len, given)) != {2}:
        given = [velocity[:2] if len(velocity) >= 2 else (None, None) for velocity in given]
    return stacked(given, 2)
