"""Telling apart the sensors that publish on one topic, from their messages alone.

A topic is one sensor's until its messages show otherwise, in one of three ways:

- a stamp is repeated: with other objects, or again and again;
- the header's frame keeps changing;
- the messages take strict turns, each with the objects of the k-th before it and none between.
"""

import logging
from collections import deque

import numpy as np

from grae3dmot.formats.ros.objects import SAME_TIME_NS, Objects
from grae3dmot.formats.ros.transforms import SECOND

log = logging.getLogger(__name__)
_MOST_SENDERS = 8
_WINDOW = 32  # messages; a sensor that picks one of two objects by chance passes once in 2³²
_OFTEN = 8  # times in the window
_SAMPLE = 16  # the surest boxes of a message, which speak for it
_NOISE_M, _FASTEST_MPS = 3.0, 50.0  # by which an object may move between two messages
# What a message shows, beside how many messages ago its objects were last seen, from 1.
_NOTHING, _SAME_STAMP, _OTHER_FRAME = 0, -1, -2


class _Sender:
    def __init__(self, message: Objects) -> None:
        self.stamp_ns, self.seen = message.stamp_ns, message  # its last message with boxes


class Senders:
    """One topic's sensors. A bag `observe`s each message seconds before it asks who sent it."""

    def __init__(self, place: str) -> None:
        self._place = place
        self._recent: deque[Objects] = deque(maxlen=_MOST_SENDERS)
        self._signs: deque[int] = deque(maxlen=_WINDOW)
        self._share_stamps = self._differ_in_frame = False
        self._turns = 1
        self._senders: list[_Sender] = []

    def observe(self, message: Objects) -> None:
        """Weigh what a message shows, in the order of arrival."""
        if self._recent and message.repeats(self._recent[-1]):
            return
        signs = self._signs
        signs.append(sign := self._sign(message))
        self._recent.append(message)
        self._share_stamps |= signs.count(_SAME_STAMP) >= _OFTEN
        self._differ_in_frame |= signs.count(_OTHER_FRAME) >= _OFTEN and _SAME_STAMP not in signs
        if signs.count(sign) == _WINDOW:
            self._turns = max(self._turns, sign)

    def sender_of(self, message: Objects) -> int | None:
        """Number a message's sensor, from 0. Give None if it is no newer than that one's last."""
        senders = self._senders
        free = [one for one in senders if message.stamp_ns >= one.stamp_ns + SAME_TIME_NS]
        if self._differ_in_frame:
            free = [one for one in free if _may_share_frame(message, one.seen)]
        if not senders or (len(senders) < _MOST_SENDERS and self._is_new(message, free)):
            senders.append(_Sender(message))
            if len(senders) == 2:
                log.info("%s: several sensors publish here, and are told apart", self._place)
            return len(senders) - 1
        if not free:
            return None
        sender = free[0] if len(free) == 1 else _likeliest(message, free)
        sender.stamp_ns, sender.seen = message.stamp_ns, message if message else sender.seen
        return senders.index(sender)

    def set_back(self) -> None:
        """Take any stamp next, since the clock was set back."""
        for sender in self._senders:
            sender.stamp_ns = -SECOND

    def _sign(self, message: Objects) -> int:
        if not self._recent:
            return _NOTHING
        last = self._recent[-1]
        if abs(message.stamp_ns - last.stamp_ns) < SAME_TIME_NS:
            return _SAME_STAMP
        if not _may_share_frame(message, last):
            return _OTHER_FRAME
        # One reach for all of them, so that noise cannot favour an earlier message.
        reach_m = _reach_m(message.stamp_ns - last.stamp_ns)
        earlier = enumerate(reversed(self._recent), 1)
        return next((ago for ago, one in earlier if _distance_m(message, one) < reach_m), _NOTHING)

    def _is_new(self, message: Objects, free: list[_Sender]) -> bool:
        senders = self._senders
        if self._differ_in_frame and not any(_may_share_frame(message, s.seen) for s in senders):
            return True
        if free:
            return len(senders) < self._turns and _is_apart(message, senders)
        if any(abs(message.stamp_ns - one.stamp_ns) >= SAME_TIME_NS for one in senders):
            return False  # it is just late
        if any(message.repeats(one.seen) for one in senders):
            return False
        return self._share_stamps or _is_apart(message, senders)


def sensor_name(topic: str, sender: int = 0) -> str:
    """Name a topic's sensor: the first as the topic is named, and the next with #2."""
    return topic.removeprefix("/") + f"#{sender + 1}" * bool(sender)


def _likeliest(message: Objects, senders: list[_Sender]) -> _Sender:
    """Whose boxes were nearest; or else, of those that have not gone silent, whose turn it is."""

    def cost(sender: _Sender) -> tuple[float, bool, int]:
        is_silent = message.stamp_ns - sender.stamp_ns > SECOND
        distance = _distance_m(message, sender.seen)
        if message and not sender.seen:  # as near as can be without being the same objects
            distance = _reach_m(message.stamp_ns - sender.stamp_ns)
        return distance, is_silent, sender.stamp_ns

    return min(senders, key=cost)


def _is_apart(message: Objects, senders: list[_Sender]) -> bool:
    """Whether it has boxes, and they cannot be those that any of the senders saw last."""
    return bool(message) and all(
        _distance_m(message, one.seen) >= _reach_m(message.stamp_ns - one.stamp_ns)
        for one in senders
    )


def _distance_m(message: Objects, other: Objects) -> float:
    """The median from a box of one message to the nearest of the other; infinite if none is."""
    if not (message and other and _may_share_frame(message, other)):
        return np.inf
    places = message.poses[np.argsort(-message.scores)[:_SAMPLE], :3, 3]
    with np.errstate(all="ignore"):  # broken boxes are counted later
        offsets = places[:, None] - other.poses[:, :3, 3]
        nearest = np.fmin.reduce(np.einsum("ijk,ijk->ij", offsets, offsets), 1, initial=np.inf)
    return float(np.sort(nearest)[(len(nearest) - 1) // 2] ** 0.5)


def _reach_m(step_ns: int) -> float:
    return _NOISE_M + _FASTEST_MPS * abs(step_ns) / SECOND


def _may_share_frame(message: Objects, other: Objects) -> bool:
    """A frame that only the boxes name may change with them, so it tells nothing."""
    return message.frame_id == other.frame_id or not (message.has_frame and other.has_frame)
