"""A bag's topics and messages, whatever its storage. Only the topics asked for are decoded."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rosbags.interfaces import Connection
from rosbags.rosbag2 import Reader
from rosbags.typesys.store import Typestore

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.outputs import head
from grae3dmot.formats.profiles import PROFILES
from grae3dmot.formats.ros.definitions import TRANSFORMS, types_for
from grae3dmot.formats.ros.objects import Objects, read_objects

TF, TF_STATIC = "/tf", "/tf_static"
_BROKEN = "is truncated, damaged or not a ROS 2 bag"
_REPAIR = ". If its recording was cut short, repair it with mcap recover or sqlite3's .recover"


class Record(NamedTuple):
    """A message as a bag holds it."""

    topic: str
    log_ns: int  # when it was recorded
    data: bytes


class Topic:
    def __init__(self, path: Path, connections: list[Connection]) -> None:
        first = connections[0]
        self.name, self.type, self.definition = first.topic, first.msgtype, first.msgdef
        self.connections, self.place = connections, f"{path}: {self.name}"
        self.namespace = self.name[: self.name.rfind("/") + 1]
        self.copied_name = "/" + self.name.removeprefix(self.namespace)  # players want plain /tf
        self.count = sum(connection.msgcount for connection in connections)

    @cached_property
    def _types(self) -> Typestore:
        return types_for(self.type, self.definition)

    def decode(self, record: Record) -> Any:
        with _naming(f"{self.place}: a message is not a valid {self.type} of Humble or later"):
            message = self._types.deserialize_cdr(record.data, self.type)
            return message if self.type == TRANSFORMS else read_objects(message)


class Bag:
    def __init__(self, path: Path, reader: Reader) -> None:
        self.path, self._reader = path, reader
        # By the files' own lists: rosbags skips a topic that metadata.yaml describes otherwise.
        files: list[Any] = getattr(reader.storage, "storages", [reader.storage])
        self.is_sqlite = any(file.path.suffix == ".db3" for file in files)
        found: dict[tuple[str, str], list[Connection]] = {}
        for connection in (c for file in files for c in file.connections if c.msgcount):
            found.setdefault((connection.topic, connection.msgtype), []).append(connection)
        self.topics = [Topic(path, connections) for _, connections in sorted(found.items())]

    def records(self, topics: list[Topic]) -> Iterator[tuple[Topic, Record]]:
        """In the order of recording."""
        connections = [connection for topic in topics for connection in topic.connections]
        by_name, left = {topic.name: topic for topic in topics}, sum(t.count for t in topics)
        with _naming(f"{self.path}: is damaged"):
            # Given no connections, rosbags reads them all.
            for connection, log_ns, data in self._reader.messages(connections) if topics else ():
                topic, left = by_name[connection.topic], left - 1
                yield topic, Record(topic.copied_name, log_ns, data)
        if left > 0:
            raise GraeError(f"{self.path}: is damaged: its index leads to {left} messages too few")

    def first_boxes(self, topic: Topic) -> Objects | None:
        return next(
            filter(len, (topic.decode(record) for _, record in self.records([topic]))), None
        )

    def transforms_for(self, name: str) -> list[Topic]:
        """The topics of transforms. Of several robots', those in the namespace of topic `name`."""
        topics = [
            t for t in self.topics if t.type == TRANSFORMS and t.copied_name in (TF, TF_STATIC)
        ]
        return [topic for topic in topics if name.startswith(topic.namespace)] or topics

    def choose(self, types: list[str], wanted: str | None, role: str) -> Topic:
        """The `wanted` topic, or else the only one that can hold detections, labels or tracks."""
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
            found = [t for t in found if (b := self.first_boxes(t)) and all(b.ids)] or found
        if len(found) > 1:
            raise GraeError(
                f"{self.path}: several topics may hold {role}; choose one with "
                f"{'--label-topic' if role == 'labels' else '--topic'}: "
                f"{listing((topic.name for topic in found), 20)}"
            )
        return found[0]


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    if not path.is_dir() and path.suffix not in PROFILES["ros"].suffixes:
        raise GraeError(
            f"{path}: a ROS 2 bag is a folder, or ends in .mcap or .db3; ROS 1 bags are not read"
        )
    if path.is_dir() and not (path / "metadata.yaml").exists():
        raise GraeError(
            f"{path}: has no metadata.yaml, as when a recording was cut short. "
            "Run ros2 bag reindex on it, or name one of its files"
        )
    for file in path.glob("*.db3") if path.is_dir() else [path] * (path.suffix == ".db3"):
        _check_database(file)
    with _naming(f"{path}: {_BROKEN}", _REPAIR):
        reader = Reader(path)
        reader.open()
    try:
        yield Bag(path, reader)
    finally:
        reader.close()


def check_sqlite_path(path: Path) -> None:
    """rosbags hands SQLite the path as a URI, in which these characters would name another file."""
    if found := re.match(r".*?([?#]|%[0-9A-Fa-f]{2})[^/]*", str(path)):
        raise GraeError(f"{found[0]}: an SQLite bag's path cannot hold '{found[1]}'; rename it")


def _check_database(file: Path) -> None:
    """SQLite would fill a cut page with zeros, and leave out what is still in the journal."""
    check_sqlite_path(file)
    page = int.from_bytes(head(file, 18)[16:]) or 1
    if file.stat().st_size % (2**16 if page == 1 else page):
        raise GraeError(f"{file}: {_BROKEN}{_REPAIR}")
    if (journal := Path(f"{file}-wal")).exists() and journal.stat().st_size:
        raise GraeError(
            f"{file}: is still being recorded or was cut short, since some of its messages are in "
            f"{journal.name}. End the recording, or run: sqlite3 {file} 'PRAGMA wal_checkpoint'"
        )


@contextmanager
def _naming(cause: str, advice: str = "") -> Iterator[None]:
    """Damage surfaces as the errors of rosbags, SQLite, struct or either decompressor."""
    try:
        yield
    except (PermissionError, MemoryError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split()).rstrip(".")[:200] or type(error).__name__
        raise GraeError(f"{cause} ({detail}){advice}") from None
