"""A bag's topics of boxes as frames in the order of their stamps, with a few seconds in memory."""

import heapq
import logging
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace

from grae3dmot.core.errors import GraeError
from grae3dmot.formats.ros.bag import TF_STATIC, Bag, BagMessage, Topic
from grae3dmot.formats.ros.definitions import TRANSFORMS, BadMessage, decode
from grae3dmot.formats.ros.discovery import discover
from grae3dmot.formats.ros.frames import PlacedFrame, Placer
from grae3dmot.formats.ros.objects import SAME_TIME_NS, decode_objects
from grae3dmot.formats.ros.senders import sensor_name
from grae3dmot.formats.ros.topic_reader import NEIGHBOURS, UNREADABLE, Notes, Received, TopicReader
from grae3dmot.formats.ros.transforms import LONGEST_GAP_NS, Transforms
from grae3dmot.formats.source import Source

log = logging.getLogger(__name__)
Item = BagMessage | tuple[int, list[PlacedFrame]]


class Stream:
    """Iterating gives each stamp's log time in ns and its frames, one a sensor; and the transforms.

    Everything is held back for a while, since a transform may be recorded after the boxes that
    need it, and messages may overtake one another.
    """

    def __init__(self, bag: Bag, source: Source, role: str) -> None:
        self.topics, world, discovered = discover(bag, source.settings, role)
        transforms = Transforms(lambda what, detail: self._current.add(what, detail))
        transforms.preload(discovered)
        self.placer = Placer(source, world, transforms, role)
        self._bag, self._are_detections = bag, role == "detections"
        read = [*self.topics, *bag.transforms_for([topic.name for topic in self.topics])]
        self._notes = {topic: Notes(topic) for topic in read}
        self._current: Notes = self._notes[read[0]]  # of the message at hand
        self._readers = [
            TopicReader(self._notes[topic], self.placer, source.settings.check_units)
            for topic in self.topics
        ]
        self._waiting: list[Received] = []  # a heap
        self._released = -(2**63)

    def __len__(self) -> int:
        """At most, since some messages may be merged or left out."""
        return sum(topic.count for topic in self._notes)

    def __iter__(self) -> Iterator[Item]:
        held: deque[BagMessage | Received] = deque()
        for topic, message in self._bag.messages(list(self._notes)):
            notes = self._current = self._notes[topic]
            notes.current = notes.received = notes.received + 1
            try:
                held.append(self._receive(topic, message))
            except BadMessage as error:
                notes.add(UNREADABLE, str(error))
            while held and held[0].log_ns < message.log_ns - LONGEST_GAP_NS:
                yield from self._release(held.popleft())
        while held:
            yield from self._release(held.popleft())
        self._report()

    def _receive(self, topic: Topic, message: BagMessage) -> BagMessage | Received:
        coded, transforms = (message.data, topic.type, topic.definition), self.placer.transforms
        if topic.type == TRANSFORMS:
            transforms.add(decode(*coded), message.topic == TF_STATIC, message.log_ns)
            return message
        objects = decode_objects(*coded, transforms.tick(message.log_ns))
        index, number = self.topics.index(topic), self._current.received
        received = Received(objects.stamp_ns, index, number, message.log_ns, objects)
        self._readers[index].unjudged.append(received)
        self._queue(self._readers[index], NEIGHBOURS)
        return received

    def _queue(self, reader: TopicReader, left: int) -> None:
        for one in reader.believed(left, self._released):
            heapq.heappush(self._waiting, one)
            if self._are_detections:
                reader.senders.observe(one.objects)

    def _release(self, item: BagMessage | Received) -> Iterator[Item]:
        if isinstance(item, BagMessage):
            yield item
            return
        own = self._readers[item.topic]
        if own.unjudged and own.unjudged[0].number <= item.number:
            self._queue(own, 0)
        if not any(one is item for one in self._waiting):  # left out, or released with another
            return
        for other in (reader for reader in self._readers if reader is not own):
            if any(one.stamp_ns < item.stamp_ns + SAME_TIME_NS for one in other.unjudged):
                self._queue(other, 0)  # it is slow, or has gone silent
        while self._waiting and self._waiting[0].stamp_ns <= item.stamp_ns:
            self._released, by_topic = self._waiting[0].stamp_ns, defaultdict(list)
            while self._waiting and self._waiting[0].stamp_ns < self._released + SAME_TIME_NS:
                one = heapq.heappop(self._waiting)
                by_topic[one.topic].append(one)
            if frames := list(filter(None, map(self._frame, by_topic.values()))):
                yield item.log_ns, frames

    def _frame(self, received: list[Received]) -> PlacedFrame | None:
        """One topic's messages of the stamp that is being released."""
        reader, first = self._readers[received[0].topic], received[0].objects
        self._current = reader.notes
        if (frame := reader.frame(received)) is None:
            return None
        sender = reader.senders.sender_of(replace(first, stamp_ns=self._released)) or 0
        if sender or len(self.topics) > 1:
            frame.sensor = sensor_name(reader.notes.topic.name, sender)
        frame.stamp_ns = self._released
        return frame

    def _report(self) -> None:
        """Warn of each kind of note, or refuse a topic of which too little is left."""
        texts = [text for reader in self._readers for text in reader.finish()]
        for topic, notes in self._notes.items():
            if topic not in self.topics:
                texts += notes.texts()
            elif not notes.received:
                raise GraeError(f"{self._bag.path}: is damaged: no message of {topic.name} is left")
        if (lost := len(self) - sum(notes.received for notes in self._notes.values())) > 0:
            texts.append(f"{self._bag.path}: {lost} messages that its summary counts are missing")
        for text in texts:
            log.warning("%s", text)
