"""All of a live ROS 2 node but its subscriptions: serialised messages in, and out."""

import logging
import time
from collections import deque
from collections.abc import Callable

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.formats.ros.definitions import TRACKED_TYPE, TRANSFORMS, known_types
from grae3dmot.formats.ros.frames import SAME_TIME_NS, Placer
from grae3dmot.formats.ros.messages import serialised
from grae3dmot.formats.ros.objects import Objects, frame_name, read_objects
from grae3dmot.formats.ros.transforms import REACH_NS, SECOND, NoTransform, Transforms, seconds
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Source
from grae3dmot.jobs.track_bag import FrameTracker
from grae3dmot.tracking.tracker import Tracker

log = logging.getLogger(__name__)


class RosTracker:
    """Tracks a topic of detections as `grae track` does in a bag. Call it from one thread.

    tracker: a `Tracker`, which is reset.
    message_type: that of the detections, such as "vision_msgs/msg/Detection3DArray".
    world_frame: the frame that stands still, in which the tracks are published.
    publish: called with "/grae/tracks" or "/grae/markers", and the message's CDR bytes.
    ego_frame: the vehicle's frame; by default base_link, or else that of the detections.
    warn: called with the cause when a message is left out.
    """

    def __init__(
        self,
        tracker: Tracker,
        message_type: str,
        world_frame: str,
        publish: Callable[[str, bytes], object],
        *,
        ego_frame: str | None = None,
        warn: Callable[[str], object] = log.warning,
    ) -> None:
        if message_type not in TRACKED_TYPE:
            raise GraeError(f"cannot track {message_type}; choose {listing(TRACKED_TYPE)}")
        self.tracked_type, self._type = TRACKED_TYPE[message_type], message_type
        self._tracker, self._publish, self._warn = FrameTracker(tracker), publish, warn
        source = Source(settings=ReadSettings(ego_frame=ego_frame))
        self._placer = Placer(source, frame_name(world_frame), Transforms(), "detections")
        self._decode = known_types(message_type).deserialize_cdr
        self._waiting: deque[tuple[int, Objects]] = deque()  # with their times of arrival
        self._newest_ns: int | None = None

    def on_transforms(self, data: bytes, static: bool = False) -> None:
        """Take a message of /tf or, with `static`, of /tf_static."""
        self._placer.transforms.add(self._decode(data, TRANSFORMS), static, time.monotonic_ns())
        self._track_waiting()

    def on_detections(self, data: bytes) -> None:
        """Track a message, at once or when its transform has arrived."""
        objects = read_objects(self._decode(data, self._type))
        stamp, newest = objects.stamp_ns, self._newest_ns
        if newest is not None and 0 < stamp < newest - SECOND:
            self._warn("the clock was set back, which is taken for a long pause")
            self._placer.transforms.forget_motion()
            self._waiting.clear()
        elif newest is not None and stamp < newest + SAME_TIME_NS:
            self._warn(f"left out: the message of {seconds(stamp)} came after {seconds(newest)}")
            return
        self._newest_ns = stamp
        self._waiting.append((time.monotonic_ns(), objects))
        self._track_waiting()

    def _track_waiting(self) -> None:
        names, world = self._placer.class_names, self._placer.world
        while self._waiting:
            arrival_ns, objects = waiting = self._waiting.popleft()
            overdue = time.monotonic_ns() - arrival_ns > REACH_NS
            place = f"the message of {seconds(objects.stamp_ns)}"
            try:
                frame = self._placer.frame([objects], place, REACH_NS * overdue)
                tracks = self._tracker.update(frame, names)
            except GraeError as error:
                if isinstance(error, NoTransform) and not overdue:
                    self._waiting.appendleft(waiting)
                    return
                self._warn(f"left out: {error}")
                continue
            for message in serialised(tracks, names, self.tracked_type, frame.stamp_ns, world):
                self._publish(*message)
