"""A sequence's frames on their way into the offline tracker and out again.

Frames that the detector did not look at count as no miss, and are filled in at the end.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from grae3dmot.core.boxes import LOCKED, Boxes, check_frames, number
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import to_ego, to_world, wrap
from grae3dmot.tracking.inputs import check_step, read_frame, read_seconds, read_sensor
from grae3dmot.tracking.offline.spans import Spans
from grae3dmot.tracking.result import FrameTracks

_NEEDED = ("boxes", "scores", "classes", "timestamp")
_OPTIONAL = ("velocities", "ego_pose", "ids", "locked", "sensor")


class Call(NamedTuple):
    """One of a caller's frames."""

    frame: int  # in the scene
    pose: np.ndarray  # 4×4, or empty
    rows: range  # the `sources` of its boxes


def scene_of(
    frames: Iterable[Mapping[str, Any]], check_units: bool
) -> tuple[Scene, list[Call], list[Any]]:
    """Check a caller's frames and join them, with one frame of the scene for each timestamp.

    The last list holds the caller's ids, by their numbers in the scene.
    """
    parts, names, ids = [Boxes.of()], list[Any](), []
    calls, times, senders = list[Call](), list[float](), list[int]()
    earlier, checked = dict[Any, list[float]](), set()  # each sensor's times; those with boxes
    for index, frame in enumerate(frames):
        try:
            _check_keys(frame)
            given = read_frame(*(frame.get(key) for key in (*_NEEDED[:3], *_OPTIONAL[:2])))
            own = earlier.setdefault(sensor := read_sensor(frame.get("sensor"), earlier), [])
            if check_units and sensor not in checked:  # as online, until its first boxes
                given.check_units()
            own.append(read_seconds(frame["timestamp"]))
            check_step(own[-1], own[-2] if len(own) > 1 else None, index == 1)
            if calls and len(given.pose) != len(calls[0].pose):
                raise GraeError("ego_pose: give one for every frame or for none")
            velocities = given.velocities if len(given.velocities) else np.nan
            boxes = Boxes.of(given.geometry, 0, given.scores, velocities, -1, index, 0, given.rows)
            ids += (own_ids := _ids(frame.get("ids"), len(boxes) + given.broken, boxes.sources))
            if frame.get("locked") is not None:
                _lock(boxes, frame["locked"], len(boxes) + given.broken, own_ids)
        except GraeError as error:
            raise GraeError(f"frame {index}: {error}") from None
        first = calls[-1].rows.stop if calls else 0
        calls.append(Call(index, given.pose, range(first, first + len(boxes) + given.broken)))
        checked |= {sensor} if len(boxes) else set()
        times.append(own[-1])
        senders.append(list(earlier).index(sensor))
        parts.append(boxes)
        names += given.names
    boxes = Boxes.concatenate(parts)
    boxes.classes, class_names = number(names)
    numbers, (_, *given_ids) = number([None, *ids])
    boxes.ids = numbers[1:] - 1
    check_frames(boxes, lambda row: f"frame {boxes.frames[row]}: ids, row {boxes.sources[row]}")
    times_us = ((np.array(times) - min(times, default=0)) * 1e6).round().astype(np.int64)
    times_us, first_calls, places = np.unique(times_us, True, True)
    scene = Scene("", "", "", class_names, times_us)
    if boxes.flagged(LOCKED).any():
        scene.meta["track_names"] = list(map(str, given_ids))
    if calls and len(calls[0].pose):
        poses = np.array([call.pose for call in calls])
        boxes, scene.poses = to_world(boxes, poses), poses[first_calls]
    if list(earlier) not in ([], [None]):
        bits, scene.sensor_names = 1 << np.array(senders), list(earlier)
        scene.extras["sensor_frames"] = np.bincount(places, bits).astype(np.int64)
        boxes.sensor_bits = bits[boxes.frames]
    boxes.sources += np.array([call.rows.start for call in calls], np.int64)[boxes.frames]
    scene.detections = boxes.with_(frames=places[boxes.frames]).in_frame_order()
    return scene, [call._replace(frame=int(places[call.frame])) for call in calls], given_ids


def frame_results(scene: Scene, calls: list[Call], tracks: Boxes) -> list[FrameTracks]:
    """Give each call the tracks of its time, in its ego's frame if it had a pose."""
    names, sensors = np.array(scene.class_names, object), np.array(scene.sensor_names, object)
    by_frame, results = tracks.by_frame(len(scene)), []
    for frame, pose, rows in calls:
        own = by_frame[frame].with_(frames=np.zeros(len(by_frame[frame]), np.int64))
        own = to_ego(own, pose[None]) if len(pose) else own
        is_own = (rows.start <= own.sources) & (own.sources < rows.stop)
        columns = own.ids, own.geometry, own.velocities, own.scores, names[own.classes]
        sources = np.where(is_own, own.sources - rows.start, -1)
        marks = {"sensor_bits": own.sensor_bits, "sensor_names": sensors}
        results.append(FrameTracks(*columns, sources, predicted=own.sources < 0, **marks))
    return results


def _check_keys(frame: Mapping[str, Any]) -> None:
    if not isinstance(frame, Mapping):
        raise GraeError(f"is a {type(frame).__name__}; give a dict with {listing(_NEEDED)}")
    if missing := [key for key in _NEEDED if key not in frame]:
        raise GraeError(f"has no {listing(missing)}")
    if unknown := [repr(key) for key in frame if key not in _NEEDED + _OPTIONAL]:
        raise GraeError(f"unknown key {listing(unknown)}; use {listing(_NEEDED + _OPTIONAL, 9)}")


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


def _lock(boxes: Boxes, given: Any, count: int, ids: list[Any]) -> None:
    marks = np.array(given.tolist() if hasattr(given, "tolist") else given, object)
    if marks.shape != (count,) or not np.isin(marks, [True, False]).all():
        raise GraeError(f"locked: must be {count} values that are each True or False")
    boxes.flags[marks[boxes.sources].astype(bool)] = LOCKED
    for row in np.flatnonzero(boxes.flags):
        if ids[row] is None:
            raise GraeError(f"ids, row {boxes.sources[row]}: the box is locked, and has no id")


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
