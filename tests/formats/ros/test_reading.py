import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from bags import (
    AUTOWARE,
    CAR_SIZE,
    OLD_AUTOWARE,
    Msg,
    at,
    autoware_object,
    boxes,
    detection,
    driving,
    header,
    parked,
    pose,
    read_scene,
    tf,
    tf_static,
    write_bag,
)
from numpy.testing import assert_allclose
from rosbags.rosbag2 import CompressionMode
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from ruamel.yaml import YAML
from scipy.spatial.transform import Rotation, Slerp

from grae3dmot import GraeError
from grae3dmot.formats import format_of
from grae3dmot.formats.ros.definitions import VISION, known_types

TIMES = np.arange(0.05, 2, 0.1)
DRIVE = driving(0, 2) + parked(TIMES)
LOGITS = [
    boxes(at(t), [detection((9 * s, 0, 0), results=[("car", s)]) for s in (0.5, 3)], "map")
    for t in TIMES
]
OPTICAL = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


@pytest.fixture
def read(tmp_path):
    def run(entries, **settings):
        return read_scene(write_bag(tmp_path / "drive.mcap", entries), **settings)

    return run


def assert_parked(scene, frames):
    assert len(scene) == frames
    assert_allclose(scene.detections.geometry, [[50, 3, 0.8, *CAR_SIZE, 0]] * frames, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "digest"),
    [
        (VISION, "793f5eab9595ac1c"),
        (AUTOWARE, "2facd6b15786cbd1"),
        (AUTOWARE.replace("Detected", "Tracked"), "3559bd4e62ce8a4d"),
        (OLD_AUTOWARE, "54428a0ec8d35483"),
        (OLD_AUTOWARE.replace("Detected", "Tracked"), "8bdc61ac417a7cbc"),
    ],
)
def test_definitions_have_the_type_hashes_of_the_packages_own_files(kind, digest):
    assert known_types(kind).hash_rihs01(kind).startswith(f"RIHS01_{digest}")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("drive.mcap", {"compression": CompressionMode.STORAGE}),
        ("drive.db3", {}),
        ("drive", {}),
        ("drive", {"sqlite": True, "compression": CompressionMode.FILE}),
        ("drive", {"sqlite": True, "compression": CompressionMode.MESSAGE}),
    ],
)
def test_every_storage(tmp_path, name, options):
    junk = [("/points", "sensor_msgs/msg/PointCloud2", at(t), b"never decoded") for t in TIMES]
    path = write_bag(tmp_path / name, DRIVE + junk, **options)
    assert format_of(path, None).name == "ros"
    scene = read_scene(path)
    assert_parked(scene, 20)
    assert scene.extras["stamps_ns"].tolist() == [at(t) for t in TIMES]
    assert_allclose(scene.poses[:, 0, 3], 10 * TIMES)


def test_a_split_bag_of_humble_which_defines_no_messages(tmp_path):
    folder = write_bag(tmp_path / "drive", [e for e in DRIVE if e[2] < at(1)], sqlite=True)
    write_bag(folder / "more.db3", [e for e in DRIVE if e[2] >= at(1)])
    for file in folder.glob("*.db3"):
        with closing(sqlite3.connect(file)) as database:
            database.executescript(
                "DROP TABLE message_definitions; UPDATE schema SET schema_version = 3"
            )
    metadata = YAML().load(folder / "metadata.yaml")
    about = metadata["rosbag2_bagfile_information"]
    about["relative_file_paths"].append("more.db3")
    about["topics_with_message_count"].pop()  # the files know better
    YAML().dump(metadata, folder / "metadata.yaml")
    assert_parked(read_scene(folder), 20)


def test_a_bags_own_definition_comes_first(tmp_path):
    text = "string source\n" + known_types(VISION).generate_msgdef(VISION, 2)[0]
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(text, VISION))
    message = Msg(source="fork", header=header(at(0), "map"), detections=[detection((50, 3, 0.8))])
    entries = [("/d", VISION, at(0), store.serialize_cdr(message, VISION))]
    assert_parked(
        read_scene(write_bag(tmp_path / "a.mcap", entries, definitions={VISION: text})), 1
    )
    with pytest.raises(
        GraeError, match=r"/d: 1 of 1 messages cannot be read.*not a valid vision_msgs"
    ):
        read_scene(write_bag(tmp_path / "b.mcap", entries))


