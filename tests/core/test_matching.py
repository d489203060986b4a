import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from shapes import seeds

from grae3dmot.core.spatial.matching import best_matching


@pytest.mark.parametrize(
    ("shape", "share"), [((5, 5), 0.4), ((600, 600), 0.004), ((30, 50), 1), ((50, 30), 0.3)]
)
@given(seeds, st.sampled_from([1, 12]))
def test_matching_is_optimal_with_and_without_ties(shape, share, seed, digits):
    rng = np.random.default_rng(seed)
    gains = rng.normal(0.3, 1, shape).round(digits) * (rng.random(shape) < share)
    rows, columns = rng.permutation(np.argwhere(gains)).T.copy()
    chosen = best_matching(rows, columns, gains[rows, columns])
    assert len(set(rows[chosen])) == len(set(columns[chosen])) == len(chosen)
    best = gains.clip(0)[linear_sum_assignment(gains.clip(0), maximize=True)].sum()
    assert gains[rows[chosen], columns[chosen]].sum() == pytest.approx(best)


def test_matching_applies_the_threshold_before_assigning():
    # Assigning first would take 0.55 + 0.45 and then drop the second, keeping the weaker pair.
    rows, columns = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
    assert best_matching(rows, columns, np.array([0.9, 0.55, 0.45, 0.0]) - 0.5).tolist() == [0]
