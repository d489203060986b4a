"""A bag's topics and messages, whatever its storage. Only the topics asked for are decoded."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.formats.ros import BagFormat
from grae3dmot.formats.ros.definitions import TRANSFORMS, BadMessage
from grae3dmot.formats.ros.objects import Objects, decode_objects
from grae3dmot.formats.ros.storage import Storage, TopicInfo

TF, TF_STATIC = "/tf", "/tf_static"


class BagMessage(NamedTuple):
    """A serialised message with the time of its recording, in ns."""

    topic: str
    log_ns: int
    data: bytes


class Topic:
    """The messages of one name and type, in all files of a bag."""

    def __init__(self, path: Path, info: TopicInfo) -> None:
        self.name, self.type, self.definition = info
        self.place, self.count = f"{path}: {self.name}", 0
        self.namespace = self.name[: self.name.rfind("/") + 1]
        self.copied_name = "/" + self.name.removeprefix(self.namespace)  # players want plain /tf


class Bag:
    """An open bag, whose `topics` are those with at least one message."""

    def __init__(self, path: Path, storage: Storage) -> None:
        self.path, self.is_sqlite, self._storage = path, storage.is_sqlite, storage
        found: dict[tuple[str, str], Topic] = {}
        for info, count in storage.counts.items():
            found.setdefault((info.name, info.type), Topic(path, info)).count += count
        self.topics = [topic for _, topic in sorted(found.items())]

    def messages(self, topics: list[Topic]) -> Iterator[tuple[Topic, BagMessage]]:
        """Yield these topics' messages in the order of recording."""
        wanted = {(topic.name, topic.type): topic for topic in topics}
        if wanted:
            for info, log_ns, data in self._storage.messages({topic.name for topic in topics}):
                if topic := wanted.get((info.name, info.type)):
                    yield topic, BagMessage(topic.copied_name, log_ns, data)

    def boxes(self, topic: Topic) -> Iterator[Objects]:
        """Yield those of a topic's messages that can be read and hold a box."""
        for _, message in self.messages([topic]):
            with suppress(BadMessage):
                if objects := decode_objects(message.data, topic.type, topic.definition):
                    yield objects

    def transforms_for(self, names: list[str]) -> list[Topic]:
        """Return the topics of transforms; of several robots, those in these topics' namespaces."""
        topics = [
            t for t in self.topics if t.type == TRANSFORMS and t.copied_name in (TF, TF_STATIC)
        ]
        return [t for t in topics if any(name.startswith(t.namespace) for name in names)] or topics

    def choose(self, types: list[str], wanted: str | None, role: str) -> Topic:
        """Return the `wanted` topic, or else the only one of these types that can fill `role`."""
        found = [topic for topic in self.topics if topic.type in types]
        if not found:
            kinds = " or ".join(dict.fromkeys(name.split("/")[-1] for name in types))
            have = listing((f"{t.name} ({t.type.split('/')[-1]})" for t in self.topics), 8)
            raise GraeError(
                f"{self.path}: has no {kinds} messages to read {role} from; it has {have or 'none'}"
            )
        if wanted is not None:
            if named := [topic for topic in found if topic.name.strip("/") == wanted.strip("/")]:
                return named[0]
            raise GraeError(
                f"{self.path}: has no {role} on the topic {wanted}; "
                f"choose from {listing((topic.name for topic in found), 20)}"
            )
        if len(found) > 1 and role != "detections":
            found = [t for t in found if (b := next(self.boxes(t), None)) and all(b.ids)] or found
        if len(found) > 1:
            raise GraeError(
                f"{self.path}: several topics may hold {role}; choose one with "
                f"{'--label-topic' if role == 'labels' else '--topic'}: "
                f"{listing((topic.name for topic in found), 20)}"
                + (role == "detections")
                * ". Repeat --topic to track several sensors together"
            )
        return found[0]


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a rosbag2 folder, or a single .mcap or .db3 file, for the length of the block."""
    if not path.is_dir() and path.suffix not in BagFormat.suffixes:
        raise GraeError(
            f"{path}: a ROS 2 bag is a folder, or ends in .mcap or .db3; ROS 1 bags are not read"
        )
    with ExitStack() as stack:
        yield Bag(path, Storage(path, stack))
