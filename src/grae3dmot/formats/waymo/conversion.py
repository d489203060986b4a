"""Waymo's files of boxes as they stand, and another format's boxes in its vehicle frame."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes, check_frames, without_weak_broken
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import Role, Scene
from grae3dmot.formats.conversion import (
    check_ego_frame,
    in_classes,
    nearest_frames,
    on_frames_of,
    role_by_boxes,
    sequence_text,
)
from grae3dmot.formats.conversion import log as conversion_log
from grae3dmot.formats.interface import Adopter, Contents
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.formats.unused import say_unused
from grae3dmot.formats.waymo import CLASSES, scenes
from grae3dmot.formats.waymo.detections import NO_TIME, read_detections
from grae3dmot.formats.waymo.objects import Segment
from grae3dmot.formats.waymo.recordings import find_split, read_recordings

_SLACK_US = 30_000  # a third of the time between two frames


def read_boxes(path: Path, source: Source) -> Contents:
    """Read `Objects` or a detector's pickle: in the world frame, if the source has the poses."""
    segments = read_detections(path, replace(source, may_be_tracks=True))
    parts = [segment.boxes for segment in segments.values() if segment.boxes is not None]
    role, recordings = role_by_boxes(parts), _recordings(source)
    if recordings is None and any(np.isfinite(boxes.velocities).any() for boxes in parts):
        say_unused(path, ["speed"], "left out without poses (--poses, or --root and --split)")

    def results() -> Iterator[tuple[Scene, Boxes]]:
        for name, segment in segments.items():
            if recordings is None and (segment.timestamps_us == NO_TIME).any():
                raise GraeError(f"{path}: has no timestamps; give --root and --split")
            if (recording := (recordings or {name: segment}).get(name)) is None:
                raise GraeError(f"{path}: segment {name} has no poses; is it of another split?")
            yield _placed(path, segment, recording, source, role)

    return Contents(role, results(), Provenance.load_beside(path))


def _placed(
    path: Path, segment: Segment, recording: Segment, source: Source, role: Role
) -> tuple[Scene, Boxes]:
    name, boxes = segment.name, segment.boxes
    assert boxes is not None
    names = [source.settings.class_name(kind) for kind in (*CLASSES, "unknown")]
    distinct = sorted(set(names))
    boxes.classes = np.array(list(map(distinct.index, names)))[boxes.classes]
    scene = Scene(name, name, name, distinct, recording.timestamps_us, recording.poses)
    if role == "detections":
        boxes.scores, boxes.ids[:] = source.probabilities(boxes.scores), -1
        boxes, scene.meta["broken"] = without_weak_broken(boxes, scenes.place(path, segment, boxes))
        check_frames(boxes, scenes.place(path, segment, boxes))
    else:
        boxes, scene.meta["track_names"] = scenes.checked(path, segment), segment.id_names
    frames = scenes.frames_in(recording, segment, path)
    scene.extras["looked"] = scenes.looked_at(frames, len(scene), segment.frame_numbers is not None)
    boxes = boxes.with_(frames=frames[boxes.frames])
    return scene, scenes.placed(boxes, scene.poses, segment.world_speeds)


def _recordings(source: Source) -> dict[str, Segment] | None:
    """The segments' times and poses, if the source says where they are."""
    if not (source.poses or source.root or source.split):
        return None
    origin = source.poses or find_split(*source.root_and_split("waymo"))
    return {segment.name: segment for segment in read_recordings(origin, False)}


def adopter(source: Source) -> Adopter:
    """Ready scenes for an `Objects` file: on the data set's frames, if the source has those."""
    recordings = _recordings(source)

    def adopt(scene: Scene, boxes: Boxes) -> tuple[Scene, Boxes]:
        is_in_world = source.settings.box_frame == "world"
        if recordings is not None:
            only = next(iter(recordings)) if len(recordings) == 1 else ""
            if (own := recordings.get(scene.name or only)) is None:
                raise GraeError(
                    f"{sequence_text(scene)}: is none of the segments {listing(recordings, 2)}"
                )
            recorded = Scene(own.name, own.name, own.name, [], own.timestamps_us, own.poses)
            frames = nearest_frames(scene.timestamps_us, own.timestamps_us, _SLACK_US)
            if not is_in_world:
                check_ego_frame(scene, boxes, "Waymo", "--box-frame world")
            scene, boxes = on_frames_of(recorded, scene, boxes, frames, is_in_world)
        elif scene.poses is None:
            if is_in_world:
                raise GraeError("Waymo needs the poses for boxes in a world frame; give --poses")
            check_ego_frame(scene, boxes, "Waymo", "--poses and --box-frame world")
            if np.nan_to_num(boxes.velocities).any():
                conversion_log.warning(
                    "Waymo's speeds are on the world's axes, so without --poses they are left out"
                )
        name = scene.name or "unnamed"  # each object needs one
        return in_classes(replace(scene, name=name, key=name), boxes, CLASSES, "waymo")

    return adopt
