import sqlite3

import numpy as np
import pytest
from bags import (
    AUTOWARE,
    OLD_AUTOWARE,
    Node,
    at,
    autoware_object,
    boxes,
    detection,
    driving,
    messages,
    parked,
    raw_messages,
    scene_entries,
    tf,
    tf_static,
    write_bag,
)
from numpy.testing import assert_allclose
from rosbags.interfaces import QosDurability
from rosbags.rosbag2 import Reader
from support import REPOSITORY, CommandFailed

from grae3dmot import GraeError, Tracker
from grae3dmot.core.io.outputs import claim
from grae3dmot.formats import load_format
from grae3dmot.formats.ros.bag import open_bag
from grae3dmot.formats.ros.definitions import MARKERS, VISION, known_types
from grae3dmot.formats.ros.stream import Stream
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.jobs.track_files import track_stream

ros = load_format("ros")
table = load_format("table")
TIMES = np.arange(0.05, 2, 0.1)
DRIVE = [*driving(0, 2), *parked(TIMES), tf_static("base_link", "lidar")]


def tracker(model="default"):
    return Tracker(model, check_units=False, warm_up=False)


def stream(path, output, model="default"):
    claimed = claim(output, ros.output_kind(output), reads=[path])
    return track_stream(ros.streamer(output), Source(detections=path), tracker(model), claimed)


def rows_of(path):
    """Each track's id, x, y and score."""
    rows = []
    for message in messages(path):
        for item in getattr(message, "detections", ()):
            place = item.bbox.center.position
            rows.append((int(item.id), place.x, place.y, item.results[0].hypothesis.score))
        for item in getattr(message, "objects", ()):
            place = item.kinematics.pose_with_covariance.pose.position
            number = int.from_bytes(item.object_id.uuid[:4], "little")
            rows.append((number, place.x, place.y, item.existence_probability))
    return rows


def assert_same_as_table(path, folder, kind, frames=None):
    scene = next(table.read_scenes(Source(detections=path), False))
    if frames:
        scene.timestamps_us = scene.timestamps_us[:frames]
        scene.detections = scene.detections[scene.detections.frames < frames]
    if kind == VISION:  # it has no velocities
        scene.detections.velocities[:] = np.nan
    else:  # its scores have single precision
        scene.detections.scores[:] = scene.detections.scores.astype(np.float32)
    expected = tracker().track_scene(scene)
    tally = stream(
        write_bag(folder / "drive.mcap", scene_entries(scene, kind)), folder / "out.mcap"
    )
    rows = np.column_stack([expected.ids, expected.xy, expected.scores])
    assert_allclose(rows_of(folder / "out.mcap"), rows, rtol=0, atol=1e-4)
    assert (tally.rows, tally.tracks) == (len(expected), len(set(expected.ids)))
    assert (tally.frames, tally.detections) == (len(scene), len(scene.detections))


@pytest.mark.parametrize("kind", [VISION, AUTOWARE, OLD_AUTOWARE])
def test_the_same_ids_as_a_table(tmp_path, kind):
    assert_same_as_table(REPOSITORY / "examples/boxes.csv", tmp_path, kind)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("nuscenes/detections/centerpoint", VISION),
        ("velocity_crn/detections/crn", AUTOWARE),
        ("v2v4real/detections/ego_lidar", VISION),
    ],
)
def test_the_same_ids_as_a_real_table(real_data, tmp_path, name, kind):
    assert_same_as_table(real_data / "tables" / name / "val.csv", tmp_path, kind, 40)


def test_the_trackers_details_reach_the_messages(tmp_path):
    yaw, times = 2.0, np.arange(30) / 10
    places = [(8 * t * np.cos(yaw), 8 * t * np.sin(yaw), 0.8) for t in times]
    entries = [
        boxes(at(t), [autoware_object(place, yaw)], "map", AUTOWARE)
        for t, place in zip(times, places, strict=True)
    ]
    stream(write_bag(tmp_path / "drive.mcap", entries), tmp_path / "out.mcap")
    plain = tracker()
    for t, place in zip(times, places, strict=True):
        expected = plain.update([[*place, 4.5, 1.9, 1.6, yaw]], [0.9], ["car"], t)
    (item,) = messages(tmp_path / "out.mcap")[-1].objects
    pose, twist = item.kinematics.pose_with_covariance, item.kinematics.twist_with_covariance
    assert_allclose([twist.twist.linear.x, twist.twist.linear.y], [8, 0], atol=0.3)
    assert twist.twist.angular.z == pytest.approx(expected.yaw_rates[0], abs=1e-6)
    assert_allclose(pose.covariance.reshape(6, 6)[:2, :2], expected.covariances[0, :2, :2], 1e-4)


