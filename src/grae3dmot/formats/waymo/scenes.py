"""Joins Waymo's recordings and detections into world-frame scenes, and writes tracks back."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import LOCKED, Boxes, check_boxes, check_frames, without_weak_broken
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import atomic
from grae3dmot.core.plausibility import in_camera_axes
from grae3dmot.core.scene import Scene, check_times
from grae3dmot.core.spatial.geometry import to_ego, to_world
from grae3dmot.formats.conversion import id_texts
from grae3dmot.formats.mistakes import check_range, check_shapes, refuse, telling_boxes
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.formats.unused import say_unused
from grae3dmot.formats.waymo import CLASSES
from grae3dmot.formats.waymo.detections import NO_TIME, read_detections
from grae3dmot.formats.waymo.objects import TRACKS_MARK, Segment, encode_objects, read_objects
from grae3dmot.formats.waymo.recordings import find_split, read_recordings

log = logging.getLogger(__name__)
_SIGN = CLASSES.index("sign")
_FRAMES_TO_SHOW_A_STRIDE = 5


def read_scenes(source: Source, labelled: bool) -> Iterator[Scene]:
    """Yield the segments in the world frame, or in the vehicle's if there are no poses."""
    path, origin = source.detections, source.labels or source.poses
    if origin is None and (path is None or source.root or source.split):
        if path is None and source.root is None:
            raise GraeError("waymo needs --labels, or --root and --split")
        origin = find_split(*source.root_and_split("waymo"))
    detected = {} if path is None else read_detections(path, source)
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

    if origin is None or origin.suffix == ".bin":
        given = (s.boxes.velocities for s in detected.values() if s.boxes and s.world_speeds)
        if any(np.isfinite(speeds).any() for speeds in given):
            say_unused(path, ["speed"], "not used without poses")

    any_detected, absent, looked = bool(detected), [], []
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
                _add_detections(scene, path, detected.pop(scene.name), recording, source)
                looked += scene.extras["looked"].tolist()
        yield scene
    if detected:
        raise GraeError(
            f"{path}: {len(detected)} of its segments are not in {origin}: {listing(detected, 2)}; "
            "was it made for another split?"
        )
    if absent:
        log.warning("%s has no boxes for %d segments: %s", path, len(absent), listing(absent, 2))
    if not all(looked):
        log.warning(
            "%s lacks %d of the %d frames, so the detector did not look at them: they count as no "
            "miss and get predicted boxes. For better tracks, run the detector on every frame",
            *(path, looked.count(False), len(looked)),
        )


def _scene(recording: Segment, path: Path | None, labelled: bool) -> Scene:
    name = recording.name
    scene = Scene(name, name, name, CLASSES, recording.timestamps_us, recording.poses)
    if labelled and recording.boxes is not None:
        scene.labels = placed(checked(path, recording), recording.poses)
        scene.label_names = recording.id_names
        if (scene.labels.ids < 0).any():
            raise GraeError(f"{path}: segment {name}: has labels without an id")
    return scene


def checked(path: Path | None, segment: Segment) -> Boxes:
    """Return a segment's labels or tracks of known types, and refuse a broken one."""
    assert segment.boxes is not None
    boxes = segment.boxes[segment.boxes.classes >= 0]
    check_boxes(boxes, place(path, segment, boxes), any_score=True)
    check_frames(boxes, place(path, segment, boxes))
    return boxes


def place(path: Path | None, segment: Segment, boxes: Boxes) -> Callable[[int], str]:
    """Return the function that names a row's segment and frame for a message."""

    def of_row(row: int) -> str:
        frame = boxes.frames[row]
        when = segment.timestamps_us[frame]
        if when == NO_TIME and segment.frame_numbers is not None:
            return f"{path}: segment {segment.name}, frame {segment.frame_numbers[frame]}"
        return f"{path}: segment {segment.name}, timestamp {when}"

    return of_row


def placed(boxes: Boxes, poses: np.ndarray | None, world_speeds: bool = True) -> Boxes:
    """Move a file's boxes into the world frame, if there are poses."""
    moved = boxes if poses is None else to_world(boxes, poses)
    return _with_world_speeds(moved, boxes, poses) if world_speeds else moved


def _with_world_speeds(moved: Boxes, given: Boxes, poses: np.ndarray | None) -> Boxes:
    """Waymo's speeds are on the world's axes, so they don't turn with their boxes.

    Without poses, nothing relates those axes to the vehicle's, and the speeds are left out.
    """
    unknown = np.full_like(given.velocities, np.nan)
    return moved.with_(velocities=unknown if poses is None else given.velocities)


