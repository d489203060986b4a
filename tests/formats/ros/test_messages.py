import numpy as np
import pytest
from bags import AUTOWARE, VISION, at, boxes, detection, pose
from numpy.testing import assert_allclose

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.formats.ros.cdr import unpack_detections
from grae3dmot.formats.ros.definitions import MARKERS, TRACKED_TYPE, BadMessage, decode, known_types
from grae3dmot.formats.ros.messages import serialised
from grae3dmot.formats.ros.objects import decode_objects, read_objects, wxyz, xyz


def message(kind, name="Person"):
    """A track that heads along the world's y at 5 m/s, and slides to its left at 1 m/s."""
    box = Boxes.of([[7, 8, 1, 4, 2, 1.5, np.pi / 2]], 0, 0.75, [[-1, 5]], 300)
    covariance = np.array([[1, 0.5, 0, 0], [0.5, 2, 0, 0], [0, 0, 3, 0.25], [0, 0, 0.25, 4]])
    details = *np.ones((3, 1)), np.array([0.3]), np.zeros(1), np.ones((1, 1))
    tracks = DetailedBoxes(*list(vars(box).values())[:8], covariance[None], *details)
    (_, data), _ = serialised(tracks, [name], kind, at(0), "map")
    return known_types(kind).deserialize_cdr(data, kind)


def test_autowares_pose_is_in_the_world_and_its_twist_in_the_objects_frame():
    (item,) = message(TRACKED_TYPE[AUTOWARE]).objects
    pose, twist = item.kinematics.pose_with_covariance, item.kinematics.twist_with_covariance
    linear, angular = twist.twist.linear, twist.twist.angular
    assert_allclose([linear.x, linear.y, angular.z], [5, 1, 0.3])
    assert_allclose(pose.covariance[[0, 1, 6, 7]], [1, 0.5, 0.5, 2])
    assert_allclose(twist.covariance[[0, 1, 6, 7]], [4, -0.25, -0.25, 3])
    assert (item.existence_probability, item.kinematics.is_stationary) == (0.75, False)


@pytest.mark.parametrize(("name", "label"), [("Person", 7), ("hazard", 9), ("42", 42), ("cone", 0)])
def test_autowares_label(name, label):
    assert message(TRACKED_TYPE[AUTOWARE], name).objects[0].classification[0].label == label


def test_vision_msgs_result():
    (result,) = message(VISION).detections[0].results
    assert (result.hypothesis.class_id, result.hypothesis.score) == ("Person", 0.75)
    assert_allclose(result.pose.covariance[[0, 1, 6, 7]], [1, 0.5, 0.5, 2])


@pytest.mark.parametrize("kind", TRACKED_TYPE.values())
def test_a_track_reads_back(kind):
    objects = read_objects(message(kind))
    assert (objects.ids, objects.stamp_ns, objects.frame_id) == (["300"], at(0), "map")
    assert_allclose(objects.upright(np.eye(4))[0], [[7, 8, 1, 4, 2, 1.5, np.pi / 2]])


@pytest.mark.parametrize("count", [0, 1, 9])
@pytest.mark.parametrize("frame", ["", "map", "odom", "robot/map"])
def test_the_bytes_are_those_that_rosbags_writes_for_the_same_fields(count, frame):
    names, ids = ["ö" + "x" * k for k in range(count)], [10**k for k in range(count)]
    geometry = np.tile([7, 8, 1, 4, 2, 1.5, np.pi], (count, 1))
    tracks = Boxes.of(geometry, np.arange(count), 0.75, [-1, 5], ids)
    found = []
    sent = serialised(tracks, names, VISION, at(0), frame)
    for kind, (_, data) in zip((VISION, MARKERS), sent, strict=True):
        found.append(known_types(kind).deserialize_cdr(data, kind))
        assert bytes(known_types(kind).serialize_cdr(found[-1], kind)) == data
    detections, (clearing, *markers) = found[0].detections, found[1].markers
    assert [d.results[0].hypothesis.class_id for d in detections] == names
    assert [int(d.id) for d in detections] == [box.id for box in markers[:-1:2]] == ids
    assert clearing.action == clearing.DELETEALL
    if count:
        box, label, lines = markers[-3:]
        assert (box.pose, box.scale) == (detections[-1].bbox.center, detections[-1].bbox.size)
        assert_allclose(wxyz(box.pose.orientation), [0, 0, 0, 1], atol=1e-12)
        assert (label.text, xyz(label.pose.position)) == (f"{names[-1]}#{ids[-1]}", (7, 8, 2.25))
        assert list(map(xyz, lines.points)) == [(7, 8, 1), (6, 13, 1)] * count


def outcome(read):
    try:
        return vars(read())
    except BadMessage as error:
        return str(error)


def assert_reads_as_by_rosbags(data):
    np.testing.assert_equal(
        outcome(lambda: decode_objects(data, VISION, "")),
        outcome(lambda: read_objects(decode(data, VISION))),
    )


@pytest.mark.parametrize("frame", ["", "/", "/map", "base_link"])
@pytest.mark.parametrize(
    "last",
    [
        detection((1, 2, 3), None),
        detection((0, 0, 0), own_pose=pose((4, 5, 6))),
        detection((1, 2, 3), results=[("car", 0.1), ("bus", 0.7)]),
        detection((1, 2, 3), results=[]),
    ],
)
def test_detections_read_as_by_rosbags(frame, last):
    items = [detection((k, 2, 3), k, results=[(" " + "ö" * k, 0.5)], id="7" * k) for k in range(9)]
    assert unpack_detections(boxes(at(0), items, frame)[3]).ids == [item.id for item in items]
    message = decode(data := boxes(at(0), [*items, last], frame)[3], VISION)
    assert_reads_as_by_rosbags(data)
    big_endian = known_types(VISION).serialize_cdr(message, VISION, little_endian=False)
    assert_reads_as_by_rosbags(bytes(big_endian))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_damaged_detections_read_as_by_rosbags():
    data = boxes(at(0), [detection((1, 2, 3), id="a"), detection((4, 5, 6), id="bc")])[3]
    for size in range(len(data) + 9):
        assert_reads_as_by_rosbags(data.ljust(size, b"\0")[:size])
        for byte in (b"\0", b"\xff"):
            assert_reads_as_by_rosbags(data[:size] + byte + data[size + 1 :])