def test_the_output_can_be_played_and_drawn(tmp_path):
    entries = DRIVE + [boxes(at(t), []) for t in range(3, 9)]
    drive, out = write_bag(tmp_path / "drive.mcap", entries), tmp_path / "out.mcap"
    stream(drive, out)
    for topic in ("/tf", "/tf_static"):
        assert raw_messages(out, topic) == raw_messages(drive, topic)
    with Reader(out) as reader:
        (static,) = reader.topics["/tf_static"].connections
        assert static.ext.offered_qos_profiles[0].durability == QosDurability.TRANSIENT_LOCAL
    headers = [message.header for message in messages(out)]
    assert [h.stamp.sec * 10**9 + h.stamp.nanosec for h in headers[:20]] == list(map(at, TIMES))
    assert {header.frame_id for header in headers} == {"odom"}
    arrays = [array.markers for array in messages(out, "/grae/markers")]
    assert all(array[0].action == array[0].DELETEALL for array in arrays)
    _, box, name, line = arrays[19]
    assert (box.type, name.type, line.type) == (box.CUBE, box.TEXT_VIEW_FACING, box.LINE_LIST)
    assert (round(box.pose.position.x), box.scale.x, name.text) == (50, 4.5, f"car#{box.id}")
    assert len(arrays[-1]) == 1  # the track has ended


def test_a_long_first_step_is_a_pause(tmp_path):
    entries = [boxes(at(t), [detection((9, 0, 0))], "map") for t in (0, 60, 60.1, 60.2)]
    stream(write_bag(tmp_path / "drive.mcap", entries), tmp_path / "out.mcap", "kalman")
    assert [row[0] for row in rows_of(tmp_path / "out.mcap")][-2:] == [1, 1]


def test_frames_come_while_the_bag_is_being_read(tmp_path):
    path = write_bag(tmp_path / "drive.mcap", driving(0, 99, 1) + parked(range(20)) + parked([99]))
    with open_bag(path) as bag:
        frames, read, whole = Stream(bag, Source(), "detections"), [], bag.messages
        bag.messages = lambda topics: (read.append(item) or item for item in whole(topics))
        next(item for item in frames if len(item) == 2)
    assert read[-1][1].log_ns < at(12)


@pytest.mark.parametrize(
    ("source", "name", "files"),
    [
        ("drive.mcap", "out.mcap", None),
        ("drive.mcap", "out.db3", None),
        ("drive.mcap", "out", ["metadata.yaml", "tracks.mcap"]),
        ("drive.db3", "out", ["metadata.yaml", "tracks.db3"]),
    ],
)
def test_the_command_replaces_its_own_output(grae, tmp_path, source, name, files):
    drive, out = write_bag(tmp_path / source, DRIVE), tmp_path / name
    stream(drive, tmp_path / "streamed.mcap")
    grae("track", drive, "-o", out, "--model", "kalman")
    grae("track", drive, "-o", out)
    assert_allclose(rows_of(out), rows_of(tmp_path / "streamed.mcap"), atol=1e-6)
    assert raw_messages(out, "/tf") == raw_messages(drive, "/tf")
    assert files is None or sorted(file.name for file in out.glob("[!.]*")) == files


def test_a_scene_is_written_as_the_stream_is(tmp_path):
    drive = write_bag(tmp_path / "drive.mcap", DRIVE)
    stream(drive, tmp_path / "streamed.mcap")
    (scene,) = ros.read_scenes(Source(detections=drive), False)
    ros.write_tracks(tmp_path / "out.mcap", [(scene, tracker().track_scene(scene))], Provenance())
    assert_allclose(rows_of(tmp_path / "out.mcap"), rows_of(tmp_path / "streamed.mcap"), atol=1e-6)
    assert raw_messages(tmp_path / "out.mcap", "/tf") == raw_messages(drive, "/tf")


