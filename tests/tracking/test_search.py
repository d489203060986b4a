"""The sweep, against a look at every box."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import seeds

from grae3dmot.core.spatial.sweep import find_nearest, shortlist_of, sorted_rows, sweep_of, window
from grae3dmot.tracking.engine.state import DETECTION


@numba.njit
def searched(boxes, centre, radius, count):
    sweep, nearest = sweep_of(boxes), shortlist_of(count)
    find_nearest(sweep, centre, nearest)
    return nearest.rows, [sweep.rows[place] for place in window(sweep, centre, radius)]


@numba.njit
def compiled_sort(keys):
    return sorted_rows(keys)


@given(seeds, st.integers(0, 80))
def test_the_sweep_finds_the_nearest_boxes_and_all_within_a_radius(seed, count):
    rng, boxes = np.random.default_rng(seed), np.zeros(count, DETECTION)
    boxes["centre"] = rng.integers(12, size=(count, 2)) @ [1, 1j]  # a grid, for ties
    distances = abs(boxes["centre"] - (5 + 6j)).round(6)
    nearest, near = searched(boxes, 5 + 6j, 3.5, 5)
    assert nearest.tolist() == [*np.argsort(distances, kind="stable"), *[-1] * 5][:5]
    assert set(near) >= set(np.flatnonzero(distances <= 3.5))
    assert (abs(boxes["centre"].real[near] - 5) <= 3.5).all()


@given(seeds, st.integers(0, 80))
def test_the_sort_equals_numpys(seed, count):
    keys = np.random.default_rng(seed).integers(3, size=(count, 3)).astype(float)
    np.testing.assert_array_equal(compiled_sort(keys), np.lexsort(keys.T[::-1]))


@pytest.mark.parametrize("outlier", [0.0, 1e8, np.inf, -np.inf])
def test_the_sort_copes_with_keys_that_crowd_into_one_bucket(outlier):
    keys = np.random.default_rng(0).normal(size=(3000, 2)).round(2)
    keys[7, 0] = outlier
    np.testing.assert_array_equal(compiled_sort(keys), np.lexsort(keys.T[::-1]))
