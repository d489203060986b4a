import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from grae3dmot.tracking.offline import linking


def random_ends(count, side_m, seed=0):
    """Tracklets in the order of their starts, of which a third move, some of them fast."""
    rng, (ends, starts) = np.random.default_rng(seed), np.zeros((2, count), linking._END)
    starts["time_s"] = np.sort(rng.integers(150, size=count)) * 0.1
    ends["time_s"] = starts["time_s"] + rng.choice([0, 0, 0.5, 3], count)
    for part in (ends, starts):
        part["last_s"] = ends["time_s"]
        part["centre"] = 5e6 + rng.uniform(0, side_m, (count, 2)) @ [1, 1j]
        speeds = rng.choice([0, 0, 0, 0, 2, 30], count)
        part["velocity"] = speeds * np.exp(7j * rng.random(count))
    return ends, starts


@pytest.mark.parametrize("side_m", [10, 150, 2000])
def test_the_search_finds_the_candidates_that_trying_every_pair_finds(side_m):
    ends, starts = random_ends(600, side_m)
    a, b = ends[:, None], starts[None]
    gaps_s, moved = b["time_s"] - a["time_s"], b["centre"] - a["centre"]
    misses = np.min([abs(moved - gaps_s * v) for v in (0, a["velocity"], b["velocity"])], axis=0)
    allowed = (b["time_s"] >= a["time_s"] - 1.5) & (gaps_s <= 10) & (b["last_s"] > a["last_s"])
    allowed = np.triu(allowed & (misses < 4 + 0.3 * abs(moved)), 1)
    costs = np.where(allowed, misses + 0.5 * abs(gaps_s), np.inf)
    best = costs.argsort(axis=1)[:, :3]
    wanted = np.where(np.take_along_axis(allowed, best, 1), best, -1)
    assert (wanted >= 0).sum() > 50
    assert linking._best_starts(ends, starts).tolist() == wanted.tolist()


def matched(count=200):
    """The gains of the links that are chosen among random ones, and the best possible sum."""
    rng = np.random.default_rng(0)
    gains = rng.uniform(-0.2, 0.5, (count, count)) * (rng.random((count, count)) < 0.03)
    a, b = gains.nonzero()
    following = linking._matched(a, b, gains[a, b], count)
    linked = np.flatnonzero(following >= 0)
    assert len(set(following[linked])) == len(linked)
    best = gains.clip(0)[linear_sum_assignment(gains.clip(0), maximize=True)].sum()
    return gains[linked, following[linked]], best


def test_links_are_matched_optimally():
    chosen, best = matched()
    assert chosen.sum() == pytest.approx(best)


def test_too_many_competing_links_are_matched_in_bounded_parts(monkeypatch):
    sizes, exact = [], linking.best_matching
    monkeypatch.setattr(linking, "_LARGEST_MATCHING", 100)
    monkeypatch.setattr(linking, "best_matching", lambda *p: sizes.append(len(p[0])) or exact(*p))
    chosen, best = matched()
    assert len(sizes) > 5 and max(sizes[1:]) <= 100
    assert (chosen > 0).all() and 0.8 * best < chosen.sum() < best
