"""A sequence's frames on their way into the offline tracker and out again.

Frames that the detector did not look at count as no miss, and are filled in at the end.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes, check_frames, number
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import to_ego, to_world, wrap
from grae3dmot.tracking.inputs import check_step, read_frame, read_seconds
from grae3dmot.tracking.offline.spans import Spans
from grae3dmot.tracking.result import FrameTracks

_NEEDED = ("boxes", "scores", "classes", "timestamp")
_OPTIONAL = ("velocities", "ego_pose", "ids")


def scene_of(frames: Iterable[Mapping[str, Any]], check_units: bool) -> Scene:
    """Check a caller's frames and join them. Each detection's source is its row in its frame."""
    parts, names, ids = [Boxes.of()], list[Any](), []
    times, poses = list[float](), list[np.ndarray]()
    for index, frame in enumerate(frames):
        try:
            _check_keys(frame)
            given = read_frame(*(frame.get(key) for key in (*_NEEDED[:3], *_OPTIONAL[:2])))
            if check_units and not names:  # as online, only until the first boxes are accepted
                given.check_units()
            times.append(read_seconds(frame["timestamp"]))
            check_step(times[-1], times[-2] if index else None, index == 1)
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
    """Split tracks by frame, in the ego's frame if the caller gave poses."""
    names, sensors = np.array(scene.class_names, object), np.array(scene.sensor_names, object)
    tracks = tracks if scene.poses is None else to_ego(tracks, scene.poses)
    return [
        FrameTracks(
            *(own.ids, own.geometry, own.velocities, own.scores, names[own.classes], own.sources),
            sensor_bits=own.sensor_bits,
            sensor_names=sensors,
        )
        for own in tracks.by_frame(len(scene))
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


def on_looked_frames(scene: Scene) -> Scene:
    """Leave out the frames that the detector skipped, and renumber the rest."""
    if (looked := scene.extras.get("looked")) is None:
        return scene
    return replace(
        scene,
        timestamps_us=scene.timestamps_us[looked],
        poses=None if scene.poses is None else scene.poses[looked],
        detections=scene.detections.with_(frames=(np.cumsum(looked) - 1)[scene.detections.frames]),
    )


def on_all_frames(tracks: Boxes, scene: Scene) -> Boxes:
    """Interpolate into the skipped frames. `tracks` lie track by track, on the looked frames."""
    if "looked" not in scene.extras:
        return tracks
    frames, times_s = np.flatnonzero(scene.extras["looked"])[tracks.frames], scene.times_s
    goes_on = (np.diff(tracks.ids, append=-1) == 0) & (np.diff(tracks.frames, append=0) == 1)
    spans = Spans(np.where(goes_on, np.diff(frames, append=0), 1))
    rows, steps = spans.tracks, spans.steps()
    following = rows + goes_on[rows]
    boxes, later = tracks[rows].with_(frames=frames[rows] + steps), tracks[following]
    start_s = times_s[frames[rows]]
    share = (times_s[boxes.frames] - start_s) / (times_s[frames[following]] - start_s + 1e-12)
    change = later.geometry - boxes.geometry
    change[:, 6] = wrap(change[:, 6])
    boxes.geometry += share[:, None] * change
    boxes.geometry[:, 6] = wrap(boxes.geometry[:, 6])
    boxes.velocities += share[:, None] * (later.velocities - boxes.velocities)
    boxes.scores += share * (later.scores - boxes.scores)
    boxes.sources[steps > 0] = -1
    return boxes