def test_a_chain_is_interpolated_at_the_headers_time(read):
    turns = Rotation.from_euler("zyx", [[3.0, 0.05, 0], [-3.0, 0, 0.04]])  # across ±π
    mount = Rotation.from_euler("zy", [0.7, 0.2])
    ego, ego_place = Slerp([0, 1], turns)(0.3), np.array([103, 50.6, 0])
    place, heading = np.array([90, 60, 1.0]), Rotation.from_euler("z", 0.4)
    seen = mount.inv().apply(ego.inv().apply(place - ego_place) - [1, 0, 2])
    item = autoware_object(seen, (ego * mount).inv() * heading, twist=(5, 1, 0))
    scene = read(
        [
            tf(at(0), "map", "odom", (500, 0, 0)),
            tf(at(0), "/odom", "/base_link", (100, 50, 0), turns[0]),
            boxes(at(0.3), [item], "/lidar", AUTOWARE, log_ns=at(0.9)),
            tf(at(1), "odom", "base_link", (110, 52, 0), turns[1], log_ns=at(4)),
            tf_static("base_link", "lidar", (1, 0, 2), mount, log_ns=at(30)),
        ]
    )
    assert scene.meta["world_frame"] == "odom"
    assert_allclose(scene.detections.geometry, [[*place, *CAR_SIZE, 0.4]], atol=1e-9)
    assert_allclose(scene.detections.velocities, [heading.apply([5, 1, 0])[:2]], atol=1e-9)
    assert_allclose(scene.poses[0, :3], np.column_stack([ego.as_matrix(), ego_place]), atol=1e-9)


def test_an_optical_frame(read):
    upright = detection((-3, 0.7, 20), OPTICAL.inv() * Rotation.from_euler("z", 0.5))
    aligned = detection((2, 0.7, 10), size=(0.6, 1.8, 0.4))  # across, down, forward
    mount = tf_static("base_link", "camera_optical", (0, 0, 1.5), OPTICAL)
    scene = read([mount, boxes(at(0), [upright, aligned], "camera_optical")])
    expected = [[20, 3, 0.8, *CAR_SIZE, 0.5], [10, -2, 0.8, 0.6, 0.4, 1.8, -np.pi / 2]]
    assert_allclose(scene.detections.geometry, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("links", "frame", "world", "has_ego"),
    [
        ("map>odom odom>base_link", "base_link", "odom", True),
        ("map>odom odom>base_link", "map", "map", True),
        ("earth=map map>base_link base_link=lidar", "lidar", "map", True),
        ("map>odom odom=base_link", "base_link", "map", True),
        ("map>a/odom a/odom>a/body", "a/body", "a/odom", True),
        ("camera_init>body", "body", "camera_init", True),
        ("map=pole map>base_link", "pole", "map", False),
        ("base_link=lidar base_link>wheel", "lidar", "base_link", False),
        ("", "lidar", "lidar", False),
        ("", "odom", "odom", False),
    ],
)
def test_the_world_frame(read, caplog, links, frame, world, has_ego):
    entries = [
        tf(at(0), *link.split(">")) if ">" in link else tf_static(*link.split("="))
        for link in links.split()
    ]
    scene = read([*entries, boxes(at(0), [detection((9, 0, 0))], frame)])
    assert (scene.meta["world_frame"], scene.poses is not None) == (world, has_ego)
    assert ("taken to stand still" in caplog.text) == (world in ("base_link", "lidar"))


def test_the_frames_that_the_user_names(read):
    entries = [
        *DRIVE,
        tf_static("map", "odom", (7, 0, 0)),
        tf_static("base_link", "nose", (3, 0, 0)),
    ]
    scene = read(entries, world_frame="/map", ego_frame="nose")
    assert_allclose(scene.detections.xy, [[57, 3]] * 20)
    assert_allclose(scene.poses[:, 0, 3], 10 + 10 * TIMES)


