"""ROS 2 bags for the tests, written as a detector and a localiser would publish them."""

from pathlib import Path
from types import SimpleNamespace as Msg
from unittest.mock import patch

import numpy as np
from mcap.reader import make_reader
from rosbags.rosbag2 import CompressionFormat, Reader, StoragePlugin, Writer
from scipy.spatial.transform import Rotation

from grae3dmot import RosTracker, Tracker
from grae3dmot.core.spatial.geometry import to_ego
from grae3dmot.formats import load_format
from grae3dmot.formats.ros.definitions import LABELS, TRANSFORMS, VISION, known_types
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Source

ros = load_format("ros")
AUTOWARE = "autoware_perception_msgs/msg/DetectedObjects"
OLD_AUTOWARE = "autoware_auto_perception_msgs/msg/DetectedObjects"
CASES = Path(__file__).parent / "formats/ros/cases"
START_NS = 1_700_000_000_123_456_789
CAR_SIZE = (4.5, 1.9, 1.6)


def at(seconds):
    return START_NS + round(seconds * 1e9)


def header(stamp_ns, frame):
    return Msg(stamp=Msg(sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9), frame_id=frame)


def vector(values):
    return Msg(**dict(zip("xyzw", map(float, values), strict=False)))


def quaternion(turn):
    """From a yaw, a `Rotation`, or None for one that was left empty."""
    if isinstance(turn, Rotation):
        return vector(turn.as_quat())
    return vector((0,) * 4 if turn is None else (0, 0, np.sin(turn / 2), np.cos(turn / 2)))


def pose(place=(0, 0, 0), turn=0.0):
    return Msg(position=vector(place), orientation=quaternion(turn))


def detection(place, turn=0.0, size=CAR_SIZE, results=(("car", 0.9),), id="", own_pose=None):
    own = Msg(pose=own_pose or pose(), covariance=np.zeros(36))
    results = [Msg(hypothesis=Msg(class_id=c, score=s), pose=own) for c, s in results]
    box = Msg(center=pose(place, turn), size=vector(size))
    return Msg(header=header(0, ""), results=results, bbox=box, id=id)


def autoware_object(
    place, turn=0.0, size=CAR_SIZE, labels=((1, 1.0),), exists=0.9, twist=None, shape=0, outline=()
):
    linear = vector(twist or (0, 0, 0))
    kinematics = Msg(
        pose_with_covariance=Msg(pose=pose(place, turn), covariance=np.zeros(36)),
        twist_with_covariance=Msg(
            twist=Msg(linear=linear, angular=vector((0, 0, 0))), covariance=np.zeros(36)
        ),
        has_twist=twist is not None,
        has_position_covariance=False,
        has_twist_covariance=False,
        orientation_availability=0,
    )
    footprint = Msg(points=[vector((*corner, 0)) for corner in outline])
    return Msg(
        existence_probability=exists,
        classification=[Msg(label=label, probability=share) for label, share in labels],
        kinematics=kinematics,
        shape=Msg(type=shape, footprint=footprint, dimensions=vector(size)),
    )


def entry(topic, kind, log_ns, message):
    return topic, kind, log_ns, bytes(known_types(kind).serialize_cdr(message, kind))


def boxes(stamp_ns, items, frame="base_link", kind=VISION, topic="/detections", log_ns=None):
    message = Msg(header=header(stamp_ns, frame), detections=items, objects=items)
    return entry(topic, kind, stamp_ns + 50_000_000 if log_ns is None else log_ns, message)


def tf(stamp_ns, parent, child, place=(0, 0, 0), turn=0.0, topic="/tf", log_ns=None):
    transform = Msg(translation=vector(place), rotation=quaternion(turn))
    item = Msg(header=header(stamp_ns, parent), child_frame_id=child, transform=transform)
    return entry(topic, TRANSFORMS, stamp_ns if log_ns is None else log_ns, Msg(transforms=[item]))


def tf_static(parent, child, place=(0, 0, 0), turn=0.0, log_ns=START_NS):
    return tf(0, parent, child, place, turn, "/tf_static", log_ns)


def driving(start_s, end_s, step_s=0.1, parent="odom", **more):
    """The transforms of a vehicle that goes along x at 10 m/s."""
    times = np.arange(start_s, end_s + step_s / 2, step_s)
    return [tf(at(t), parent, "base_link", (10 * t, 0, 0), **more) for t in times]


