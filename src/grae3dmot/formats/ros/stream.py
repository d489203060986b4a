"""One topic of a bag as frames in the order of their stamps, with a few seconds in memory."""

import heapq
import logging
from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.formats.ros.bag import TF_STATIC, Bag, BagMessage, Topic
from grae3dmot.formats.ros.checks import CHECKED_BOXES, check_units
from grae3dmot.formats.ros.definitions import TRANSFORMS, BadMessage, decode
from grae3dmot.formats.ros.discovery import discover
from grae3dmot.formats.ros.frames import (
    BROKEN_BOX,
    OFF_SCALE,
    SAME_TIME_NS,
    PlacedFrame,
    Placer,
)
from grae3dmot.formats.ros.objects import Objects, read_objects
from grae3dmot.formats.ros.transforms import (
    LONGEST_GAP_NS,
    SECOND,
    NoTransform,
    Transforms,
    seconds,
)
from grae3dmot.formats.source import Source

log = logging.getLogger(__name__)
_MOST_LATE_NS, _MOST_LATE_IN_A_ROW = SECOND, 10  # more, and the clock was set back
_NEIGHBOURS = 2  # on each side of a message; they outvote one wrong stamp
_FAR_NS = 60 * SECOND  # no detector lags so far behind the recorder
_OFF_SCALE_SHARE = 0.2  # of the messages; logits or percentages show in nearly all of them
_EARLY_CHECK = 100  # messages, after which a topic that is plainly wrong is refused at once

# Why a whole message is left out.
_UNREADABLE = "cannot be read, and are left out"
_UNSTAMPED = "have no stamp, and are left out"
_LATE = "came too late, and are left out"
_OUTLIER = "are stamped far from those around them, and are left out"
_UNPLACED = "have no transform, and are left out"


class _Received(NamedTuple):
    stamp_ns: int
    number: int  # in its topic, from 1
    log_ns: int
    objects: Objects


