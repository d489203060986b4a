"""Linking tracklets into whole tracks: the candidates, their features, and the choice."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.names import UNKNOWN
from grae3dmot.core.scalars import norm
from grae3dmot.core.spatial.assignment import runs
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.core.spatial.sweep import Shortlist, Sweep, offer, window
from grae3dmot.tracking.engine.nms import is_riding
from grae3dmot.tracking.engine.state import HEIGHT
from grae3dmot.tracking.offline.passes import BACKWARD, FORWARD, Observations
from grae3dmot.tracking.offline.recording import Features, Recording, half_logit, squashed, unit
from grae3dmot.tracking.offline.spans import Spans
from grae3dmot.tracking.offline.tracklets import (
    LONGEST_GAP_S,
    Tracklets,
    chains,
    successors,
    tracklets_of,
)

_LONGEST_OVERLAP_S = 1.5  # by which a tracklet may start before the one that it continues ends
_HOPEFUL = 0.1  # a tracklet that never had this confidence is linked only as a pass has linked it
_CANDIDATES = 3  # starts for each end, besides those that a pass has chosen
_GATE_M, _GATE_SHARE = 4.0, 0.3  # a candidate misses by less than this, and this share of its way
_LEVEL_M, _SLOPE = 0.3, 0.1  # the same in z, beyond half of both heights, as in the online gate
_GAP_COST_MPS = 0.5  # what a second of gap counts as, in metres of miss
_LEAST_PROBABILITY = 0.5
_GAP_TIE_BREAK = 0.01  # of probability per second, so that the shorter of two links is made
_BATCH = 5000  # candidates whose features are in memory at once
_LARGEST_MATCHING = 5000  # links that compete with each other; only dense clutter has more
_SLACK = 1e-4  # metres or seconds that widen a search, against rounding
# One end of a tracklet, with the motion that the pass which came through the tracklet saw there.
_END = np.dtype(
    [
        *((name, float) for name in ("time_s", "last_s", "z", "climb", "height")),
        *((name, complex) for name in ("centre", "velocity")),
        ("role", np.int64),
    ],
    align=True,
)


class Links:
    """The candidates for linking the end of an `earlier` tracklet to the start of a `later` one."""

    def __init__(self, tracklets: Tracklets, recording: Recording) -> None:
        (seen, spans), self._recording = tracklets, recording
        self._tracklets, self._ends, self._starts = tracklets, seen[spans.last], seen[spans.first]
        times_s = recording.times_s[np.array([self._starts.frames, self._ends.frames])]
        hopeful = np.flatnonzero(spans.max(seen.confidences) > _HOPEFUL)
        ends = _ends_of(self._ends, FORWARD, times_s[1], recording)
        starts = _ends_of(self._starts, BACKWARD, times_s[1], recording)
        near = _best_starts(ends[hopeful], starts[hopeful])
        pairs = [(np.repeat(hopeful, _CANDIDATES), np.append(hopeful, -1)[near.ravel()])]
        order = np.argsort(seen.frames, kind="stable")
        owners = np.append(spans.tracks[order], -1)
        pairs += [(owners[:-1], owners[successors(ids[order])]) for ids in seen.ids.T]
        a, b = map(np.concatenate, zip(*pairs, strict=True))
        leaves = (b >= 0) & (b != a)  # most of a pass's steps stay in their tracklet
        a, b = a[leaves], b[leaves]
        allowed = (times_s[:, a] < times_s[:, b]).all(0)
        allowed &= times_s[0, b] - times_s[1, a] >= -_LONGEST_OVERLAP_S
        allowed &= _may_all_follow(ends[a], starts[b])
        if not recording.merge_classes:
            allowed &= self._ends.classes[a, FORWARD] == self._starts.classes[b, FORWARD]
        self.earlier, self.later = np.divmod(np.unique((a * len(spans) + b)[allowed]), len(spans))
        self._gaps_s = times_s[0, self.later] - times_s[1, self.earlier]
        self._lives_s = times_s[1] - times_s[0]
        ids = self._ends.ids[self.earlier]
        # How many passes have both on one track.
        self.votes = ((ids == self._starts.ids[self.later]) & (ids >= 0)).sum(1)

    def features(self) -> Iterator[Features]:
        """Yield the features of some candidates at a time, which bounds their memory."""
        (seen, spans), weights = self._tracklets, self._tracklets.seen.confidences + 0.01
        places, sizes = spans.mean(seen.centres, weights), spans.mean(np.log(seen.sizes), weights)
        confidence, hits = (
            half_logit(spans.mean(seen.confidences)),
            np.log(np.minimum(spans.lengths, 50)) / 2,
        )
        lives = np.log(np.minimum(self._lives_s, 10) + 0.25) / 2
        misses = self._starts.tracked_centres[self.later, BACKWARD]
        misses -= self._ends.tracked_centres[self.earlier, FORWARD]
        misses -= self._gaps_s / 2 * self._ends.tracked_velocities[self.earlier, FORWARD]
        misses -= self._gaps_s / 2 * self._starts.tracked_velocities[self.later, BACKWARD]
        costs, least = (
            abs(misses) + _GAP_COST_MPS * abs(self._gaps_s),
            np.full((2, len(spans)), np.inf),
        )
        np.minimum.at(least[0], self.earlier, costs)
        np.minimum.at(least[1], self.later, costs)
        for first in range(0, len(costs), _BATCH):
            some = slice(first, first + _BATCH)
            a, b, cost = self.earlier[some], self.later[some], costs[some]
            end, start = self._ends[a], self._starts[b]
            unturn = np.where(hits[a] >= hits[b], end.headings, start.headings).conj()
            resize = np.arcsinh(abs(sizes[a] - sizes[b]) * 10).T
            ray = self._recording.rays(end.centres, end.frames)
            classes = np.array([end.classes[:, FORWARD], start.classes[:, BACKWARD]])
            unknown = (self._recording.roles[classes] == UNKNOWN).any(0)
            yield {
                **self._recording.features,
                **_step_features(end, start, self._gaps_s[some], hits[a] >= hits[b], unturn),
                **squashed("miss", misses[some] * unturn, 0.25),
                **squashed("miss_in_depth", misses[some] * unit(ray).conj() * (ray != 0), 0.25),
                **squashed("apart", (places[b] - places[a]) * unturn, 0.25),
                **dict(
                    zip(("length_change", "width_change", "height_change"), resize, strict=True)
                ),
                "same_class": (classes[0] == classes[1]) | unknown,
                "log_length": (sizes[a, 0] + sizes[b, 0]) / 2,
                "range": np.minimum(abs(ray), 80) / 20,
                "one_vote": self.votes[some] >= 1,
                "two_votes": self.votes[some] == 2,
                **_both("worth", confidence[a], confidence[b]),
                **_both("hits", hits[a], hits[b]),
                **_both("life", lives[a], lives[b]),
                **_both("lag", np.arcsinh(cost - least[0, a]), np.arcsinh(cost - least[1, b])),
            }

    def linked(self, probabilities: np.ndarray) -> Tracklets:
        """Make the likeliest links, given each candidate's probability (E,)."""
        seen, spans = self._tracklets
        gains = probabilities - _LEAST_PROBABILITY - _GAP_TIE_BREAK * abs(self._gaps_s)
        following = _matched(self.earlier, self.later, gains, len(spans))
        return tracklets_of(seen, chains(following)[spans.tracks])