def test_only_the_transforms_of_the_topics_robot_count(read):
    other = [tf(at(t), "odom", "base_link", (-99, 0, 0), topic="/b/tf") for t in TIMES]
    assert_parked(read(driving(0, 2, topic="/a/tf") + other + parked(TIMES, topic="/a/boxes")), 20)


def test_boxes_just_beyond_the_transforms_are_placed_by_the_motion(read, caplog):
    assert_parked(read(driving(0.2, 1.8, 0.02) + parked(TIMES)), 20)
    assert not caplog.text


def test_localisation_that_starts_late(read, caplog):
    assert_parked(read(driving(12, 40, 1) + parked(range(41))), 29)
    assert "12 of 41 messages have no transform, and are left out" in caplog.text


def test_a_last_message_after_the_transforms_is_left_out(read, caplog):
    assert_parked(read(driving(0, 9, 1) + parked([0, 1, 9.5])), 2)
    assert "1 of 3 messages have no transform" in caplog.text


def test_boxes_in_the_world_need_no_transform(read):
    entries = [boxes(at(t), [detection((50, 3, 0.8))], "odom") for t in TIMES]
    assert_parked(read(entries + driving(1, 1.2)), 20)


def test_messages_that_are_swapped_repeated_split_empty_or_late(read, caplog):
    def car(stamp_s, log_s, y=3):
        return boxes(at(stamp_s), [detection((50, y, 0.8))], "map", log_ns=at(log_s))

    entries = [car(0.1, 0), car(0, 0.1), car(0.1, 0.2), car(2, 2), car(2, 2.1, 9), car(0.5, 2.2)]
    scene = read([*entries, boxes(at(3), [], "")])
    assert scene.times_s.tolist() == [0, 0.1, 2, 3]
    assert scene.detections.frames.tolist() == [0, 1, 2, 2]
    assert "1 of 7 messages came too late" in caplog.text


def test_vision_msgs_habits(read):
    items = [
        detection((1, 0, 0), results=[("Truck", 0.2), ("Car", 0.7)]),
        detection((2, 0, 0), None, results=[]),
        detection((0, 0, 0), results=[("3", 0.5)], own_pose=pose((3, 0, 0), 1.0)),
        detection((4, 0, 0), results=[("car", 0.6)], own_pose=pose((9, 9, 9))),
        detection((np.nan, 0, 0), results=[("car", 0.1)]),
    ]
    items[0].header = header(at(5), "map")
    scene = read([boxes(0, items, "")], class_map={"3": "bus"})
    found = scene.detections
    assert [scene.class_names[kind] for kind in found.classes] == ["Car", "unknown", "bus", "Car"]
    assert found.scores.tolist() == [0.7, 1, 0.5, 0.6]
    assert_allclose(found.geometry[:, [0, 6]], [[1, 0], [2, 0], [3, 1], [4, 0]])
    assert (scene.extras["stamps_ns"][0], scene.meta["broken"]) == (at(5), 1)


@pytest.mark.parametrize("kind", [AUTOWARE, OLD_AUTOWARE])
def test_autowares_habits(read, kind):
    outline = [(0, -1), (4, -1), (4, 1), (1, 0.5)]
    items = [
        autoware_object((1, 0, 0), np.pi / 2, labels=[(1, 0.25), (2, 0.75)], twist=(5, 1, 0)),
        autoware_object((2, 0, 0), None, (0.5, 0, 1.75), [(7, 0.5)], exists=0, shape=1),
        autoware_object((3, 0, 0), np.pi / 2, (0, 0, 2), [], exists=0, shape=2, outline=outline),
    ]
    scene = read([boxes(at(0), items, "map", kind)])
    found = scene.detections
    assert [scene.class_names[k] for k in found.classes] == ["truck", "pedestrian", "unknown"]
    assert_allclose(found.scores, [0.9, 0.5, 1])
    expected = [[2, 0, 0, 0.5, 0.5, 1.75, 0], [3, 2, 0, 4, 2, 2, np.pi / 2]]
    assert_allclose(found.geometry[1:], expected, atol=1e-9)
    assert_allclose(found.velocities, [[-1, 5], [np.nan] * 2, [np.nan] * 2])


