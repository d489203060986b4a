"""Honest bags of unusual make, and bags with one bad part, from a file and as a live stream."""

import subprocess
import sys

import numpy as np
import pytest
from bags import (
    CASES,
    Node,
    at,
    boxes,
    detection,
    driving,
    entries_of,
    header,
    parked,
    read_scene,
    tf,
    tf_static,
    write_bag,
)
from mcap.writer import IndexType, Writer
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from grae3dmot import GraeError
from grae3dmot.formats.ros.definitions import TRANSFORMS, decode
from grae3dmot.formats.ros.objects import read_objects

TIMES = np.arange(20) / 10
CAR = [(30, 4)]
# Each bag's frames, the places of its parked cars, and its one warning.
RIGHT = {
    "sim_paused_40s": (160, CAR, ""),
    "recorder_paused_40s": (160, CAR, ""),
    "fastwrite": (40, CAR, ""),
    "no_message_index": (40, CAR, ""),
    "blank_profile": (40, CAR, ""),
    "json_side_topic": (40, CAR, ""),
    "foxy_definitions": (40, CAR, ""),
    "noetic_definitions": (40, CAR, ""),
    "static_replaced": (150, CAR, ""),
    "reparented": (60, CAR, ""),
    "own_headers": (30, [(30, 4), (-20, -4)], ""),
    "denormalised": (40, CAR, "quaternion of length 0.2"),
    "tf_gap_8s": (36, [(50, 3)], "79 of 115 messages have no transform"),
    "one_empty_box": (40, CAR, "box 2: length, width and height"),
    "huge_cluster": (40, CAR, "box 2: the box is over 1000 m"),
    "first_wrong_frame": (39, CAR, "no transform connects 'camera'"),
    "one_future_stamp": (39, CAR, "far from those around"),
}


def live(entries, world="odom"):
    """The published messages of tracks, and the warnings."""
    node = Node(next(kind for _, kind, _, _ in entries if kind != TRANSFORMS), world)
    sent = node.play(entries, in_real_time=True)
    return [read_objects(decode(data, node.tracker.tracked_type)) for data in sent], node.warnings


def assert_cars(scene, frames, places):
    assert len(scene) == frames
    assert_allclose(scene.detections.xy, places * frames, atol=1e-6)


def assert_tracks(messages, frames, places):
    found = [sorted(one.poses[:, :2, 3].tolist()) for one in messages]
    assert_allclose(found, [sorted(places)] * frames, atol=1e-3)


@pytest.mark.parametrize("name", RIGHT)
def test_a_bag_gives_its_parked_cars(caplog, name):
    frames, places, warning = RIGHT[name]
    assert_cars(read_scene(CASES / f"{name}.mcap"), frames, places)
    assert [warning in text for text in caplog.messages] == [True] * bool(warning)


# A live node gets no definitions, and meets a hole as the end of the transforms.
@pytest.mark.parametrize("name", [n for n in RIGHT if "definitions" not in n and n != "tf_gap_8s"])
def test_a_live_stream_gives_its_parked_cars(name):
    frames, places, warning = RIGHT[name]
    messages, warnings = live(entries_of(name), "map" if name == "huge_cluster" else "odom")
    assert_tracks(messages, frames, places)
    ids = {identity for one in messages for identity in one.ids}
    assert len(ids) == len(places) + (name == "recorder_paused_40s")
    assert [warning in text for text in warnings] == [True] * bool(warning)


def test_a_live_stream_is_not_placed_across_a_hole():
    messages, warnings = live(entries_of("tf_gap_8s"))
    assert_tracks(messages, 36 + 2, [(50, 3)])  # the motion is carried on for 0.2 s
    assert len(warnings) == 79 - 2


@pytest.mark.parametrize(("name", "kind"), [("foxy", "car"), ("noetic", "0")])
def test_older_definitions_keep_class_and_score(name, kind):
    scene = read_scene(CASES / f"{name}_definitions.mcap")
    assert (scene.class_names, set(scene.detections.scores)) == ([kind], {0.9})


def test_a_jump_of_the_map_is_named(caplog):
    read_scene(CASES / "map_jump.mcap")
    for (text,) in (caplog.messages, live(entries_of("map_jump"), "map")[1]):
        assert "'base_link' jumps by 3.0 m in 'map' at 1700000003.000 s" in text


def test_pixels_are_not_taken_for_metres():
    with pytest.raises(GraeError, match=r"30 of 30 messages .* rectangle of pixels"):
        read_scene(CASES / "oak_pixels.mcap")
    messages, warnings = live(entries_of("oak_pixels"))
    assert (messages, "rectangle of pixels" in warnings[0]) == ([], True)


@pytest.mark.parametrize(
    "options",
    [
        {"use_chunking": False},
        {"use_statistics": False},
        {"index_types": IndexType.NONE},
        {"repeat_channels": False, "repeat_schemas": False},
    ],
)
def test_any_layout_of_mcap_even_a_topic_at_a_time(tmp_path, options):
    with (tmp_path / "drive.mcap").open("wb") as file:
        writer = Writer(file, **options)
        writer.start()
        for entries in (parked(range(30)), driving(0, 30, 1)):
            topic, kind, _, _ = entries[0]
            channel = writer.register_channel(topic, "cdr", writer.register_schema(kind, "", b""))
            for _, _, log_ns, data in entries:
                writer.add_message(channel, log_ns, data, log_ns)
        writer.finish()
    assert_cars(read_scene(tmp_path / "drive.mcap"), 30, [(50, 3)])