def _matched(earlier: np.ndarray, later: np.ndarray, gains: np.ndarray, count: int) -> np.ndarray:
    """Choose each tracklet's successor, or -1, for the largest summed gain.

    An exact matching takes more than linear time in the links that compete with each other. So a
    group of more than _LARGEST_MATCHING is matched that many at a time, the earliest first.
    """
    a, b, gains = earlier[gains > 0], later[gains > 0], gains[gains > 0]
    graph = coo_array((gains, (a, count + b)), (2 * count, 2 * count))
    turns = np.empty(len(a), int)
    groups = connected_components(graph, directed=False)[1][a]
    sizes = np.unique(groups, return_counts=True)[1]
    turns[np.argsort(groups, kind="stable")] = Spans(sizes).steps() // _LARGEST_MATCHING
    following, taken = np.full(count, -1), np.zeros(count, bool)
    for links in runs(turns):
        free = links[(following[a[links]] < 0) & ~taken[b[links]]]
        rows, columns = (np.unique(side[free], return_inverse=True)[1] for side in (a, b))
        chosen = free[best_matching(rows, columns, gains[free])]
        following[a[chosen]], taken[b[chosen]] = b[chosen], True
    return following


def _step_features(
    end: Observations,
    start: Observations,
    gaps_s: np.ndarray,
    longer: np.ndarray,
    unturn: np.ndarray,
) -> Features:
    """Describe the gap. Where the earlier tracklet is `longer`, its velocity is the sure one."""
    leaving, arriving = end.tracked_velocities[:, FORWARD], start.tracked_velocities[:, BACKWARD]
    sure, unsure = np.where(longer, leaving, arriving), np.where(longer, arriving, leaving)
    moved = start.tracked_centres[:, BACKWARD] - end.tracked_centres[:, FORWARD]
    turn = start.headings / end.headings
    return {
        "gap": np.arcsinh(gaps_s * 2),
        "overlaps": gaps_s <= 0,
        "gap_frames": np.arcsinh((start.frames - end.frames - 1).clip(-10, 50)) / 2,
        **squashed("sure_miss", (moved - gaps_s * sure) * unturn, 0.25),
        **squashed("unsure_miss", (moved - gaps_s * unsure) * unturn, 0.25),
        **squashed("moved", (start.centres - end.centres) * unturn, 0.25),
        **squashed("sure_velocity", sure * unturn, 0.5),
        **squashed("velocity_change", (arriving - leaving) * unturn, 0.5),
        "turn_cos": turn.real,
        "axis_sin": np.arcsinh(abs(turn.imag) * 5),
        "rise": np.arcsinh(_rise_miss(start.z - end.z, gaps_s, end.climbs, start.climbs) * 4),
        **_both("end_worth", half_logit(end.confidences), half_logit(start.confidences)),
        **_both("end_rank", end.ranks * 2, start.ranks * 2),
    }


