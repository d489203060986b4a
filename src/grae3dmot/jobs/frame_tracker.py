"""A tracker for a stream of ROS frames, whose boxes are in the world and whose stamps are in ns."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.scene import MAX_STEP_S
from grae3dmot.core.spatial.geometry import to_ego, to_world
from grae3dmot.tracking.result import FrameTracks, TrackedBoxes

if TYPE_CHECKING:
    from grae3dmot.formats.ros.frames import PlacedFrame

_PAUSE_US = round((MAX_STEP_S - 1) * 1e6)
Due = list[tuple[int, Boxes]]  # stamps in ns, each with its tracks in the world
_Pose = np.ndarray | None  # 4×4, world from ego
_Found = tuple[int, _Pose, FrameTracks]  # a stamp, and its tracks in the frame of that pose


class FrameTracker:
    """Runs a `Tracker` or a `LagTracker`. Classes are indices into the names that come along."""

    def __init__(self, tracker: Any) -> None:
        tracker.reset()
        self._tracker, self._has_lag = tracker, hasattr(tracker, "flush")
        self._newest: PlacedFrame | None = None
        self._elapsed_us, self._is_set_back = 0, False  # the tracker's clock, at the newest frame
        # The stamp and pose of each time on that clock whose tracks are not yet due.
        self._pending: dict[float, tuple[int, _Pose]] = {}

    def update(self, stamps: list[list["PlacedFrame"]], class_names: list[str]) -> list[Due]:
        """Track each stamp's frames, each of another sensor, and give the tracks due after each.

        Without a lag, those are the tracks at the newest stamp so far.
        """
        frames = [frame for shared in stamps for frame in shared]
        poses = [_upright(frame.ego) for frame in frames]
        given = zip(_moved(to_ego, [frame.boxes for frame in frames], poses), poses, strict=True)
        found = [self._tracked(shared, given, class_names) for shared in stamps]
        due = iter(_in_world([one for own in found for one in own], class_names))
        return [list(islice(due, len(own))) for own in found]

    def flush(self, class_names: list[str]) -> Due:
        """Give the tracks that still wait for later frames, at the end of the stream."""
        return _in_world(self._stamped(self._tracker.flush()), class_names) if self._has_lag else []

    def set_back(self) -> None:
        """Take the next frame for one after a long pause, whatever its stamp."""
        self._is_set_back = True

    def _tracked(
        self, frames: list["PlacedFrame"], given: Iterator[tuple[Boxes, _Pose]], names: list[str]
    ) -> list[_Found]:
        """Track one stamp. `given` yields each frame's boxes as its ego sees them, and its pose."""
        step_us = frames[0].stamp_us - (self._newest or frames[0]).stamp_us
        # A clock that was set back is a pause. So is a long first step, and no mistake of unit.
        if self._is_set_back or (not self._elapsed_us and step_us > _PAUSE_US):
            step_us = _PAUSE_US
        time_s, due = (self._elapsed_us + step_us) / 1e6, []
        for frame in frames:
            boxes, pose = next(given)
            found = self._tracker.update(
                boxes.geometry,
                boxes.scores,
                [names[kind] for kind in boxes.classes.tolist()],
                time_s,
                velocities=boxes.velocities,
                ego_pose=pose,
                **({"sensor": frame.sensor} if frame.sensor else {}),
            )
            if self._has_lag:
                if self._pending.get(time_s, (0, None))[1] is None:  # the first pose counts
                    self._pending[time_s] = frame.stamp_ns, pose
                due += self._stamped(found)
        if self._newest is None or step_us > 0:
            self._newest, self._is_set_back = frame, False
            self._elapsed_us += step_us
        return due if self._has_lag else [(self._newest.stamp_ns, pose, found)]

    def _stamped(self, frames: list[Any]) -> list[_Found]:
        due = []
        for found in frames:
            due.append((*self._pending[found.timestamp], found))
            # A frame that came after its time was due has no tracks of its own.
            self._pending = {t: own for t, own in self._pending.items() if t > found.timestamp}
        return due


def _upright(ego: _Pose) -> _Pose:
    """The ego's place and heading, so that its tilt never reaches the tracker."""
    if ego is None:
        return None
    pose, yaw = np.eye(4), math.atan2(ego[1, 0], ego[0, 0])
    pose[:2, :2] = (math.cos(yaw), -math.sin(yaw)), (math.sin(yaw), math.cos(yaw))
    pose[:3, 3] = ego[:3, 3]
    return pose


def _moved(
    move: Callable[[Boxes, np.ndarray], Boxes], frames: list[Boxes], poses: Sequence[_Pose]
) -> list[Boxes]:
    """Move the boxes of the frames that have a pose, all in one call."""
    posed = {index: pose for index, pose in enumerate(poses) if pose is not None}
    if not posed:
        return frames
    parts = [frames[index] for index in posed]
    boxes = parts[0].concatenate(parts)
    boxes.frames = np.arange(len(parts)).repeat(list(map(len, parts)))
    moved = iter(move(boxes, np.array(list(posed.values()))).by_frame(len(parts)))
    return [next(moved) if index in posed else own for index, own in enumerate(frames)]


def _in_world(found: list[_Found], class_names: list[str]) -> Due:
    tracks = [_as_boxes(own, class_names) for *_, own in found]
    tracks = _moved(to_world, tracks, [pose for _, pose, _ in found])
    return [(stamp_ns, own) for (stamp_ns, *_), own in zip(found, tracks, strict=True)]


def _as_boxes(found: FrameTracks, class_names: list[str]) -> Boxes:
    """Of `sources`, only the sign is kept: another sensor's call may have had the detection."""
    classes, sources = list(map(class_names.index, found.classes)), np.where(found.predicted, -1, 0)
    tracks = Boxes.of(
        found.boxes, classes, found.scores, found.velocities, found.ids, sources=sources
    )
    if isinstance(found, TrackedBoxes):
        shares = np.zeros((len(found), len(class_names)))
        shares[:, list(map(class_names.index, found.class_names))] = found.class_probabilities
        tracks = DetailedBoxes(
            **vars(tracks),
            covariances=found.covariances,
            ages_s=found.ages_s,
            hits=found.hits,
            unseen_s=found.unseen_s,
            yaw_rates=found.yaw_rates,
            vertical_velocities=found.vertical_velocities,
            class_probabilities=shares,
        )
    return tracks