def in_odom(stamp_s, log_s, *others):
    return boxes(at(stamp_s), [detection((50, 3, 0.8)), *others], "odom", log_ns=at(log_s))


@pytest.mark.parametrize("index", [0, 1, 10, 18, 19])
@pytest.mark.parametrize("error_s", [-1e6, 1e3])
def test_one_wrong_stamp_costs_one_message(tmp_path, index, error_s):
    entries = [in_odom(t + error_s * (k == index), t) for k, t in enumerate(TIMES)]
    good = [at(t) for t in np.delete(TIMES, index)]
    stream = read_scene(write_bag(tmp_path / "drive.mcap", entries))
    assert (stream.timestamps_us * 1000 - 211).tolist() == good  # rounded to microseconds
    messages = live(entries)[0][index == 0 :]  # nothing tells that the very first is wrong
    assert [one.stamp_ns for one in messages] == good
    assert len({identity for one in messages for identity in one.ids}) == 1


@pytest.mark.parametrize(
    ("bad", "frames", "warning"),
    [
        ((*parked([1.05])[0][:3], parked([1.05])[0][3][:90]), 20, "cut short"),
        ((*driving(1, 1)[0][:3], b"\0\1\0\0\7"), 20, "cut short"),
        (tf(at(1.01), "base_link", "base_link"), 20, "does not name two frames"),
        (tf(at(1e4), "odom", "base_link", log_ns=at(1)), 20, ""),
        (in_odom(1.05, 1.1, *[detection((9, 0, 0))] * 10_000), 20, "the limit is 10000"),
        (in_odom(1.05, 1.1, detection((9, 0, 0), results=[("car", 7)])), 21, "score is outside"),
        (in_odom(1.05, 1.1, detection((9, 0, 0), results=[("car", np.nan)])), 21, "NaN"),
    ],
)
def test_one_bad_part_costs_nothing_else(tmp_path, caplog, bad, frames, warning):
    entries = [*driving(0, 2), *parked(TIMES), bad]
    assert_cars(read_scene(write_bag(tmp_path / "drive.mcap", entries)), frames, [(50, 3)])
    messages, warnings = live(entries)
    assert_tracks(messages, frames, [(50, 3)])
    for texts in (caplog.messages, warnings):
        assert [warning in text for text in texts] == [True] * bool(warning)


def test_each_box_is_placed_by_its_own_header_or_left_out(tmp_path, caplog):
    items = [detection((50, 3, 0.8)), detection((45, 3, 0.8)), detection((9, 0, 0))]
    for item, t, frame in zip(items, (0, 0.5, 0), ("base_link", "base_link", "x"), strict=True):
        item.header = header(at(t), frame)
    entries = [*driving(0, 1), boxes(0, items, "", log_ns=at(1))]
    assert_cars(read_scene(write_bag(tmp_path / "drive.mcap", entries)), 1, [(50, 3)] * 2)
    assert "hold a box without a transform" in caplog.text


@pytest.mark.parametrize(
    ("transforms", "frames"),
    [(driving(0, 5, 1), 6), (driving(0, 5, 1) + driving(30, 39, 1), 16), (driving(0, 40, 4), 40)],
)
def test_only_frames_without_a_transform_are_left_out(tmp_path, transforms, frames):
    path = write_bag(tmp_path / "drive.mcap", transforms + parked(range(40)))
    assert_cars(read_scene(path), frames, [(50, 3)])


def test_a_link_that_stood_still_has_no_hole(tmp_path):
    entries = [tf(at(t), "odom", "base_link", (t / 100, 0, 0)) for t in (0, 0.1, 0.2, 8)]
    path = write_bag(tmp_path / "drive.mcap", [*entries, boxes(at(4), [detection((9, 0, 0))])])
    assert_cars(read_scene(path), 1, [(9.04, 0)])


def test_a_static_transform_replaces_a_moving_one_and_its_parent(tmp_path):
    entries = [
        *driving(0, 1),
        *parked([0.5]),
        tf_static("odom", "dock", (20, 0, 0)),
        tf_static("dock", "base_link", log_ns=at(1.5)),
        *parked([2]),
    ]
    assert_cars(read_scene(write_bag(tmp_path / "drive.mcap", entries)), 2, [(50, 3)])


def test_pitch_and_roll_are_not_dropped_unsaid(tmp_path, caplog):
    leaning = detection((9, 0, 0), Rotation.from_euler("y", 20, degrees=True))
    entries = [in_odom(t, t, leaning) for t in TIMES]
    read_scene(write_bag(tmp_path / "drive.mcap", entries))
    for (text,) in (caplog.messages, live(entries)[1]):
        assert "pitch and roll are dropped" in text
        assert "leans by 20°" in text


def test_the_package_imports_without_the_ros_extra():
    code = (
        "import sys; sys.modules['rosbags'] = None; import grae3dmot\n"
        "assert not {'numba', 'mcap'} & set(sys.modules)\n"
        "from grae3dmot import *\n"
        "try: from grae3dmot import RosTracker\n"
        "except GraeError as error: print(error)"
    )
    assert 'pip install ".[ros]"' in subprocess.check_output(
        [sys.executable, "-c", code], text=True
    )
