"""Joins Waymo's recordings and detections into world-frame scenes, and writes tracks back."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes, check_boxes, check_frames
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.files import atomic
from grae3dmot.core.geometry import to_ego, to_world
from grae3dmot.core.scene import Scene, check_times
from grae3dmot.datasets.source import Provenance, Source
from grae3dmot.datasets.waymo.detections import NO_TIME, read_detections
from grae3dmot.datasets.waymo.objects import CLASSES, Segment, encode_objects, read_objects
from grae3dmot.datasets.waymo.recordings import find_split, read_recordings

log = logging.getLogger(__name__)
_SIGN = CLASSES.index("sign")


def read_scenes(source: Source, labelled: bool) -> Iterator[Scene]:
    path, origin = source.detections, source.labels or source.poses
    if origin is None and (path is None or source.root or source.split):
        if path is None and source.root is None:
            raise GraeError("waymo needs --labels, or --root and --split")
        origin = find_split(*source.root_and_split("waymo"))
    detected = {} if path is None else read_detections(path, source.settings)
    recordings: Iterable[Segment]
    if origin is None:
        log.warning("no poses were given (--root and --split), so tracking is in the vehicle frame")
        if any((s.timestamps_us == NO_TIME).any() for s in detected.values()):
            raise GraeError(f"{path}: has no timestamps; give --root and --split, which hold them")
        recordings = [Segment(name, s.timestamps_us, None) for name, s in detected.items()]
    elif origin.suffix == ".bin":
        recordings = read_objects(origin).values()
    else:
        recordings = read_recordings(origin, labelled)

    any_detected, absent = bool(detected), []
    for recording in recordings:
        scene = _scene(recording, origin or path, labelled)
        if path is not None:
            if any_detected and scene.name not in detected:
                absent.append(scene.name)
                continue
            check_times(scene.timestamps_us, f"{origin or path}: segment {scene.name}", steps=False)
            scene.class_names = CLASSES[:_SIGN]
            if scene.labels is not None:
                scene.labels = scene.labels[scene.labels.classes != _SIGN]
            if any_detected:
                scene.detections = _detections(path, detected.pop(scene.name), recording, source)
        yield scene
    if detected:
        raise GraeError(
            f"{path}: {len(detected)} of its segments are not in {origin}: {listing(detected, 2)}; "
            "was it made for another split?"
        )
    if absent:
        log.warning("%s has no boxes for %d segments: %s", path, len(absent), listing(absent, 2))


def _scene(recording: Segment, path: Path | None, labelled: bool) -> Scene:
    name = recording.name
    scene = Scene(name, name, name, CLASSES, recording.timestamps_us, recording.poses)
    if labelled and recording.boxes is not None:
        scene.labels = _placed(_checked(path, recording, any_score=True), recording.poses)
        scene.label_names = recording.id_names
        if (scene.labels.ids < 0).any():
            raise GraeError(f"{path}: segment {name}: has labels without an id")
    return scene


def _checked(path: Path | None, segment: Segment, any_score: bool) -> Boxes:
    assert segment.boxes is not None
    boxes = segment.boxes[segment.boxes.classes >= 0]

    def place(row: int) -> str:
        frame = boxes.frames[row]
        when = segment.timestamps_us[frame]
        return f"{path}: segment {segment.name}, " + (
            f"frame {frame}" if when == NO_TIME else f"timestamp {when}"
        )

    check_boxes(boxes, place, any_score)
    check_frames(boxes, place)
    return boxes


def _placed(boxes: Boxes, poses: np.ndarray | None) -> Boxes:
    return boxes if poses is None else to_world(boxes, poses)


def _lookup(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The index of each value in a rising array, or -1."""
    return np.where(np.isin(values, known), np.searchsorted(known, values), -1)


def _detections(path: Path, detected: Segment, recording: Segment, source: Source) -> Boxes:
    assert detected.boxes is not None
    if (detected.boxes.classes < 0).any():
        raise GraeError(f"{path}: segment {detected.name}: has boxes without an object type")
    detected.boxes.scores = source.probabilities(detected.boxes.scores)
    boxes = _checked(path, detected, any_score=False)
    keys, known, kind = detected.timestamps_us, recording.timestamps_us, "timestamp"
    if detected.frame_numbers is not None and (keys == NO_TIME).any():
        keys, kind = detected.frame_numbers, "frame"
        known = (
            np.arange(len(known)) if recording.frame_numbers is None else recording.frame_numbers
        )
    frames = _lookup(keys, known)
    if (frames < 0).any():
        raise GraeError(
            f"{path}: segment {detected.name}: the recording has no {kind} {keys[frames.argmin()]}"
        )
    boxes.frames = frames[boxes.frames]
    return _placed(boxes[boxes.classes != _SIGN].in_frame_order(), recording.poses)


def read_tracks(path: Path, scenes: list[Scene], source: Source) -> tuple[list[Boxes], Provenance]:
    """Boxes at times that a labels file doesn't name go to a spare frame past a scene's last.

    Such a file has no record of empty frames, and the official tool counts those boxes as false.
    """
    segments = read_objects(path)
    foreign = sorted(set(segments) - {scene.name for scene in scenes})
    recorded = all(scene.poses is not None for scene in scenes)
    if foreign and (recorded or len(foreign) == len(segments)):
        raise GraeError(
            f"{path}: {len(foreign)} of its segments have no labels: {listing(foreign, 2)}; "
            "was it made for another split?"
        )
    checked = {}
    for name, segment in segments.items():
        checked[name] = _checked(path, segment, any_score=True)
        if (checked[name].ids < 0).any():
            raise GraeError(
                f"{path}: segment {name}: has boxes without an id; are they detections?"
            )
    tracks = []
    for scene in scenes:
        boxes = checked.pop(scene.name, Boxes.of())
        if len(boxes):
            frames = _lookup(segments[scene.name].timestamps_us, scene.timestamps_us)[boxes.frames]
            if (frames < 0).all() or (recorded and (frames < 0).any()):
                raise GraeError(
                    f"{path}: segment {scene.name}: has timestamps that the labels lack"
                )
            boxes.frames = np.where(frames < 0, len(scene), frames)
        tracks.append(_placed(boxes.in_frame_order(), scene.poses))
    if foreign:
        log.warning(
            "%s: %d segments have no labels; their boxes count as false", path, len(foreign)
        )
        spare = Boxes.concatenate(list(checked.values()))
        spare.frames[:] = len(scenes[-1])
        tracks[-1] = Boxes.concatenate([tracks[-1], spare])
    return tracks, Provenance.load_beside(path)


def write_tracks(
    path: Path, results: Iterable[tuple[Scene, Boxes]], provenance: Provenance
) -> None:
    write_objects(path, results, labels=False)
    provenance.save_beside(path)


def write_objects(path: Path, results: Iterable[tuple[Scene, Boxes]], labels: bool) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        for scene, boxes in results:
            local = boxes if scene.poses is None else to_ego(boxes, scene.poses)
            file.write(encode_objects(scene.name, scene.timestamps_us, local, labels))
