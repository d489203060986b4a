import itertools

import numpy as np
import pytest
import shapely
import shapely.affinity
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation
from support import car

from grae3dmot.core import geometry, identities
from grae3dmot.core.assignment import best_matching
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.search import select_detections

seeds = st.integers(0, 2**32 - 1)


def random_boxes(rng, count, spread=3.0):
    places, sizes = rng.normal(0, spread, (count, 3)), rng.uniform(0.3, 6, (count, 3))
    return np.column_stack([places, sizes, rng.uniform(-7, 7, count)])


def polygon(row):
    outline = shapely.box(-row[3] / 2, -row[4] / 2, row[3] / 2, row[4] / 2)
    return shapely.affinity.translate(
        shapely.affinity.rotate(outline, row[6], use_radians=True), *row[:2]
    )


@given(seeds)
def test_overlap_equals_shapely(seed):
    rng = np.random.default_rng(seed)
    a, b = random_boxes(rng, 20), random_boxes(rng, 20)
    wanted = [polygon(x).intersection(polygon(y)).area for x, y in zip(a, b, strict=True)]
    np.testing.assert_allclose(geometry.overlap_area(a, b), wanted, atol=1e-9)


@pytest.mark.parametrize(
    ("other", "iou"), [(car(0), 1), (car(0, yaw=np.pi), 1), (car(4.5), 0), (car(1.5), 0.5)]
)
def test_overlap_of_equal_and_touching_boxes(other, iou):
    assert geometry.volume_iou(np.array([car(0)]), np.array([other])) == pytest.approx(iou)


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


@given(seeds)
def test_nms_equals_the_textbook_loop(seed):
    rng = np.random.default_rng(seed)
    boxes = Boxes.of(random_boxes(rng, 25), rng.integers(2, size=25), rng.random(25))
    kept = []
    for row in np.argsort(-boxes.scores):
        own = polygon(boxes.geometry[row])
        rivals = [
            polygon(boxes.geometry[k]) for k in kept if boxes.classes[k] == boxes.classes[row]
        ]
        if boxes.scores[row] >= 0.1 and all((own & r).area / (own | r).area <= 0.1 for r in rivals):
            kept.append(row)
    assert select_detections(boxes, 0.1, 0.1).sources.tolist() == kept


@given(seeds, st.sampled_from([5, 600]))
def test_matching_is_optimal(seed, size):
    rng = np.random.default_rng(seed)
    gains = rng.normal(0.3, 1, (size, size)) * (rng.random((size, size)) < 2 / size)
    rows, columns = np.nonzero(gains)
    chosen = best_matching(rows, columns, gains[rows, columns])
    assert len(set(rows[chosen])) == len(set(columns[chosen])) == len(chosen)
    best = gains.clip(0)[linear_sum_assignment(gains.clip(0), maximize=True)].sum()
    assert gains[rows[chosen], columns[chosen]].sum() == pytest.approx(best)


def test_matching_applies_the_threshold_before_assigning():
    # Assigning first would take 0.55 + 0.45 and then drop the second, keeping the weaker pair.
    rows, columns = np.array(list(itertools.product(range(2), repeat=2))).T
    assert best_matching(rows, columns, np.array([0.9, 0.55, 0.45, 0.0]) - 0.5).tolist() == [0]


def test_identities_use_length_along_the_heading_and_respect_class():
    labels = Boxes.of([car(0), car(0, 10), car(30)], classes=[0, 0, 1])
    detections = Boxes.of([car(3.5), car(0, 12.5), car(30), car(0.2)], scores=[0.9, 0.9, 0.9, 0.5])
    assert identities.by_overlap(detections[:3], labels).tolist() == [0, -1, -1]
    assert identities.by_overlap(detections, labels).tolist() == [-1, -1, -1, 0]
    assert identities.by_object(detections, labels).tolist() == [-1, -1, 2, 0]