def parked(times, **more):
    """A car at (50, 3) in the world, as that vehicle sees it."""
    return [boxes(at(t), [detection((50 - 10 * t, 3, 0.8))], **more) for t in times]


def scene_entries(scene, kind=VISION, labels=False, topic="/detections"):
    """A scene as a vehicle records it: in base_link, or without poses in a frame that is alone."""
    rows = scene.labels if labels else scene.detections
    entries, stamps = [], (scene.timestamps_us * 1000).tolist()
    if scene.poses is not None:
        rows = to_ego(rows, scene.poses)
        for stamp, ego in zip(stamps, scene.poses, strict=True):
            entries.append(
                tf(stamp, "map", "base_link", ego[:3, 3], Rotation.from_matrix(ego[:3, :3]))
            )
    for stamp, frame in zip(stamps, rows.by_frame(len(scene)), strict=True):
        items = []
        for box, index, score, (vx, vy), identity in zip(
            frame.geometry, frame.classes, frame.scores, frame.velocities, frame.ids, strict=True
        ):
            name, (cos, sin) = scene.class_names[index], (np.cos(box[6]), np.sin(box[6]))
            shape = box[:3], box[6], box[3:6]
            if kind == VISION:
                items.append(detection(*shape, [(name, score)], str(identity) if labels else ""))
            else:
                twist = None if np.isnan(vx) else (cos * vx + sin * vy, cos * vy - sin * vx, 0)
                items.append(autoware_object(*shape, [(LABELS.index(name), 1)], score, twist))
        entries.append(boxes(stamp, items, kind=kind, topic=topic))
    return entries


def write_bag(path, entries, sqlite=False, compression=None, definitions=None):
    """A bare file if `path` has an ending, and else a folder."""
    folder, sqlite = path.with_suffix(".parts" * bool(path.suffix)), sqlite or path.suffix == ".db3"
    storage = StoragePlugin.SQLITE3 if sqlite else StoragePlugin.MCAP
    writer, connections = Writer(folder, version=8, storage_plugin=storage), {}
    if compression:
        writer.set_compression(compression, CompressionFormat.ZSTD)
    with writer:
        for topic, kind, log_ns, data in sorted(entries, key=lambda entry: entry[2]):
            if topic not in connections:
                text = (definitions or {}).get(kind)
                text = known_types(kind).generate_msgdef(kind, 2)[0] if text is None else text
                connections[topic] = writer.add_connection(topic, kind, msgdef=text, rihs01="-")
            writer.write(connections[topic], log_ns, data)
    if path.suffix:
        next(folder.glob(f"*{path.suffix}")).rename(path)
        (folder / "metadata.yaml").unlink()
        folder.rmdir()
    return path


def entries_of(name):
    with (CASES / f"{name}.mcap").open("rb") as file:
        return [
            (channel.topic, schema.name, message.log_time, message.data)
            for schema, channel, message in make_reader(file).iter_messages()
            if channel.message_encoding == "cdr"
        ]


def read_scene(path, **settings):
    (scene,) = ros.read_scenes(Source(detections=path, settings=ReadSettings(**settings)), False)
    return scene


def raw_messages(path, topic):
    with Reader(path) as reader:
        return [(c.msgtype, bytes(data)) for c, _, data in reader.messages() if c.topic == topic]


def messages(path, topic="/grae/tracks"):
    return [
        known_types(kind).deserialize_cdr(data, kind) for kind, data in raw_messages(path, topic)
    ]


class Node:
    """A live `RosTracker` that is fed entries, on a clock that the test sets."""

    def __init__(self, kind=VISION, world="odom", tracker=None, by_topic=False):
        self.by_topic = by_topic
        self.published, self.warnings, self.now_ns = [], [], 0
        self.tracker = RosTracker(
            tracker or Tracker(check_units=False, warm_up=False),
            kind,
            world,
            lambda *sent: self.published.append(sent),
            warn=self.warnings.append,
        )

    def play(self, entries, in_real_time=False):
        """Return all messages of tracks so far."""
        with patch("time.monotonic_ns", lambda: self.now_ns):
            for topic, kind, log_ns, data in sorted(entries, key=lambda entry: entry[2]):
                self.now_ns = log_ns if in_real_time else self.now_ns
                if kind == TRANSFORMS:
                    self.tracker.on_transforms(data, topic == "/tf_static")
                elif self.by_topic:
                    self.tracker.on_detections(data, sensor=topic, message_type=kind)
                else:
                    self.tracker.on_detections(data)
        return [data for topic, data in self.published if topic == "/grae/tracks"]
