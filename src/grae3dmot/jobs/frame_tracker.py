"""A tracker for a stream of ROS frames, whose boxes are in the world and whose stamps are in ns."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.scene import MAX_STEP_S
from grae3dmot.core.spatial.geometry import (
    to_ego,
    to_world,
)
from grae3dmot.tracking.result import FrameTracks, TrackedBoxes

if TYPE_CHECKING:
    from grae3dmot.formats.ros.frames import PlacedFrame

_PAUSE_US = round((MAX_STEP_S - 1) * 1e6)
Due = list[tuple[int, Boxes]]  # stamps in ns, each with its tracks in the world


class FrameTracker:
    """Runs a `Tracker` or a `LagTracker`. Classes are indices into the names that come along."""

    def __init__(self, tracker: Any) -> None:
        tracker.reset()
        self._tracker, self._has_lag = tracker, hasattr(tracker, "flush")
        self._newest: PlacedFrame | None = None
        self._elapsed_us, self._is_set_back = 0, False  # the tracker's clock, at the newest frame
        # The stamp and pose of each time on that clock whose tracks are not yet due.
        self._pending: dict[float, tuple[int, np.ndarray | None]] = {}

    def update(self, frames: list["PlacedFrame"], class_names: list[str]) -> Due:
        """Track the frames of one stamp, each of another sensor, and give the tracks now due.

        Without a lag, those are the tracks at the newest stamp so far.
        """
        step_us = frames[0].stamp_us - (self._newest or frames[0]).stamp_us
        # A clock that was set back is a pause. So is a long first step, and no mistake of unit.
        if self._is_set_back or (not self._elapsed_us and step_us > _PAUSE_US):
            step_us = _PAUSE_US
        time_s, due = (self._elapsed_us + step_us) / 1e6, []
        for frame in frames:
            pose = _upright(frame.ego)
            boxes = frame.boxes if pose is None else to_ego(frame.boxes, pose)
            found = self._tracker.update(
                boxes.geometry,
                boxes.scores,
                [class_names[kind] for kind in boxes.classes.tolist()],
                time_s,
                velocities=boxes.velocities,
                ego_pose=None if pose is None else pose[0],
                **({"sensor": frame.sensor} if frame.sensor else {}),
            )
            if self._has_lag:
                if self._pending.get(time_s, (0, None))[1] is None:  # the first pose counts
                    self._pending[time_s] = frame.stamp_ns, pose
                due += self._placed(found, class_names)
        if self._newest is None or step_us > 0:
            self._newest, self._is_set_back = frame, False
            self._elapsed_us += step_us
        if self._has_lag:
            return due
        return [(self._newest.stamp_ns, _in_world(found, pose, class_names))]

    def flush(self, class_names: list[str]) -> Due:
        """Give the tracks that still wait for later frames, at the end of the stream."""
        return self._placed(self._tracker.flush(), class_names) if self._has_lag else []

    def set_back(self) -> None:
        """Take the next frame for one after a long pause, whatever its stamp."""
        self._is_set_back = True

    def _placed(self, frames: list[Any], class_names: list[str]) -> Due:
        due = []
        for found in frames:
            stamp_ns, pose = self._pending[found.timestamp]
            # A frame that came after its time was due has no tracks of its own.
            self._pending = {t: own for t, own in self._pending.items() if t > found.timestamp}
            due.append((stamp_ns, _in_world(found, pose, class_names)))
        return due


def _upright(ego: np.ndarray | None) -> np.ndarray | None:
    """The ego's place and heading as (1, 4, 4), so that its tilt never reaches the tracker."""
    if ego is None:
        return None
    pose, yaw = np.eye(4), math.atan2(ego[1, 0], ego[0, 0])
    pose[:2, :2] = (math.cos(yaw), -math.sin(yaw)), (math.sin(yaw), math.cos(yaw))
    pose[:3, 3] = ego[:3, 3]
    return pose[None]


def _in_world(found: FrameTracks, pose: np.ndarray | None, class_names: list[str]) -> Boxes:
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
    return tracks if pose is None else to_world(tracks, pose)