def test_one_of_several_topics(read):
    other = boxes(at(0), [], kind=AUTOWARE, topic="/objects")
    assert_parked(read([*DRIVE, other], topic="detections"), 20)


def _cars(frame="map", size=CAR_SIZE, place=lambda k: (9 * k, 0, 0), **more):
    return [boxes(at(0), [detection(place(k), size=size, **more) for k in range(5)], frame)]


@pytest.mark.parametrize(
    ("entries", "settings", "cause"),
    [
        (driving(0, 1), {}, r"no Detection3DArray or DetectedObjects.*/tf \(TFMessage\)"),
        (DRIVE + parked([0], topic="/b"), {}, "choose one with --topic: /b, /detections"),
        (DRIVE, {"topic": "/x"}, "no detections on the topic /x; choose from /detections"),
        (driving(0, 2) + _cars("lidar"), {}, "connects 'lidar' with 'odom'.*odom → base_link"),
        (DRIVE, {"world_frame": "map"}, "no transform connects 'base_link' with 'map'"),
        (DRIVE, {"ego_frame": "car"}, "no transform connects 'car' with 'odom'"),
        (driving(100, 102) + parked(TIMES), {}, "20 of 20 messages have no transform.*starts at"),
        (parked(TIMES + 5) + parked(TIMES, log_ns=at(8)), {}, "clock was set back"),
        ([boxes(0, [], log_ns=at(t)) for t in TIMES], {}, "19 of 20 messages have no stamp"),
        (_cars(size=(4, 2, 0)), {}, "message 1: box 1: length, width and height must be above"),
        (_cars(results=[("car", 90)]), {}, r"box 1: the score is outside \[0, 1\]"),
        (LOGITS, {}, "message 1: box 2: the score is outside"),
        (_cars(size=(1.9, 4.5, 1.6)), {}, "wider than long.*--no-check-units"),
        (_cars("camera", place=lambda k: (k, 1, 9 * k + 5)), {}, "as in an optical frame"),
        (DRIVE[:1] + _cars("base_link", place=lambda k: (900, k, 0)), {}, "900 m from the ego"),
    ],
)
def test_refusals(read, entries, settings, cause):
    with pytest.raises(GraeError, match=f"drive.mcap: .*{cause}"):
        read(entries, **settings)


@pytest.mark.parametrize("name", ["drive.mcap", "drive.db3"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6, 0.99])
def test_a_truncated_file(tmp_path, name, share):
    path = write_bag(tmp_path / name, DRIVE)
    data = path.read_bytes()
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(GraeError, match=f"{name}: is truncated"):
        read_scene(path)


@pytest.mark.parametrize(("name", "cause"), [("run#1.db3", "cannot hold '#'"), ("a.bag", "ROS 1")])
def test_names_that_cannot_be_read(tmp_path, name, cause):
    path = write_bag(tmp_path / "drive.db3", DRIVE).rename(tmp_path / name)
    with pytest.raises(GraeError, match=cause):
        read_scene(path)


def test_a_damaged_chunk(tmp_path):
    path = write_bag(tmp_path / "drive.mcap", DRIVE, compression=CompressionMode.STORAGE)
    data = path.read_bytes()
    path.write_bytes(data[:200] + bytes(300) + data[500:])
    with pytest.raises(GraeError, match=r"drive\.mcap: is damaged"):
        read_scene(path)


def test_folders_that_are_not_whole(tmp_path):
    folder = write_bag(tmp_path / "drive", DRIVE, sqlite=True)
    for name, part, copied, cause in (
        ("cut", "drive.db3", "cut_0.db3", "ros2 bag reindex"),
        ("bare", "metadata.yaml", "metadata.yaml", "files are missing"),
    ):
        (tmp_path / name).mkdir()
        shutil.copy(folder / part, tmp_path / name / copied)
        assert format_of(tmp_path / name, None).name == "ros"
        with pytest.raises(GraeError, match=cause):
            read_scene(tmp_path / name)
    (folder / "drive.db3-wal").write_bytes(b"messages")
    with pytest.raises(GraeError, match="still being recorded"):
        read_scene(folder)
