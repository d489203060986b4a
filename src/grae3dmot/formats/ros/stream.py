"""One topic of a bag as frames in the order of their stamps, with a few seconds in memory."""

import heapq
import logging
from collections import Counter, deque
from collections.abc import Iterator

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.formats.ros.bag import TF_STATIC, Bag, Record
from grae3dmot.formats.ros.checks import CHECKED_BOXES, check_units
from grae3dmot.formats.ros.definitions import TRANSFORMS
from grae3dmot.formats.ros.frames import SAME_TIME_NS, Frame, Placer
from grae3dmot.formats.ros.objects import Objects
from grae3dmot.formats.ros.survey import survey
from grae3dmot.formats.ros.transforms import LONGEST_GAP_NS, SECOND, NoTransform, seconds
from grae3dmot.formats.source import Source

log = logging.getLogger(__name__)
_MOST_LATE_NS, _MOST_LATE_IN_A_ROW = SECOND, 10  # more, and the clock was set back
_MOST_UNPLACED_NS = 2 * SECOND  # the transforms of a recording may end before its boxes do


class Stream:
    """Iterating gives each frame with its log time, and between them the transforms' records.

    Everything is held back for a while, since a transform may be recorded after the boxes that
    need it, and messages may overtake one another.
    """

    def __init__(self, bag: Bag, source: Source, role: str) -> None:
        self.topic, world, transforms = survey(bag, source.settings, role)
        self.placer = Placer(source, world, transforms, role)
        self._bag, self._topics = bag, [self.topic, *bag.transforms_for(self.topic.name)]
        self._waiting: list[tuple[int, int, Objects]] = []  # a heap by stamp, then by number
        self._count = self._late_in_a_row = 0
        self._newest = self._released = -(2**63)
        self._is_localised = False  # since some boxes have been placed
        self._unplaced_since: int | None = None
        self._left_out: Counter[str] = Counter()
        self._first_cause: dict[str, str] = {}
        self._unchecked: list[Frame] | None = [] if source.settings.check_units else None

    def __len__(self) -> int:
        """At most, since some messages may be merged or left out."""
        return sum(topic.count for topic in self._topics)

    def __iter__(self) -> Iterator[Record | tuple[int, Frame]]:
        held: deque[tuple[int, Record | int]] = deque()  # a transform, or the stamp of boxes
        for topic, record in self._bag.records(self._topics):
            message = topic.decode(record)
            if topic.type == TRANSFORMS:
                self.placer.transforms.add(message, record.topic == TF_STATIC, record.log_ns)
                held.append((record.log_ns, record))
            elif self._admit(message):
                held.append((record.log_ns, message.stamp_ns))
            while held and held[0][0] < record.log_ns - LONGEST_GAP_NS:
                yield from self._release(*held.popleft())
        while held:
            yield from self._release(*held.popleft())
        self._check_units()
        self._report()

    def _admit(self, objects: Objects) -> bool:
        self._count, stamp = self._count + 1, objects.stamp_ns
        if not stamp and self._count > 1:
            self._leave_out("have no stamp", self._count, "its header's stamp is zero")
        elif stamp < max(self._newest - _MOST_LATE_NS, self._released + SAME_TIME_NS):
            cause = f"its stamp goes back from {seconds(self._newest)} to {seconds(stamp)}"
            self._late_in_a_row += 1
            if self._late_in_a_row == _MOST_LATE_IN_A_ROW:
                raise GraeError(
                    f"{self._place(self._count)}: {cause}, like those just before it. The clock "
                    "was set back, as when a simulation restarts; cut the bag there"
                )
            self._leave_out("came too late", self._count, cause)
        else:
            self._newest, self._late_in_a_row = max(self._newest, stamp), 0
            heapq.heappush(self._waiting, (stamp, self._count, objects))
            return True
        return False

    def _release(self, log_ns: int, item: Record | int) -> Iterator[Record | tuple[int, Frame]]:
        if isinstance(item, Record):
            yield item
            return
        while self._waiting and self._waiting[0][0] <= item:
            self._released, number, first = heapq.heappop(self._waiting)
            messages = [first]
            while self._waiting and self._waiting[0][0] < first.stamp_ns + SAME_TIME_NS:
                other = heapq.heappop(self._waiting)[2]
                if not any(_repeats(other, message) for message in messages):
                    messages.append(other)
            if (frame := self._frame(messages, number)) is not None:
                yield log_ns, frame

    def _frame(self, messages: list[Objects], number: int) -> Frame | None:
        try:
            frame = self.placer.frame(messages, self._place(number))
        except NoTransform as error:
            since = self._unplaced_since = self._unplaced_since or self._released
            if self._is_localised and self._released - since > _MOST_UNPLACED_NS:
                raise GraeError(f"{self._place(number)}: {error}") from None
            self._leave_out("have no transform", number, str(error))
            return None
        if len(frame.boxes):
            self._is_localised, self._unplaced_since = True, None
            if self._unchecked is not None:
                self._unchecked.append(frame)
                if sum(len(one.boxes) for one in self._unchecked) >= CHECKED_BOXES:
                    self._check_units()
        return frame

    def _check_units(self) -> None:
        if self._unchecked:
            check_units(self._unchecked, self.placer, self.topic.place)
        self._unchecked = None

    def _leave_out(self, reason: str, number: int, cause: str) -> None:
        self._left_out[reason] += 1
        self._first_cause.setdefault(reason, f"message {number}: {cause}")

    def _report(self) -> None:
        for reason, count in self._left_out.most_common():
            text = f"{self.topic.place}: {count} of {self._count} messages {reason}"
            if 2 * self._left_out.total() >= self._count:
                raise GraeError(f"{text}. The first is {self._first_cause[reason]}")
            log.warning("%s, and are left out. The first is %s", text, self._first_cause[reason])

    def _place(self, number: int) -> str:
        return f"{self.topic.place}: message {number}"


def _repeats(objects: Objects, other: Objects) -> bool:
    return objects.frame_id == other.frame_id and np.array_equal(objects.poses, other.poses)
