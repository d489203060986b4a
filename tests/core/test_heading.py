import numba
import numpy as np
import pytest

from grae3dmot.core.spatial.heading import heading_vote


@pytest.mark.parametrize(
    ("speed", "has_ego", "vote"),
    [(0.5, True, 1), (-3, True, 0.4), (-9, True, -0.6), (20, True, 3.6), (-20, False, 0.4)],
)
def test_only_fast_motion_over_the_ground_outvotes_a_detection(speed, has_ego, vote):
    assert heading_vote(1.0, speed, has_ego) == pytest.approx(vote)


def test_a_kernel_and_an_array_give_the_same_votes():
    compiled = numba.njit(lambda alignment, speed: heading_vote(alignment, speed, True))
    alignments, speeds = np.linspace(-1, 1, 999), np.linspace(-15, 15, 999)
    votes = heading_vote(alignments, speeds, True)
    assert votes.tolist() == list(map(compiled, alignments, speeds))
