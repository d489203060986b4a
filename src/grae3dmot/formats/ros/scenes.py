"""A whole bag as one scene, for all that needs more than a frame at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from grae3dmot.core.boxes import Boxes, number
from grae3dmot.core.names import plain_class
from grae3dmot.core.scene import Scene
from grae3dmot.formats import load_format
from grae3dmot.formats.ros.bag import BagMessage, open_bag
from grae3dmot.formats.ros.definitions import TRACKED_TYPE
from grae3dmot.formats.ros.discovery import discover
from grae3dmot.formats.ros.senders import sensor_name
from grae3dmot.formats.ros.stream import Stream
from grae3dmot.formats.source import Source
from grae3dmot.formats.table import scenes as table
from grae3dmot.formats.table.cells import Cells, Role
from grae3dmot.formats.table.conventions import Conventions
from grae3dmot.formats.table.reader import Table


def read_scenes(source: Source, labelled: bool) -> Iterator[Scene]:
    """Yield a bag's one scene, with boxes in its world frame."""
    if labelled or source.detections is None:  # either file may be a bag or a table
        yield from table.read_scenes(source, labelled)
    else:
        with open_bag(source.detections) as bag:
            # vision_msgs has one type for both, and a detector may fill its ids with anything.
            has_detections = any(topic.type in TRACKED_TYPE for topic in bag.topics)
        are_tracks = source.may_be_tracks and not has_detections
        yield _read(source.detections, source, "tracks" if are_tracks else "detections")


def as_table(path: Path, source: Source, role: Role) -> Table:
    """Read a bag for scoring. If the labels are a bag too, it is moved into their world frame."""
    if role != "labels" and source.labels is not None and load_format("ros").holds(source.labels):
        with open_bag(source.labels) as labels:
            _, world, _ = discover(labels, source.settings, "labels")
        source = replace(source, settings=source.settings.changed({"world_frame": world}))
    scene = _read(path, source, role)
    scene.class_names = list(map(plain_class, scene.class_names))
    cells, conventions = Cells(path, pa.table({}), None, {}, {}), Conventions({}, {}, False, False)
    return Table(cells, conventions, scene.class_names, scene.label_names, {scene.name: scene}, {})


def _read(path: Path, source: Source, role: Role) -> Scene:
    """The boxes are the scene's detections, whatever their role, as a `Table` has them."""
    with open_bag(path) as bag:
        stream = Stream(bag, source, role)
        logged, stamps = zip(
            *(item for item in stream if not isinstance(item, BagMessage)), strict=True
        )
    placer, frames = stream.placer, [frame for shared in stamps for frame in shared]
    indices = np.repeat(np.arange(len(stamps)), list(map(len, stamps)))  # of each frame's stamp
    names, counts = sorted(placer.class_names, key=plain_class), [len(f.boxes) for f in frames]
    boxes = Boxes.concatenate([frame.boxes for frame in frames])
    boxes.classes = np.array([names.index(n) for n in placer.class_names], np.int64)[boxes.classes]
    boxes.frames, boxes.sources = np.repeat(indices, counts), np.arange(len(boxes))
    times = np.array([shared[0].stamp_us for shared in stamps])
    scene = Scene("", f"ros/{frames[0].stamp_ns}", "", names, times, detections=boxes)
    if posed := [index for index, frame in enumerate(frames) if frame.ego is not None]:
        following = np.searchsorted(indices[posed[:-1]], np.arange(len(stamps)))
        scene.poses = np.array([frames[index].ego for index in posed])[following]
    scene.label_names = list(placer.id_numbers)
    scene.extras = {
        "stamps_ns": np.array([s[0].stamp_ns for s in stamps]),
        "log_ns": np.array(logged),
    }
    if any(frame.sensor for frame in frames):
        first = sensor_name(stream.topics[0].name)
        numbers, scene.sensor_names = number([frame.sensor or first for frame in frames])
        boxes.sensor_bits = np.repeat(1 << numbers, counts)
        scene.extras["sensor_frames"] = np.zeros(len(scene), np.int64)
        np.bitwise_or.at(scene.extras["sensor_frames"], indices, 1 << numbers)
    scene.meta = {
        "broken": sum(frame.broken for frame in frames),
        "bag": str(path),
        "topic": " ".join(topic.name for topic in stream.topics),
        "message_type": stream.topics[0].type,
        "world_frame": placer.world,
    }
    return scene
