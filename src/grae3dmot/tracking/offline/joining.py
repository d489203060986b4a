"""Joining pieces into whole tracks: the candidates, their features, and the choice."""

from collections.abc import Iterator

import numpy as np

from grae3dmot.core.compiled import kernel
from grae3dmot.core.scalars import norm
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.core.spatial.sweep import clear, offer, shortlist_of
from grae3dmot.tracking.offline.pieces import LONGEST_GAP_S, Pieces, chains, pieces_of, successors
from grae3dmot.tracking.offline.recording import Features, Recording, half_logit, squashed, unit
from grae3dmot.tracking.offline.sightings import BACKWARD, FORWARD, Sightings

_LONGEST_OVERLAP_S = 1.5
_HOPEFUL = 0.1  # a piece with less worth is joined only as a pass has joined it
_CANDIDATES = 3
_BATCH = 5000
_LEAST_CHANCE = 0.5


class Joins:
    """The candidates for joining the end of an `earlier` piece to the start of a `later` one."""

    def __init__(self, pieces: Pieces, recording: Recording) -> None:
        (seen, runs), self._recording = pieces, recording
        self._pieces, self._ends, self._starts = pieces, seen[runs.last], seen[runs.first]
        times_s = recording.times_s[np.array([self._starts.frames, self._ends.frames])]
        hopeful = np.flatnonzero(runs.max(seen.worth) > _HOPEFUL)
        ends, starts = self._ends[hopeful], self._starts[hopeful]
        near = _near(
            times_s[0, hopeful],
            times_s[1, hopeful],
            np.array([ends.tracked_centres[:, FORWARD], ends.tracked_velocities[:, FORWARD]]),
            np.array([starts.tracked_centres[:, BACKWARD], starts.tracked_velocities[:, BACKWARD]]),
        )
        pairs = [(np.repeat(hopeful, _CANDIDATES), np.append(hopeful, -1)[near.ravel()])]
        order = np.argsort(seen.frames, kind="stable")
        owners = np.append(runs.tracks[order], -1)
        pairs += [(owners[:-1], owners[successors(ids[order])]) for ids in seen.ids.T]
        a, b = map(np.concatenate, zip(*pairs, strict=True))
        allowed = (b >= 0) & (times_s[:, a] < times_s[:, b]).all(0)
        allowed &= times_s[0, b] - times_s[1, a] >= -_LONGEST_OVERLAP_S
        if not recording.merge_classes:
            allowed &= self._ends.classes[a, FORWARD] == self._starts.classes[b, FORWARD]
        self.earlier, self.later = np.divmod(np.unique((a * len(runs) + b)[allowed]), len(runs))
        self._gaps_s = times_s[0, self.later] - times_s[1, self.earlier]
        self._lives_s = times_s[1] - times_s[0]
        ids = self._ends.ids[self.earlier]
        # How many passes have both on one track.
        self.votes = ((ids == self._starts.ids[self.later]) & (ids >= 0)).sum(1)

    def features(self) -> Iterator[Features]:
        """Of some candidates at a time, which bounds their memory."""
        (seen, runs), weights = self._pieces, self._pieces.seen.worth + 0.01
        places, sizes = runs.mean(seen.centres, weights), runs.mean(np.log(seen.sizes), weights)
        worth, hits = half_logit(runs.mean(seen.worth)), np.log(np.minimum(runs.lengths, 50)) / 2
        lives = np.log(np.minimum(self._lives_s, 10) + 0.25) / 2
        misses = self._starts.tracked_centres[self.later, BACKWARD]
        misses -= self._ends.tracked_centres[self.earlier, FORWARD]
        misses -= self._gaps_s / 2 * self._ends.tracked_velocities[self.earlier, FORWARD]
        misses -= self._gaps_s / 2 * self._starts.tracked_velocities[self.later, BACKWARD]
        costs, least = abs(misses) + 0.5 * abs(self._gaps_s), np.full((2, len(runs)), np.inf)
        np.minimum.at(least[0], self.earlier, costs)
        np.minimum.at(least[1], self.later, costs)
        for first in range(0, len(costs), _BATCH):
            some = slice(first, first + _BATCH)
            a, b, cost = self.earlier[some], self.later[some], costs[some]
            end, start = self._ends[a], self._starts[b]
            unturn = np.where(hits[a] >= hits[b], end.headings, start.headings).conj()
            resize = np.arcsinh(abs(sizes[a] - sizes[b]) * 10).T
            ray = self._recording.rays(end.centres, end.frames)
            yield {
                **self._recording.features,
                **_step_features(end, start, self._gaps_s[some], hits[a] >= hits[b], unturn),
                **squashed("miss", misses[some] * unturn, 0.25),
                **squashed("miss_in_depth", misses[some] * unit(ray).conj() * (ray != 0), 0.25),
                **squashed("apart", (places[b] - places[a]) * unturn, 0.25),
                **dict(
                    zip(("length_change", "width_change", "height_change"), resize, strict=True)
                ),
                "log_length": (sizes[a, 0] + sizes[b, 0]) / 2,
                "range": np.minimum(abs(ray), 80) / 20,
                "one_vote": self.votes[some] >= 1,
                "two_votes": self.votes[some] == 2,
                **_both("worth", worth[a], worth[b]),
                **_both("hits", hits[a], hits[b]),
                **_both("life", lives[a], lives[b]),
                **_both("lag", np.arcsinh(cost - least[0, a]), np.arcsinh(cost - least[1, b])),
            }

    def made(self, chances: np.ndarray) -> Pieces:
        """The pieces after the likeliest joins. Of two as likely, the shorter one is made."""
        seen, runs = self._pieces
        gains = chances - _LEAST_CHANCE - 0.01 * abs(self._gaps_s)
        chosen, following = best_matching(self.earlier, self.later, gains), np.full(len(runs), -1)
        following[self.earlier[chosen]] = self.later[chosen]
        return pieces_of(seen, chains(following)[runs.tracks])


