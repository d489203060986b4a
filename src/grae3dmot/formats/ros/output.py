"""A bag of tracks, with markers and the transforms that draw them."""

import heapq
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from rosbags import interfaces
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import atomic
from grae3dmot.core.scene import Scene
from grae3dmot.formats.conversion import whole_ids
from grae3dmot.formats.interface import Adopter
from grae3dmot.formats.ros.bag import TF, TF_STATIC, BagMessage, open_bag
from grae3dmot.formats.ros.definitions import MARKERS, TRACKED_TYPE, TRANSFORMS, VISION, known_types
from grae3dmot.formats.ros.frames import PlacedFrame
from grae3dmot.formats.ros.messages import MARKERS_TOPIC, TRACKS_TOPIC, serialised
from grae3dmot.formats.ros.storage import check_sqlite_path
from grae3dmot.formats.ros.stream import Stream
from grae3dmot.formats.source import Provenance, Source

_Due = list[tuple[int, Boxes]]  # stamps with their tracks
_BATCH = 200  # messages; each stage is much faster while its code stays in the processor's cache
_MARK = "# Tracks that grae3dmot wrote.\n"  # in their definition, which every storage keeps
_LAST_STAMP_US = 2**31 * 10**6
_UNLIMITED = interfaces.QosTime(0, 0)
_LATCHED = interfaces.Qos(
    interfaces.QosHistory.KEEP_LAST,
    100,
    interfaces.QosReliability.RELIABLE,
    interfaces.QosDurability.TRANSIENT_LOCAL,
    _UNLIMITED,
    _UNLIMITED,
    interfaces.QosLiveliness.AUTOMATIC,
    _UNLIMITED,
    False,
)


def is_tracks(path: Path) -> bool:
    """Tell whether this bag holds tracks that grae wrote, and nothing else."""
    try:
        with open_bag(path) as bag:
            definitions = {topic.name: topic.definition for topic in bag.topics}
    except GraeError:
        return False
    ours = definitions.keys() <= {TRACKS_TOPIC, MARKERS_TOPIC, TF, TF_STATIC}
    return ours and definitions.get(TRACKS_TOPIC, "").startswith(_MARK)


def write_tracks(
    path: Path, results: Iterable[tuple[Scene, Boxes]], provenance: Provenance
) -> None:
    """Write the tracks of a bag's one scene as a bag."""
    ((scene, tracks),) = results
    _write_scene(path, scene, tracks)
    provenance.save_beside(path)


def adopter(source: Source) -> Adopter:
    """Ready one scene for a bag. One that no bag gave becomes vision_msgs in the frame `map`."""
    names = []

    def adopt(scene: Scene, boxes: Boxes) -> tuple[Scene, Boxes]:
        names.append(scene.name)
        if len(names) > 1:
            raise GraeError(f"a bag holds one sequence, and the input has {listing(names)} or more")
        if "bag" not in scene.meta:
            if ((scene.timestamps_us < 0) | (scene.timestamps_us >= _LAST_STAMP_US)).any():
                raise GraeError("a bag's stamps are from 0 to 2³¹ s; check --time-unit")
            stamps = scene.timestamps_us * 1000
            scene = replace(scene, extras={"stamps_ns": stamps, "log_ns": stamps})
            scene.meta = scene.meta | {"message_type": VISION, "world_frame": "map"}
        return scene, boxes.with_(ids=whole_ids(scene, boxes.ids, "a bag"))

    return adopt


