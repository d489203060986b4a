"""The files of a bag, MCAP or SQLite: which topics each has, and their serialised messages."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import zstandard
from mcap.reader import NonSeekingReader, SeekingReader
from mcap.records import Channel, Schema
from rosbags.interfaces import MessageDefinitionFormat
from rosbags.rosbag2 import Reader

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import read_yaml
from grae3dmot.core.io.outputs import head

_BROKEN = "is truncated, damaged or not a ROS 2 bag"
_REPAIR = ". If its recording was cut short, repair it with mcap recover or sqlite3's .recover"
_SLIGHT_DISORDER_NS = 10**9  # a recorder's threads swap log times by milliseconds


class TopicInfo(NamedTuple):
    """What a file says of a topic. The `definition` is the text of its .msg files, or blank."""

    name: str
    type: str
    definition: str


class McapFile:
    """An MCAP file, with or without chunks and indexes. `counts` has each topic's messages."""

    def __init__(self, path: Path) -> None:
        self.path, self._needs_sorting = path, False
        self.counts: Counter[TopicInfo] = Counter()
        with path.open("rb") as file:
            summary = SeekingReader(file).get_summary()
            counts = summary and summary.statistics and summary.statistics.channel_message_counts
            self._is_indexed = False
            if (
                summary
                and counts
                and summary.chunk_indexes
                and summary.channels
                and summary.schemas
            ):
                self._is_indexed = True
                for key, channel in summary.channels.items():
                    info = _topic_info(summary.schemas.get(channel.schema_id), channel)
                    self.counts[info] += counts.get(key, 0)
                return
        # Without an index, sorting holds all of a topic in memory, so it is done only if need be.
        newest = 0
        for info, log_ns, _ in self.messages(None):
            self.counts[info] += 1
            newest = max(newest, log_ns)
            self._needs_sorting |= log_ns < newest - _SLIGHT_DISORDER_NS

    def messages(self, names: set[str] | None) -> Iterator[tuple[TopicInfo, int, bytes]]:
        """Yield the topic, log time in ns and bytes of each message of these topics, or of all."""
        infos: dict[int, TopicInfo] = {}
        with self.path.open("rb") as file:
            reader = (SeekingReader if self._is_indexed else NonSeekingReader)(file, True)
            for schema, channel, message in reader.iter_messages(
                names, log_time_order=self._is_indexed or self._needs_sorting
            ):
                if channel.id not in infos:
                    infos[channel.id] = _topic_info(schema, channel)
                yield infos[channel.id], message.log_time, message.data


def _topic_info(schema: Schema | None, channel: Channel) -> TopicInfo:
    kind = schema.name if schema else "no type"
    if channel.message_encoding != "cdr":
        kind += f" in {channel.message_encoding}"
    text = schema.data if schema and schema.encoding == "ros2msg" else b""
    return TopicInfo(channel.topic, kind, text.decode(errors="replace"))


class SqliteFile:
    """A .db3 file, which stays open as long as `stack` does. `counts` has each topic's messages."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path, self._reader = path, Reader(path)
        self._reader.open()
        stack.enter_context(closing(self._reader))
        self._infos: dict[int, TopicInfo] = {}
        self.counts: Counter[TopicInfo] = Counter()
        for one in self._reader.connections:
            text = one.msgdef.data if one.msgdef.format == MessageDefinitionFormat.MSG else ""
            self._infos[one.id] = TopicInfo(one.topic, one.msgtype, text)
            self.counts[self._infos[one.id]] += one.msgcount

    def messages(self, names: set[str]) -> Iterator[tuple[TopicInfo, int, bytes]]:
        """Yield the topic, log time in ns and bytes of each message of these topics."""
        # Given no connections, rosbags reads them all.
        if connections := [one for one in self._reader.connections if one.topic in names]:
            for connection, log_ns, data in self._reader.messages(connections):
                yield self._infos[connection.id], log_ns, data


class Storage:
    """A bag's one file, or the files that its folder lists. They stay open as long as `stack`."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path = path
        paths, self._compression = _listed_files(path) if path.is_dir() else ([path], "")
        if self._compression == "file":
            scratch = Path(stack.enter_context(TemporaryDirectory()))
            paths = [_unpacked(file, scratch) for file in paths]
        self._files = [_open_file(file, stack) for file in paths]
        self.is_sqlite = any(isinstance(file, SqliteFile) for file in self._files)
        self.counts = sum((file.counts for file in self._files), Counter[TopicInfo]())

    def messages(self, names: set[str]) -> Iterator[tuple[TopicInfo, int, bytes]]:
        """Yield the topic, log time in ns and bytes of these topics' messages, as recorded."""
        with _naming(f"{self._path}: is damaged"):
            for file in self._files:
                for info, log_ns, data in file.messages(names):
                    if self._compression == "message":
                        data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
                    yield info, log_ns, data


def check_sqlite_path(path: Path) -> None:
    """Refuse characters that would name another file, since rosbags hands SQLite a URI."""
    if found := re.match(r".*?([?#]|%[0-9A-Fa-f]{2})[^/]*", str(path)):
        raise GraeError(f"{found[0]}: an SQLite bag's path cannot hold '{found[1]}'; rename it")


def _listed_files(folder: Path) -> tuple[list[Path], str]:
    """A folder's files, and whether they are compressed by "file" or by "message"."""
    advice = "Run ros2 bag reindex on it, or name one of its files"
    if not (folder / "metadata.yaml").exists():
        raise GraeError(
            f"{folder}: has no metadata.yaml, as when a recording was cut short. {advice}"
        )
    try:
        about = read_yaml(folder / "metadata.yaml")["rosbag2_bagfile_information"]
        paths = [folder / Path(name).name for name in about["relative_file_paths"]]
    except (KeyError, TypeError):
        raise GraeError(f"{folder}: its metadata.yaml does not list its files. {advice}") from None
    if missing := [path.name for path in paths if not path.exists()]:
        raise GraeError(f"{folder}: files are missing, the first is {missing[0]}. {advice}")
    return paths, str(about.get("compression_mode")).lower()


def _unpacked(file: Path, folder: Path) -> Path:
    with file.open("rb") as packed, (folder / file.stem).open("wb") as plain:
        try:
            zstandard.ZstdDecompressor().copy_stream(packed, plain)
        except zstandard.ZstdError as error:
            raise GraeError(f"{file}: cannot be unpacked ({error})") from None
    return folder / file.stem


def _open_file(file: Path, stack: ExitStack) -> McapFile | SqliteFile:
    if file.suffix == ".db3":
        _check_database(file)
    with _naming(f"{file}: {_BROKEN}", _REPAIR):
        return SqliteFile(file, stack) if file.suffix == ".db3" else McapFile(file)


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
    """Damage surfaces as the errors of mcap, rosbags, SQLite, struct or either decompressor."""
    try:
        yield
    except (PermissionError, FileNotFoundError, MemoryError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split()).rstrip(".")[:200] or type(error).__name__
        raise GraeError(f"{cause} ({detail}){advice}") from None