def _step_features(
    end: Sightings, start: Sightings, gaps_s: np.ndarray, longer: np.ndarray, unturn: np.ndarray
) -> Features:
    """`longer` says that the earlier piece is, and so knows its velocity better."""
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
        "rise": np.arcsinh(abs(start.z - end.z) * 4),
        "same_class": end.classes[:, FORWARD] == start.classes[:, BACKWARD],
        **_both("end_worth", half_logit(end.worth), half_logit(start.worth)),
        **_both("end_rank", end.ranks * 2, start.ranks * 2),
    }


def _both(name: str, earlier: np.ndarray, later: np.ndarray) -> Features:
    low, high = np.minimum(earlier, later), np.maximum(earlier, later)
    return {f"lower_{name}": low, f"higher_{name}": high}


@kernel
def _near(
    starts_s: np.ndarray, ends_s: np.ndarray, ends: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """For each end the starts that fit it best, or -1. Both have a row of centres and one of
    velocities, and `starts_s` rises."""
    found, shortlist = np.full((len(ends_s), _CANDIDATES), -1), shortlist_of(_CANDIDATES)
    for a in range(len(ends_s)):
        clear(shortlist)
        low, high = a + 1, len(starts_s)
        while low < high:
            middle = (low + high) // 2
            early = starts_s[middle] < ends_s[a] - _LONGEST_OVERLAP_S
            low, high = (middle + 1, high) if early else (low, middle)
        for b in range(low, len(starts_s)):
            gap_s, moved = starts_s[b] - ends_s[a], starts[0, b] - ends[0, a]
            if gap_s > LONGEST_GAP_S:
                break
            miss = min(norm(moved - gap_s * ends[1, a]), norm(moved - gap_s * starts[1, b]))
            miss = min(miss, norm(moved))
            if ends_s[b] > ends_s[a] and miss < 4 + 0.3 * norm(moved):
                offer(shortlist, b, miss + 0.5 * abs(gap_s))
        for place in range(_CANDIDATES):
            found[a, place] = shortlist.rows[place]
    return found
