import numpy as np
from hypothesis import given
from scipy.spatial.transform import Rotation
from shapes import random_boxes, seeds

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial import geometry


@given(seeds)
def test_quaternions_and_poses_equal_scipy(seed):
    rng = np.random.default_rng(seed)
    wxyz, places = rng.normal(size=(3, 4)), rng.normal(0, 1e3, (3, 3))
    boxes = Boxes.of(random_boxes(rng, 3), frames=range(3), velocities=rng.normal(size=(3, 2)))
    poses = geometry.make_poses(places, wxyz)
    world = geometry.to_world(boxes, poses)
    wanted = Rotation.from_quat(wxyz[:, [1, 2, 3, 0]]).apply(boxes.geometry[:, :3]) + places
    np.testing.assert_allclose(world.geometry[:, :3], wanted, atol=1e-9)
    back = geometry.to_ego(world, poses)
    np.testing.assert_allclose(geometry.wrap(back.geometry - boxes.geometry), 0, atol=1e-9)
    np.testing.assert_allclose(back.velocities, boxes.velocities, atol=1e-9)