def _lookup(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The index of each value in a rising array, or -1."""
    return np.where(np.isin(values, known), np.searchsorted(known, values), -1)


def _add_detections(
    scene: Scene, path: Path, detected: Segment, recording: Segment, source: Source
) -> None:
    given = detected.boxes
    assert given is not None
    if (given.classes < 0).any():
        raise GraeError(f"{path}: segment {detected.name}: has boxes without an object type")
    given.scores = source.probabilities(given.scores)
    if source.settings.check_units:
        _check_units(f"{path}: segment {detected.name}", telling_boxes(given), recording)
    given = given[given.sources >= 0]  # another run's predictions were never detected
    boxes, scene.meta["broken"] = without_weak_broken(given, place(path, detected, given))
    check_frames(boxes, place(path, detected, boxes))
    frames = frames_in(recording, detected, path)
    boxes.frames = frames[boxes.frames]
    scene.meta["untracked"] = int((boxes.classes == _SIGN).sum())
    boxes = boxes[boxes.classes != _SIGN].in_frame_order()
    scene.detections = placed(boxes, recording.poses, detected.world_speeds)
    if boxes.flagged(LOCKED).any():
        scene.meta["track_names"] = detected.id_names
    scene.extras["looked"] = looked_at(frames, len(scene), detected.frame_numbers is not None)


def frames_in(recording: Segment, detected: Segment, path: Path) -> np.ndarray:
    """Find each of a file's frames in the recording, by its time or else by its number."""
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
    return frames


def _check_units(place: str, boxes: Boxes, recording: Segment) -> None:
    check_shapes(boxes, CLASSES.index("vehicle"), place, "length, width, height")
    if in_camera_axes(boxes.geometry):
        refuse(place, "the boxes spread along z, as in a camera's axes; z must be up")
    if recording.poses is not None:
        check_range(boxes.xy, place, "the vehicle's frame")


def looked_at(frames: np.ndarray, frame_count: int, lists_empty_frames: bool) -> np.ndarray:
    """Which of the recording's frames the detector was run on, from those that its file has.

    A pickle lists each of them. An `Objects` file has no trace of a frame without boxes, so there
    only a regular stride shows that frames were skipped.
    """
    every = np.arange(frame_count)
    if lists_empty_frames:
        return np.isin(every, frames)
    if len(frames) < _FRAMES_TO_SHOW_A_STRIDE:
        return np.ones(frame_count, bool)
    return (every - frames[0]) % np.gcd.reduce(np.diff(frames)) == 0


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
    sound = {}
    for name, segment in segments.items():
        sound[name] = checked(path, segment)
        if (sound[name].ids < 0).any():
            raise GraeError(
                f"{path}: segment {name}: has boxes without an id; are they detections?"
            )
    tracks = []
    for scene in scenes:
        boxes = sound.pop(scene.name, Boxes.of())
        if len(boxes):
            frames = _lookup(segments[scene.name].timestamps_us, scene.timestamps_us)[boxes.frames]
            if (frames < 0).all() or (recorded and (frames < 0).any()):
                raise GraeError(
                    f"{path}: segment {scene.name}: has timestamps that the labels lack"
                )
            boxes.frames = np.where(frames < 0, len(scene), frames)
            scene.meta["track_names"] = segments[scene.name].id_names
        tracks.append(placed(boxes.in_frame_order(), scene.poses))
    if foreign:
        log.warning(
            "%s: %d segments have no labels; their boxes count as false", path, len(foreign)
        )
        spare = Boxes.concatenate(list(sound.values()))
        spare.frames[:] = len(scenes[-1])
        tracks[-1] = Boxes.concatenate([tracks[-1], spare])
    return tracks, Provenance.load_beside(path)


def write_tracks(
    path: Path, results: Iterable[tuple[Scene, Boxes]], provenance: Provenance
) -> None:
    """Write an `Objects` file of tracks, and its provenance beside it."""
    write_objects(path, results, labels=False)
    provenance.save_beside(path)


def write_objects(path: Path, results: Iterable[tuple[Scene, Boxes]], labels: bool) -> None:
    """Write world-frame tracks or `labels` atomically, as `Objects` in the vehicle frame."""
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(b"" if labels else TRACKS_MARK)
        for scene, boxes in results:
            local = boxes if scene.poses is None else to_ego(boxes, scene.poses)
            local = _with_world_speeds(local, boxes, scene.poses)
            are_labels, ids = (
                labels or scene.meta.get("role") == "labels",
                id_texts(scene, boxes.ids),
            )
            file.write(encode_objects(scene.name, scene.timestamps_us, local, are_labels, ids))
