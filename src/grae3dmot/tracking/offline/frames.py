"""A caller's frames as a scene, and a scene's tracks by frame."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes, check_frames, number
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import to_ego, to_world
from grae3dmot.tracking.inputs import check_step, read_frame
from grae3dmot.tracking.result import FrameTracks

_NEEDED = ("boxes", "scores", "classes", "timestamp")
_OPTIONAL = ("velocities", "ego_pose", "ids")


def scene_of(frames: Iterable[Mapping[str, Any]], check_units: bool) -> Scene:
    """Each detection's source is its row in its frame."""
    parts, names, ids = [Boxes.of()], list[Any](), []
    times, poses = list[float](), list[np.ndarray]()
    for index, frame in enumerate(frames):
        try:
            _check_keys(frame)
            given = read_frame(*(frame.get(key) for key in (*_NEEDED[:3], *_OPTIONAL[:2])))
            if check_units and not names:  # as online, only until the first boxes are accepted
                given.check_units()
            times.append(
                check_step(frame["timestamp"], times[-1] if times else None, index == 1)[0]
            )
            if poses and len(given.pose) != len(poses[0]):
                raise GraeError("ego_pose: give one for every frame or for none")
            velocities = given.velocities if len(given.velocities) else np.nan
            boxes = Boxes.of(given.geometry, 0, given.scores, velocities, -1, index, 0, given.rows)
            ids += _ids(frame.get("ids"), len(boxes) + given.broken, boxes.sources)
        except GraeError as error:
            raise GraeError(f"frame {index}: {error}") from None
        parts.append(boxes)
        poses.append(given.pose)
        names += given.names
    boxes = Boxes.concatenate(parts)
    boxes.classes, class_names = number(names)
    boxes.ids = number([None, *ids])[0][1:] - 1
    check_frames(boxes, lambda row: f"frame {boxes.frames[row]}: ids, row {boxes.sources[row]}")
    times_us = ((np.array(times) - times[:1]) * 1e6).round().astype(np.int64)
    scene = Scene("", "", "", class_names, times_us, detections=boxes)
    if poses and len(poses[0]):
        scene.poses = np.array(poses)
        scene.detections = to_world(boxes, scene.poses)
    return scene


def frame_results(scene: Scene, tracks: Boxes) -> list[FrameTracks]:
    names = np.array(scene.class_names, object)
    return [
        FrameTracks(
            own.ids, own.geometry, own.velocities, own.scores, names[own.classes], own.sources
        )
        for own in (tracks if scene.poses is None else to_ego(tracks, scene.poses)).by_frame(
            len(scene)
        )
    ]


def _check_keys(frame: Mapping[str, Any]) -> None:
    if not isinstance(frame, Mapping):
        raise GraeError(f"is a {type(frame).__name__}; give a dict with {listing(_NEEDED)}")
    if missing := [key for key in _NEEDED if key not in frame]:
        raise GraeError(f"has no {listing(missing)}")
    if unknown := [repr(key) for key in frame if key not in _NEEDED + _OPTIONAL]:
        raise GraeError(f"unknown key {listing(unknown)}; use {listing(_NEEDED + _OPTIONAL, 7)}")


def _ids(given: Any, count: int, rows: np.ndarray) -> list[Any]:
    """None for a box without one, which a negative number also means."""
    if given is None:
        return [None] * len(rows)
    ids = np.array(given.tolist() if hasattr(given, "tolist") else given, object)
    if ids.shape != (count,):
        raise GraeError(f"ids: has shape {ids.shape}, and must have {(count,)}")
    return [
        one if isinstance(one, str) or (one is not None and one >= 0) else None for one in ids[rows]
    ]