def test_a_bag_into_a_table(grae, tmp_path):
    grae("track", write_bag(tmp_path / "drive.mcap", DRIVE), "-o", tmp_path / "out.csv")
    (scene,) = table.read_scenes(Source(labels=tmp_path / "out.csv"), True)
    assert_allclose(scene.labels.xy, [[50, 3]] * len(scene), atol=1e-4)
    assert (tmp_path / "out.csv").read_text().splitlines()[-1].startswith(f"{at(TIMES[-1])},0,car")


@pytest.mark.parametrize("name", ["other.mcap", "other.db3", "other"])
def test_a_recording_is_never_replaced(grae, tmp_path, name):
    drive = write_bag(tmp_path / "drive.mcap", DRIVE)
    other = write_bag(tmp_path / name, parked([0], topic="/grae/tracks"))  # of the live node
    for output in (other, drive):
        with pytest.raises(CommandFailed, match="is not a bag of tracks that grae wrote"):
            grae("track", drive, "-o", output, "--force")
    assert len(messages(other)) == 1


@pytest.mark.parametrize("name", ["out.mcap", "out"])
def test_a_failure_leaves_nothing(tmp_path, name):
    again = parked(range(10), log_ns=at(21))
    drive = write_bag(tmp_path / "drive.mcap", driving(0, 20, 1) + parked(range(20)) + again)
    with pytest.raises(GraeError, match=r"message 30: .* The clock was set back"):
        stream(drive, tmp_path / name)
    assert list(tmp_path.iterdir()) == [drive]


@pytest.mark.parametrize("name", ["out.db3", "out"])
def test_a_full_disk_is_one_line_and_keeps_the_earlier_output(tmp_path, monkeypatch, name):
    drive, out = write_bag(tmp_path / "drive.db3", DRIVE), tmp_path / name
    stream(drive, out)
    before, connect = (rows_of(out), set(tmp_path.rglob("*"))), sqlite3.connect

    def small_database(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 9")
        return database

    monkeypatch.setattr(sqlite3, "connect", small_database)
    with pytest.raises(OSError, match=r"cannot be written: database or disk is full$"):
        stream(drive, out, "kalman")
    assert (rows_of(out), set(tmp_path.rglob("*"))) == before


@pytest.mark.parametrize("kind", [VISION, AUTOWARE])
def test_the_live_node_publishes_what_a_bag_gets(tmp_path, kind):
    scene = next(table.read_scenes(Source(detections=REPOSITORY / "examples/boxes.csv"), False))
    entries = scene_entries(scene, kind)
    stream(write_bag(tmp_path / "drive.mcap", entries), tmp_path / "out.mcap")
    node = Node(kind, "base_link" if scene.poses is None else "map")
    node.play(entries)
    for topic in ("/grae/tracks", "/grae/markers"):
        live = [data for name, data in node.published if name == topic]
        assert live == [data for _, data in raw_messages(tmp_path / "out.mcap", topic)]


def test_the_live_node_waits_for_a_transform_but_not_for_ever():
    node = Node()
    assert len(node.play(driving(0, 1) + parked([0.5, 1.05]))) == 1
    assert len(node.play(driving(1.1, 1.1))) == 2
    assert len(node.play(parked([1.2, 2]))) == 2
    node.now_ns += 10**9
    assert len(node.play([tf(at(0), "base_link", "wheel")])) == 3  # 1.2 s is within reach
    assert len(node.warnings) == 1
    assert "it ends at 1700000001.223 s" in node.warnings[0]


def test_the_live_node_outlasts_bad_messages_and_a_looping_bag():
    node = Node()
    node.play(DRIVE)
    cut = [(*entry[:3], entry[3][:40]) for entry in (*parked([2]), *driving(2, 2))]
    node.play([*parked([1.5]), *cut])
    node.play(DRIVE)
    node.now_ns += 10**9
    assert len(node.play(driving(2.1, 2.1))) == 40
    assert [len(node.warnings), "clock was set back" in node.warnings[-1]] == [4, True]
    arrays = [known_types(MARKERS).deserialize_cdr(node.published[k][1], MARKERS) for k in (39, 79)]
    assert [array.markers[1].id for array in arrays] == [0, 1]
