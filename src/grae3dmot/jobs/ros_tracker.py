"""All of a live ROS 2 node but its subscriptions: serialised messages in, and out."""

import logging
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import MAX_LATE_S
from grae3dmot.formats.ros.definitions import (
    TRACKED_TYPE,
    TRANSFORMS,
    BadMessage,
    decode,
    known_types,
)
from grae3dmot.formats.ros.frames import TILTED_BOX, Placer
from grae3dmot.formats.ros.messages import serialised
from grae3dmot.formats.ros.objects import Objects, decode_objects, frame_name
from grae3dmot.formats.ros.senders import Senders, sensor_name
from grae3dmot.formats.ros.transforms import REACH_NS, SECOND, NoTransform, Transforms, seconds
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Source
from grae3dmot.jobs.frame_tracker import Due, FrameTracker

if TYPE_CHECKING:
    from grae3dmot.tracking.lag.tracker import LagTracker
    from grae3dmot.tracking.tracker import Tracker

log = logging.getLogger(__name__)


class _Message(NamedTuple):
    arrival_ns: int
    subscription: str | None
    objects: Objects

    @property
    def place(self) -> str:
        return f"the message of {seconds(self.objects.stamp_ns)}" + (
            f" from {self.subscription}" if self.subscription else ""
        )


class RosTracker:
    """Tracks topics of detections as `grae track` does in a bag. Call it from one thread.

    tracker: a `Tracker` or a `LagTracker`, which is reset.
    message_type: that of the detections, such as "vision_msgs/msg/Detection3DArray".
    world_frame: the frame that stands still, in which the tracks are published.
    publish: called with "/grae/tracks" or "/grae/markers", and the message's CDR bytes.
    ego_frame: the vehicle's frame; by default base_link, or else that of the detections.
    warn: called with the cause when a message, a box or a transform is left out.
    """

    def __init__(
        self,
        tracker: "Tracker | LagTracker",
        message_type: str,
        world_frame: str,
        publish: Callable[[str, bytes], object],
        *,
        ego_frame: str | None = None,
        warn: Callable[[str], object] = log.warning,
    ) -> None:
        self.tracked_type, self._type = _tracked_type(message_type), message_type
        self._tracker, self._publish, self._warn = FrameTracker(tracker), publish, warn
        source = Source(settings=ReadSettings(ego_frame=ego_frame))
        self._placer = Placer(source, frame_name(world_frame), Transforms(self._note), "detections")
        known_types(message_type)  # now, and not in the first callback
        self._senders: dict[str | None, Senders] = {}
        self._heard_ns: dict[str | None, int] = {}  # the last arrival of each that has not leapt
        self._waiting: deque[tuple[_Message, str | None]] = deque()  # each with its sensor
        self._newest: _Message | None = None
        self._suspect: _Message | None = None  # its stamp leaps, and may be wrong
        self._has_told_of_tilt = False

    def on_transforms(self, data: bytes, static: bool = False) -> None:
        """Take the CDR bytes of a message of /tf or, with `static`, of /tf_static."""
        try:
            self._placer.transforms.add(decode(data, TRANSFORMS), static, time.monotonic_ns())
        except BadMessage as error:
            self._warn(f"left out: a message of transforms: {error}")
        self._track_waiting()

    def on_detections(
        self, data: bytes, sensor: str | None = None, message_type: str | None = None
    ) -> None:
        """Track the CDR bytes of a message, at once or when its transform has arrived.

        sensor: the name of one of several subscriptions, such as its topic.
        message_type: that subscription's, if it differs from the constructor's.
        """
        now_ns, kind = time.monotonic_ns(), message_type or self._type
        _tracked_type(kind)
        try:
            objects = decode_objects(data, kind, "", self._placer.transforms.tick(now_ns))
        except BadMessage as error:
            self._warn(f"left out: a message of {sensor or 'detections'}: {error}")
        else:
            message = _Message(now_ns, sensor, objects)
            if self._leaps(message):
                self._heard_ns.pop(sensor, None)
            self._settle_suspect(message)
            if self._leaps(message):
                self._suspect = message
            else:
                self._queue(message)
        self._track_waiting()

    def flush(self) -> None:
        """End the stream: publish what waits for a transform or, with a lag, for later frames."""
        self._track_waiting(may_wait=False)
        self._send(self._tracker.flush(self._placer.class_names))

    def _leaps(self, message: _Message) -> bool:
        """Whether a stamp is over 1 s before the newest, or 1 s ahead of the time since then."""
        if (newest := self._newest) is None or not message.objects.stamp_ns:
            return False
        step_ns = message.objects.stamp_ns - newest.objects.stamp_ns
        return not -SECOND <= step_ns <= message.arrival_ns - newest.arrival_ns + SECOND

    def _settle_suspect(self, following: _Message) -> None:
        """Believe a leap if the next stamp goes on from it, and no sensor keeps the old clock."""
        suspect, self._suspect = self._suspect, None
        if suspect is None or self._newest is None:
            return
        stamp, newest, next_stamp = (m.objects.stamp_ns for m in (suspect, self._newest, following))
        is_alone = any(following.arrival_ns - then < SECOND for then in self._heard_ns.values())
        if is_alone or next_stamp < stamp - SECOND or stamp < newest - SECOND <= next_stamp:
            self._warn(f"left out: {suspect.place} is far from those around it")
            return
        if stamp < newest:
            self._warn("the clock was set back, which is taken for a long pause")
            self._placer.transforms.set_back(next_stamp)
            self._tracker.set_back()
            for senders in self._senders.values():
                senders.set_back()
            self._waiting.clear()
            self._newest = None
        self._queue(suspect)

    def _queue(self, message: _Message) -> None:
        _, name, objects = message
        senders = self._senders.setdefault(name, Senders(name or "detections"))
        newest, sender = (self._newest or message).objects.stamp_ns, None
        if objects.stamp_ns >= newest - MAX_LATE_S * SECOND:
            senders.observe(objects)
            sender = senders.sender_of(objects)
        if sender is None:
            self._warn(f"left out: {message.place} came after {seconds(newest)}")
            return
        if objects.stamp_ns >= newest:
            self._newest = message
        self._heard_ns[name] = message.arrival_ns
        self._waiting.append((message, sensor_name(name or "", sender) or None))

    def _note(self, what: str, detail: str) -> None:
        if what != TILTED_BOX or not self._has_told_of_tilt:  # on a slope, every message has one
            self._warn(f"messages {what}: {detail}")
        self._has_told_of_tilt |= what == TILTED_BOX

    def _track_waiting(self, may_wait: bool = True) -> None:
        while self._waiting:
            message, sensor = waiting = self._waiting.popleft()
            waits = may_wait and time.monotonic_ns() - message.arrival_ns <= REACH_NS
            try:
                frame = self._placer.frame([message.objects], message.place, waits)
                frame.sensor = sensor
                (due,) = self._tracker.update([[frame]], self._placer.class_names)
            except GraeError as error:
                if isinstance(error, NoTransform) and waits:
                    self._waiting.appendleft(waiting)
                    return
                self._warn(f"left out: {error}")
                continue
            self._send(due)

    def _send(self, due: Due) -> None:
        names, world = self._placer.class_names, self._placer.world
        for stamp_ns, tracks in due:
            for message in serialised(tracks, names, self.tracked_type, stamp_ns, world):
                self._publish(*message)


def _tracked_type(message_type: str) -> str:
    if message_type not in TRACKED_TYPE:
        raise GraeError(f"cannot track {message_type}; choose {listing(TRACKED_TYPE)}")
    return TRACKED_TYPE[message_type]