def stream_tracks(
    source: Source,
    path: Path,
    update: Callable[[list[list[PlacedFrame]], list[str]], list[_Due]],
    progress: Callable[[Stream], Iterable[Any]],
) -> None:
    """Write a bag of the tracks that `update` gives.

    It takes some stamps' frames and the class names so far, and gives what is due after each of
    those stamps. At the end it gets no stamps, and gives the rest.
    """

    def messages(stream: Stream, message_type: str) -> Iterator[BagMessage]:
        names, world = stream.placer.class_names, stream.placer.world
        logged: dict[int, int] = {}  # tracks keep the log time of their stamp, however late

        def written(due: _Due) -> Iterator[BagMessage]:
            for stamp, tracks in due:
                log_ns = logged.pop(stamp)
                for topic, data in serialised(tracks, names, message_type, stamp, world):
                    yield BagMessage(topic, log_ns, data)

        items = iter(progress(stream))
        while batch := list(islice(items, _BATCH)):
            stamps = [item[1] for item in batch if not isinstance(item, BagMessage)]
            due = iter(update(stamps, names) if stamps else ())
            for item in batch:
                if isinstance(item, BagMessage):
                    yield item
                else:
                    logged[item[1][0].stamp_ns] = item[0]
                    yield from written(next(due))
        yield from written(*update([], names))

    assert source.detections is not None
    with open_bag(source.detections) as bag:
        stream = Stream(bag, source, "detections")
        message_type = TRACKED_TYPE[stream.topics[0].type]
        _write_bag(path, messages(stream, message_type), message_type, bag.is_sqlite)


def _write_scene(path: Path, scene: Scene, tracks: Boxes) -> None:
    meta = scene.meta
    message_type = TRACKED_TYPE.get(meta["message_type"], meta["message_type"])

    def frames() -> Iterator[BagMessage]:
        times = scene.extras["stamps_ns"].tolist(), scene.extras["log_ns"].tolist()
        for boxes, stamp, logged in zip(tracks.by_frame(len(scene)), *times, strict=True):
            messages = serialised(
                boxes, scene.class_names, message_type, stamp, meta["world_frame"]
            )
            yield from (BagMessage(topic, logged, data) for topic, data in messages)

    if "bag" not in meta:
        _write_bag(path, frames(), message_type, False)
        return
    with open_bag(Path(meta["bag"])) as bag:
        topics = bag.transforms_for(meta["topic"].split())
        transforms = (message for _, message in bag.messages(topics))
        messages = heapq.merge(transforms, frames(), key=lambda message: message.log_ns)
        _write_bag(path, messages, message_type, bag.is_sqlite)


def _write_bag(
    path: Path, messages: Iterable[BagMessage], message_type: str, is_sqlite: bool
) -> None:
    """Write one file atomically, or fill the empty folder `path` as SQLite or else MCAP."""
    try:
        if path.is_dir():
            with tempfile.TemporaryDirectory(dir=path) as scratch:
                _write(folder := Path(scratch, "tracks"), messages, message_type, is_sqlite)
                for file in folder.iterdir():
                    file.rename(path / file.name)
            return
        with atomic(path) as file:
            sqlite, folder = path.suffix.lower() == ".db3", file.parent / "bag" / path.stem
            _write(folder, messages, message_type, sqlite)
            (folder / f"{path.stem}.{'db3' if sqlite else 'mcap'}").rename(file)
    except sqlite3.OperationalError as error:  # as from any other writer on a full disk
        name = "the bag of tracks" if path.is_dir() else path.name  # its folder is scratch
        raise OSError(f"{name}: cannot be written: {error}") from None


def _write(folder: Path, messages: Iterable[BagMessage], message_type: str, sqlite: bool) -> None:
    # Version 9 spells its QoS in a way that Humble cannot read.
    storage = StoragePlugin.SQLITE3 if sqlite else StoragePlugin.MCAP
    writer = Writer(folder, version=8, storage_plugin=storage)
    if sqlite:
        check_sqlite_path(folder)
    else:
        writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
    types = {TRACKS_TOPIC: message_type, MARKERS_TOPIC: MARKERS}
    store, connections = known_types(message_type), {}
    with writer:
        for topic, log_ns, data in messages:
            if topic not in connections:
                kind = types.get(topic, TRANSFORMS)
                connections[topic] = writer.add_connection(
                    topic,
                    kind,
                    msgdef=_MARK * (topic == TRACKS_TOPIC) + store.generate_msgdef(kind, 2)[0],
                    rihs01=store.hash_rihs01(kind),
                    offered_qos_profiles=[_LATCHED] * (topic == TF_STATIC),
                )
            writer.write(connections[topic], log_ns, data)
