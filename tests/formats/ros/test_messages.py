import numpy as np
import pytest
from bags import AUTOWARE, VISION, at
from numpy.testing import assert_allclose

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.formats.ros.definitions import TRACKED_TYPE, known_types
from grae3dmot.formats.ros.messages import serialised
from grae3dmot.formats.ros.objects import read_objects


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
