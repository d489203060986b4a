import numpy as np
import pytest
from hypothesis import given
from shapes import polygon, random_boxes, seeds
from support import car

from grae3dmot.core.spatial.overlap import overlap_area, volume_iou


@given(seeds)
def test_overlap_equals_shapely(seed):
    rng = np.random.default_rng(seed)
    a, b = random_boxes(rng, 20), random_boxes(rng, 20)
    wanted = [polygon(x).intersection(polygon(y)).area for x, y in zip(a, b, strict=True)]
    np.testing.assert_allclose(overlap_area(a, b), wanted, atol=1e-9)


@pytest.mark.parametrize(
    ("other", "iou"), [(car(0), 1), (car(0, yaw=np.pi), 1), (car(4.5), 0), (car(1.5), 0.5)]
)
def test_overlap_of_equal_and_touching_boxes(other, iou):
    assert volume_iou(np.array([car(0)]), np.array([other])) == pytest.approx(iou)


@given(seeds)
def test_overlap_equals_shapely_where_sides_and_corners_coincide(seed):
    rng = np.random.default_rng(seed)
    a, b = np.column_stack([rng.integers(1, 5, (100, 6)), np.zeros(100)]).reshape(2, 50, 7)
    wanted = [polygon(x).intersection(polygon(y)).area for x, y in zip(a, b, strict=True)]
    turns = rng.integers(4, size=50)  # the same outline, from another side
    a[:, 6], a[:, 3:5] = turns * np.pi / 2, np.where(turns[:, None] % 2, a[:, [4, 3]], a[:, 3:5])
    np.testing.assert_allclose(overlap_area(a, b), wanted, atol=1e-9)
