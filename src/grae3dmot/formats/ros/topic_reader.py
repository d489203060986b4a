"""One topic of boxes in a bag: which of its stamps to believe, and whether its boxes are sound."""

from collections import Counter, deque
from collections.abc import Collection, Iterator
from typing import NamedTuple

from grae3dmot.core.errors import GraeError
from grae3dmot.formats.ros.bag import Topic
from grae3dmot.formats.ros.checks import CHECKED_BOXES, check_units
from grae3dmot.formats.ros.frames import BROKEN_BOX, OFF_SCALE, PlacedFrame, Placer
from grae3dmot.formats.ros.objects import SAME_TIME_NS, Objects
from grae3dmot.formats.ros.senders import Senders
from grae3dmot.formats.ros.transforms import SECOND, NoTransform, seconds

_MOST_LATE_NS, _MOST_LATE_IN_A_ROW = SECOND, 10  # more, and the clock was set back
NEIGHBOURS = 2  # on each side of a message; they outvote one wrong stamp
_FAR_NS = 60 * SECOND  # no detector lags so far behind the recorder
_OFF_SCALE_SHARE = 0.2  # of the messages; logits or percentages show in nearly all of them
_EARLY_CHECK = 100  # messages, after which a topic that is plainly wrong is refused at once

# Why a whole message is left out.
UNREADABLE = "cannot be read, and are left out"
_UNSTAMPED = "have no stamp, and are left out"
_LATE = "came too late, and are left out"
_OUTLIER = "are stamped far from those around them, and are left out"
_UNPLACED = "have no transform, and are left out"


class Received(NamedTuple):
    """A message of boxes. They sort by their stamps."""

    stamp_ns: int
    topic: int  # its place among the topics of boxes
    number: int  # in its topic, from 1
    log_ns: int
    objects: Objects


class Notes:
    """What there is to say of a topic's messages, by kind, with the first message of each."""

    def __init__(self, topic: Topic) -> None:
        self.topic, self.received = topic, 0
        self.current = 0  # the number of the message that a note is about
        self.counts: Counter[str] = Counter()
        self.first: dict[str, str] = {}

    def add(self, what: str, detail: str) -> None:
        """Note something of the current message."""
        self.counts[what] += 1
        self.first.setdefault(what, f"message {self.current}: {detail}")

    def texts(self, fatal: Collection[str] = ()) -> Iterator[str]:
        """Yield a warning for each kind, or raise one that is `fatal`."""
        for what, count in self.counts.most_common():
            start = f"{self.topic.place}: {count} of {self.received} messages"
            first = f"The first is {self.first[what]}"
            if what in fatal:
                raise GraeError(f"{start} {what.partition(',')[0]}. {first}")
            yield f"{start} {what}. {first}"


class TopicReader:
    """Judges a topic's stamps as its messages arrive, and its frames as they are placed."""

    def __init__(self, notes: Notes, placer: Placer, check_units: bool) -> None:
        self.notes, self._placer, self._place = notes, placer, notes.topic.place
        self.senders = Senders(self._place)
        self.unjudged: deque[Received] = deque()  # their stamps wait for their neighbours
        self._judged: deque[Received] = deque(maxlen=NEIGHBOURS)
        self._newest = -(2**63)
        self._late_in_a_row = self._frame_count = self._box_count = 0
        self._unchecked: list[PlacedFrame] | None = [] if check_units else None

    def believed(self, left: int, released_ns: int) -> Iterator[Received]:
        """Yield or leave out all unjudged messages but the last `left`.

        `released_ns` is the stamp of the stream's last frame, which none may precede.
        """
        while len(self.unjudged) > left:
            one = self.unjudged.popleft()
            stamp, self.notes.current = one.stamp_ns, one.number
            if not stamp and one.number > 1:
                self.notes.add(_UNSTAMPED, "its header's stamp is zero")
            elif stamp < max(self._newest - _MOST_LATE_NS, released_ns + SAME_TIME_NS):
                self._note_late(one, released_ns)
            elif stamp > self._newest + _MOST_LATE_NS and self._is_outlier(one):
                self.notes.add(_OUTLIER, f"its stamp is {seconds(stamp)}")
            else:
                self._newest, self._late_in_a_row = max(self._newest, stamp), 0
                yield one
            self._judged.append(one)

    def frame(self, received: list[Received]) -> PlacedFrame | None:
        """Place the messages of one stamp as one frame, if any box has a transform."""
        messages: list[Objects] = []
        for objects in (one.objects for one in received):
            if not any(map(objects.repeats, messages)):
                messages.append(objects)
        number = self.notes.current = received[0].number
        try:
            frame = self._placer.frame(messages, f"{self._place}: message {number}")
        except NoTransform as error:
            self.notes.add(_UNPLACED, str(error))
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

    def finish(self) -> list[str]:
        """Return the topic's warnings, or refuse it if too little of it is left."""
        self._check_units()
        self._check_scores()
        fatal = {UNREADABLE, _UNSTAMPED, _LATE, _OUTLIER}
        if 2 * sum(self.notes.counts[what] for what in fatal) <= self.notes.received:
            fatal = set() if self._box_count else {UNREADABLE, _UNPLACED, BROKEN_BOX, OFF_SCALE}
        return list(self.notes.texts(fatal))

    def _note_late(self, one: Received, released_ns: int) -> None:
        cause = f"its stamp goes back from {seconds(self._newest)} to {seconds(one.stamp_ns)}"
        advice = "The clock was set back, as when a simulation restarts; cut the bag there"
        if one.stamp_ns >= self._newest + SAME_TIME_NS:
            cause = f"its stamp is {seconds(released_ns - one.stamp_ns)} behind another topic's"
            advice = "All topics need one clock"
        self._late_in_a_row += 1
        if self._late_in_a_row == _MOST_LATE_IN_A_ROW:
            raise GraeError(
                f"{self._place}: message {one.number}: {cause}, like those just before it. {advice}"
            )
        self.notes.add(_LATE, cause)

    def _is_outlier(self, one: Received) -> bool:
        """Whether its stamp is far from each neighbour's, by more than the recording paused."""
        goes_back = any(other.stamp_ns < one.stamp_ns - _MOST_LATE_NS for other in self.unjudged)
        steps = [
            (other.stamp_ns - one.stamp_ns, other.log_ns - one.log_ns)
            for other in (*self._judged, *self.unjudged)
        ]
        return len(steps) >= NEIGHBOURS and all(
            min(abs(stamped), abs(stamped - logged)) > (_MOST_LATE_NS if goes_back else _FAR_NS)
            for stamped, logged in steps
        )

    def _check_units(self) -> None:
        if self._unchecked:
            check_units(self._unchecked, self._placer, self._place)
        self._unchecked = None

    def _check_scores(self) -> None:
        """Refuse scores on another scale, since the boxes left out would be the surest ones."""
        if self.notes.counts[OFF_SCALE] > max(_OFF_SCALE_SHARE * self._frame_count, 1):
            raise GraeError(f"{self._place}: {self.notes.first[OFF_SCALE]}")