class Stream:
    """Iterating gives each frame with its log time in ns, and between them the transforms.

    Everything is held back for a while, since a transform may be recorded after the boxes that
    need it, and messages may overtake one another.
    """

    def __init__(self, bag: Bag, source: Source, role: str) -> None:
        self.topic, world, discovered = discover(bag, source.settings, role)
        self.placer = Placer(source, world, Transforms(self._note), role)
        self.placer.transforms.preload(discovered)
        self._bag, self._topics = bag, [self.topic, *bag.transforms_for(self.topic.name)]
        self._unjudged: deque[_Received] = deque()  # their stamps wait for their neighbours
        self._judged: deque[_Received] = deque(maxlen=_NEIGHBOURS)
        self._waiting: list[_Received] = []  # a heap
        self._newest = self._released = -(2**63)
        self._late_in_a_row = self._frame_count = self._box_count = 0
        self._unchecked: list[PlacedFrame] | None = [] if source.settings.check_units else None
        self._counts: Counter[Topic] = Counter()
        self._current = self.topic, 0  # the message that a note is about
        self._notes: Counter[tuple[Topic, str]] = Counter()
        self._first_details: dict[tuple[Topic, str], str] = {}

    def __len__(self) -> int:
        """At most, since some messages may be merged or left out."""
        return sum(topic.count for topic in self._topics)

    def __iter__(self) -> Iterator[BagMessage | tuple[int, PlacedFrame]]:
        held: deque[BagMessage | _Received] = deque()
        for topic, message in self._bag.messages(self._topics):
            self._counts[topic] += 1
            self._current = topic, self._counts[topic]
            try:
                held.append(self._receive(topic, message))
            except BadMessage as error:
                self._note(_UNREADABLE, str(error))
            self._judge_stamps(_NEIGHBOURS)
            while held and held[0].log_ns < message.log_ns - LONGEST_GAP_NS:
                yield from self._release(held.popleft())
        while held:
            yield from self._release(held.popleft())
        self._check_units()
        self._check_scores()
        self._report()

    def _receive(self, topic: Topic, message: BagMessage) -> BagMessage | _Received:
        decoded, transforms = (
            decode(message.data, topic.type, topic.definition),
            self.placer.transforms,
        )
        if topic.type == TRANSFORMS:
            transforms.add(decoded, message.topic == TF_STATIC, message.log_ns)
            return message
        objects = read_objects(decoded, transforms.tick(message.log_ns))
        received = _Received(objects.stamp_ns, self._counts[topic], message.log_ns, objects)
        self._unjudged.append(received)
        return received

    def _judge_stamps(self, left: int) -> None:
        """Queue or leave out all unjudged messages but the last `left`."""
        while len(self._unjudged) > left:
            one = self._unjudged.popleft()
            stamp, self._current = one.stamp_ns, (self.topic, one.number)
            if not stamp and one.number > 1:
                self._note(_UNSTAMPED, "its header's stamp is zero")
            elif stamp < max(self._newest - _MOST_LATE_NS, self._released + SAME_TIME_NS):
                cause = f"its stamp goes back from {seconds(self._newest)} to {seconds(stamp)}"
                self._late_in_a_row += 1
                if self._late_in_a_row == _MOST_LATE_IN_A_ROW:
                    raise GraeError(
                        f"{self.topic.place}: message {one.number}: {cause}, like those just "
                        "before it. The clock was set back, as when a simulation restarts; "
                        "cut the bag there"
                    )
                self._note(_LATE, cause)
            elif stamp > self._newest + _MOST_LATE_NS and self._is_outlier(one):
                self._note(_OUTLIER, f"its stamp is {seconds(stamp)}")
            else:
                self._newest, self._late_in_a_row = max(self._newest, stamp), 0
                heapq.heappush(self._waiting, one)
            self._judged.append(one)

    def _is_outlier(self, one: _Received) -> bool:
        """Whether its stamp is far from each neighbour's, by more than the recording paused."""
        goes_back = any(other.stamp_ns < one.stamp_ns - _MOST_LATE_NS for other in self._unjudged)
        steps = [
            (other.stamp_ns - one.stamp_ns, other.log_ns - one.log_ns)
            for other in (*self._judged, *self._unjudged)
        ]
        return len(steps) >= _NEIGHBOURS and all(
            min(abs(stamped), abs(stamped - logged)) > (_MOST_LATE_NS if goes_back else _FAR_NS)
            for stamped, logged in steps
        )

    def _release(
        self, item: BagMessage | _Received
    ) -> Iterator[BagMessage | tuple[int, PlacedFrame]]:
        if isinstance(item, BagMessage):
            yield item
            return
        if self._unjudged and self._unjudged[0].number <= item.number:
            self._judge_stamps(0)
        if not any(one is item for one in self._waiting):  # left out, or released with another
            return
        while self._waiting and self._waiting[0].stamp_ns <= item.stamp_ns:
            self._released, number, _, first = heapq.heappop(self._waiting)
            messages = [first]
            while self._waiting and self._waiting[0].stamp_ns < first.stamp_ns + SAME_TIME_NS:
                other = heapq.heappop(self._waiting).objects
                if not any(_repeats(other, message) for message in messages):
                    messages.append(other)
            if (frame := self._frame(messages, number)) is not None:
                yield item.log_ns, frame

    def _frame(self, messages: list[Objects], number: int) -> PlacedFrame | None:
        self._current = self.topic, number
        try:
            frame = self.placer.frame(messages, f"{self.topic.place}: message {number}")
        except NoTransform as error:
            self._note(_UNPLACED, str(error))
            return None
        self._frame_count += 1
        self._box_count += len(frame.boxes)
        if self._frame_count == _EARLY_CHECK:
            self._check_scores()
        if len(frame.boxes) and self._unchecked is not None:
            self._unchecked.append(frame)
            if self._box_count >= CHECKED_BOXES:
                self._check_units()
        return frame

    def _check_units(self) -> None:
        if self._unchecked:
            check_units(self._unchecked, self.placer, self.topic.place)
        self._unchecked = None

    def _check_scores(self) -> None:
        """Refuse scores on another scale, since the boxes left out would be the surest ones."""
        if self._notes[self.topic, OFF_SCALE] > max(_OFF_SCALE_SHARE * self._frame_count, 1):
            raise GraeError(f"{self.topic.place}: {self._first_details[self.topic, OFF_SCALE]}")

    def _note(self, what: str, detail: str) -> None:
        topic, number = self._current
        self._notes[topic, what] += 1
        self._first_details.setdefault((topic, what), f"message {number}: {detail}")

    def _report(self) -> None:
        """Warn of each kind of note, or refuse a topic of which too little is left."""
        fatal = {_UNREADABLE, _UNSTAMPED, _LATE, _OUTLIER}
        if 2 * sum(self._notes[self.topic, what] for what in fatal) <= self._counts[self.topic]:
            fatal = set() if self._box_count else {_UNREADABLE, _UNPLACED, BROKEN_BOX, OFF_SCALE}
        texts = []
        for (topic, what), count in self._notes.most_common():
            start = f"{topic.place}: {count} of {self._counts[topic]} messages"
            first = f"The first is {self._first_details[topic, what]}"
            if topic is self.topic and what in fatal:
                raise GraeError(f"{start} {what.partition(',')[0]}. {first}")
            texts.append(f"{start} {what}. {first}")
        if not self._counts[self.topic]:
            raise GraeError(
                f"{self._bag.path}: is damaged: no message of {self.topic.name} is left"
            )
        if (lost := len(self) - self._counts.total()) > 0:
            texts.append(f"{self._bag.path}: {lost} messages that its summary counts are missing")
        for text in texts:
            log.warning("%s", text)


def _repeats(objects: Objects, other: Objects) -> bool:
    return objects.frame_id == other.frame_id and np.array_equal(objects.poses, other.poses)
