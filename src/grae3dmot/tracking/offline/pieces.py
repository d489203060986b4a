"""Pieces of tracks: chains of sightings that are taken to be one object."""

from typing import NamedTuple

import numpy as np

from grae3dmot.tracking.offline.recording import Recording
from grae3dmot.tracking.offline.runs import Runs
from grae3dmot.tracking.offline.sightings import Sightings

LONGEST_GAP_S = 10.0
_SURE_GAP_S = 0.6


class Pieces(NamedTuple):
    seen: Sightings  # piece by piece
    runs: Runs


def successors(ids: np.ndarray) -> np.ndarray:
    """For rows in frame order, the next one with the same id; -1 for none."""
    order, following = np.argsort(ids, kind="stable"), np.full(len(ids), -1)
    same = (np.diff(ids[order]) == 0) & (ids[order[1:]] >= 0)
    following[order[:-1][same]] = order[1:][same]
    return following


def chains(following: np.ndarray) -> np.ndarray:
    """For each item, the last one that `following` leads to."""
    ends = np.where(following < 0, np.arange(len(following)), following)
    while not np.array_equal(further := ends[ends], ends):
        ends = further
    return ends


def sure_pieces(seen: Sightings, recording: Recording) -> Pieces:
    """What both passes agree on. Another tracker's ids come first, between likely boxes."""
    forward, backward, given = map(successors, (*seen.ids.T, seen.given_ids))
    times_s, likely = recording.times_s[seen.frames], seen.worth > 0.5
    sure = (forward == backward) & (times_s[forward] - times_s <= _SURE_GAP_S)
    sure &= seen.given_ids[forward] == seen.given_ids
    trusted = (given >= 0) & likely & likely[given] & (times_s[given] - times_s <= LONGEST_GAP_S)
    return pieces_of(seen, chains(np.select([trusted, sure], [given, forward], -1)))


def pieces_of(seen: Sightings, numbers: np.ndarray) -> Pieces:
    """By their first frame. Of a piece's sightings in one frame, the worthiest stays."""
    first = np.full(numbers.max() + 1, seen.frames.max())
    np.minimum.at(first, numbers, seen.frames)
    order = np.lexsort((-seen.worth, seen.frames, numbers, first[numbers]))
    starts = np.diff(numbers[order], prepend=-1) != 0
    kept = starts | (np.diff(seen.frames[order], prepend=-1) != 0)
    return Pieces(seen[order[kept]], Runs(np.bincount(np.cumsum(starts[kept]) - 1)))
