"""All of a live ROS 2 node but its subscriptions: serialised messages in, and out."""

import logging
import time
from collections import deque
from collections.abc import Callable

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.formats.ros.definitions import (
    TRACKED_TYPE,
    TRANSFORMS,
    BadMessage,
    decode,
    known_types,
)
from grae3dmot.formats.ros.frames import SAME_TIME_NS, TILTED_BOX, Placer
from grae3dmot.formats.ros.messages import serialised
from grae3dmot.formats.ros.objects import Objects, frame_name, read_objects
from grae3dmot.formats.ros.transforms import REACH_NS, SECOND, NoTransform, Transforms, seconds
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Source
from grae3dmot.jobs.trackers import FrameTracker
from grae3dmot.tracking.tracker import Tracker

log = logging.getLogger(__name__)


class RosTracker:
    """Tracks a topic of detections as `grae track` does in a bag. Call it from one thread.

    tracker: a `Tracker`, which is reset.
    message_type: that of the detections, such as "vision_msgs/msg/Detection3DArray".
    world_frame: the frame that stands still, in which the tracks are published.
    publish: called with "/grae/tracks" or "/grae/markers", and the message's CDR bytes.
    ego_frame: the vehicle's frame; by default base_link, or else that of the detections.
    warn: called with the cause when a message, a box or a transform is left out.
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
        self._placer = Placer(source, frame_name(world_frame), Transforms(self._note), "detections")
        known_types(message_type)  # now, and not in the first callback
        self._waiting: deque[tuple[int, Objects]] = deque()  # with their times of arrival
        self._newest: tuple[int, Objects] | None = None
        self._suspect: tuple[int, Objects] | None = None  # its stamp leaps, and may be wrong
        self._has_told_of_tilt = False

    def on_transforms(self, data: bytes, static: bool = False) -> None:
        """Take the CDR bytes of a message of /tf or, with `static`, of /tf_static."""
        try:
            self._placer.transforms.add(decode(data, TRANSFORMS), static, time.monotonic_ns())
        except BadMessage as error:
            self._warn(f"left out: a message of transforms: {error}")
        self._track_waiting()

    def on_detections(self, data: bytes) -> None:
        """Track the CDR bytes of a message, at once or when its transform has arrived."""
        now_ns = time.monotonic_ns()
        try:
            objects = read_objects(decode(data, self._type), self._placer.transforms.tick(now_ns))
        except BadMessage as error:
            self._warn(f"left out: a message of detections: {error}")
        else:
            self._settle_suspect(objects.stamp_ns)
            if self._leaps(now_ns, objects.stamp_ns):
                self._suspect = now_ns, objects
            else:
                self._queue(now_ns, objects)
        self._track_waiting()

    def _leaps(self, now_ns: int, stamp: int) -> bool:
        """Whether a stamp is over 1 s before the newest, or 1 s ahead of the time since then."""
        if self._newest is None or not stamp:
            return False
        then_ns, newest = self._newest
        return not -SECOND <= stamp - newest.stamp_ns <= now_ns - then_ns + SECOND

    def _settle_suspect(self, next_stamp: int) -> None:
        """Believe a stamp that leapt if the next one goes on from it, and else leave it out."""
        suspect, self._suspect = self._suspect, None
        if suspect is None or self._newest is None:
            return
        stamp, newest = suspect[1].stamp_ns, self._newest[1].stamp_ns
        if next_stamp < stamp - SECOND or stamp < newest - SECOND <= next_stamp:
            self._warn(f"left out: the message of {seconds(stamp)} is far from those around it")
            return
        if stamp < newest:
            self._warn("the clock was set back, which is taken for a long pause")
            self._placer.transforms.set_back(next_stamp)
            self._waiting.clear()
            self._newest = None
        self._queue(*suspect)

    def _queue(self, now_ns: int, objects: Objects) -> None:
        stamp = objects.stamp_ns
        if self._newest is not None and stamp < (newest := self._newest[1].stamp_ns) + SAME_TIME_NS:
            self._warn(f"left out: the message of {seconds(stamp)} came after {seconds(newest)}")
            return
        self._newest = now_ns, objects
        self._waiting.append(self._newest)

    def _note(self, what: str, detail: str) -> None:
        if what != TILTED_BOX or not self._has_told_of_tilt:  # on a slope, every message has one
            self._warn(f"messages {what}: {detail}")
        self._has_told_of_tilt |= what == TILTED_BOX

    def _track_waiting(self) -> None:
        names, world = self._placer.class_names, self._placer.world
        while self._waiting:
            arrival_ns, objects = waiting = self._waiting.popleft()
            overdue = time.monotonic_ns() - arrival_ns > REACH_NS
            place = f"the message of {seconds(objects.stamp_ns)}"
            try:
                frame = self._placer.frame([objects], place, may_wait=not overdue)
                tracks = self._tracker.update(frame, names)
            except GraeError as error:
                if isinstance(error, NoTransform) and not overdue:
                    self._waiting.appendleft(waiting)
                    return
                self._warn(f"left out: {error}")
                continue
            for message in serialised(tracks, names, self.tracked_type, frame.stamp_ns, world):
                self._publish(*message)