def _both(name: str, earlier: np.ndarray, later: np.ndarray) -> Features:
    low, high = np.minimum(earlier, later), np.maximum(earlier, later)
    return {f"lower_{name}": low, f"higher_{name}": high}


def _ends_of(seen: Observations, way: int, last_s: np.ndarray, recording: Recording) -> np.ndarray:
    ends = np.empty(len(seen), _END)
    ends["time_s"], ends["last_s"] = recording.times_s[seen.frames], last_s
    ends["z"], ends["climb"] = seen.z, seen.climbs
    ends["height"] = np.where(recording.rules["use_height"], seen.sizes[:, HEIGHT], np.inf)
    ends["role"] = recording.roles[seen.classes[:, way]]
    ends["centre"], ends["velocity"] = seen.tracked_centres[:, way], seen.tracked_velocities[:, way]
    return ends


def _best_starts(ends: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Find the _CANDIDATES starts that fit each tracklet's end best, or -1.

    A gap may be crossed standing still, at the end's velocity or at the start's. Each of the three
    is one search around a predicted place, so the time does not grow with far tracklets.
    """
    shape = len(ends), _CANDIDATES
    best = Shortlist(np.full(shape, -1), np.full(shape, np.inf))
    for from_ends, moving in ((True, False), (True, True), (False, True)):
        others = starts if from_ends else ends
        order = np.lexsort((others["centre"].real, others["time_s"]))
        times_s, first = np.unique(others["time_s"][order], return_index=True)
        worst = np.maximum.reduceat(best.costs[order, -1], first)
        frames = times_s, np.append(first, len(order)), worst
        _search(ends, starts, from_ends, moving, order, others["centre"][order], *frames, *best)
    return best.rows


@kernel
def _search(
    ends: np.ndarray,
    starts: np.ndarray,
    from_ends: bool,
    moving: bool,
    order: np.ndarray,
    centres: np.ndarray,
    times_s: np.ndarray,
    bounds: np.ndarray,
    worst: np.ndarray,
    rows: np.ndarray,
    costs: np.ndarray,
) -> None:
    """From each end, or else each start, offer the other side's near ones to the ends' shortlists.

    That side lies in `order`, by frame and then x. Its frames have `times_s` and `bounds`, and if
    it is the ends, `worst` is the highest cost on a shortlist of each frame.
    """
    for own, here in enumerate(ends if from_ends else starts):
        if moving and here.velocity == 0:
            continue
        before_s = _LONGEST_OVERLAP_S if from_ends else LONGEST_GAP_S
        for frame in range(np.searchsorted(times_s, here.time_s - before_s - _SLACK), len(times_s)):
            ahead_s = times_s[frame] - here.time_s
            if ahead_s > LONGEST_GAP_S + _LONGEST_OVERLAP_S - before_s + _SLACK:
                break
            way = ahead_s * here.velocity * moving
            gate = (_GATE_M + _GATE_SHARE * norm(way)) / (1 - _GATE_SHARE)
            to_beat = costs[own, -1] if from_ends else worst[frame]
            radius = min(gate, to_beat - _GAP_COST_MPS * abs(ahead_s)) + _SLACK
            first, stop = bounds[frame], bounds[frame + 1]
            sweep, centre = Sweep(order[first:stop], centres[first:stop]), here.centre + way
            for place in window(sweep, centre, radius):
                if abs(sweep.centres[place].imag - centre.imag) <= radius:
                    a, b = (own, sweep.rows[place]) if from_ends else (sweep.rows[place], own)
                    if b > a and b not in rows[a]:
                        _offer(ends[a], starts[b], b, Shortlist(rows[a], costs[a]))


@step
def _offer(end: Any, start: Any, row: int, shortlist: Shortlist) -> None:
    gap_s, moved = start.time_s - end.time_s, start.centre - end.centre
    miss = min(norm(moved - gap_s * end.velocity), norm(moved - gap_s * start.velocity))
    miss = min(miss, norm(moved))
    in_time = start.time_s >= end.time_s - _LONGEST_OVERLAP_S and gap_s <= LONGEST_GAP_S
    in_gate = miss < _GATE_M + _GATE_SHARE * norm(moved)
    if in_time and start.last_s > end.last_s and in_gate and _may_follow(end, start):
        offer(shortlist, row, miss + _GAP_COST_MPS * abs(gap_s))


@kernel
def _may_all_follow(ends: np.ndarray, starts: np.ndarray) -> np.ndarray:
    allowed = np.full(len(ends), False)
    for row in range(len(ends)):
        allowed[row] = _may_follow(ends[row], starts[row])
    return allowed


@step
def _may_follow(end: Any, start: Any) -> bool:
    """Whether a start is at the height that an end leads to, and neither rides the other."""
    miss = _rise_miss(start.z - end.z, start.time_s - end.time_s, end.climb, start.climb)
    reach = (end.height + start.height) / 2 + _LEVEL_M + _SLOPE * norm(start.centre - end.centre)
    return miss < reach and not is_riding(end, start)


@step
def _rise_miss(rise: Any, gap_s: Any, leaving: Any, arriving: Any) -> Any:
    """The metres of a rise that neither staying level nor both sides' climb explains."""
    return np.minimum(np.abs(rise), np.abs(rise - gap_s * (leaving + arriving) / 2))
