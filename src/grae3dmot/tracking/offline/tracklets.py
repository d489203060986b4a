"""Tracklets: chains of observations that are taken to be one object."""

from typing import NamedTuple

import numpy as np

from grae3dmot.tracking.offline.passes import Observations
from grae3dmot.tracking.offline.recording import Recording
from grae3dmot.tracking.offline.spans import Spans

LONGEST_GAP_S = 10.0  # that a track may go undetected
_AGREED_GAP_S = 0.6  # one frame at 2 Hz; across more, the network decides even if the passes agree
_LIKELY = 0.5  # the confidence from which another tracker's ids are followed


class Tracklets(NamedTuple):
    """Observations that lie tracklet by tracklet, and where each tracklet lies among them."""

    seen: Observations  # each tracklet's in the order of time
    spans: Spans


def successors(ids: np.ndarray) -> np.ndarray:
    """For rows in frame order, find the next one with the same id, or -1."""
    order, following = np.argsort(ids, kind="stable"), np.full(len(ids), -1)
    same = (np.diff(ids[order]) == 0) & (ids[order[1:]] >= 0)
    following[order[:-1][same]] = order[1:][same]
    return following


def chains(following: np.ndarray) -> np.ndarray:
    """For each item, find the last one that `following` leads to."""
    ends = np.where(following < 0, np.arange(len(following)), following)
    while not np.array_equal(further := ends[ends], ends):
        ends = further
    return ends


def agreed_tracklets(seen: Observations, recording: Recording) -> Tracklets:
    """Chain what both passes agree on. Another tracker's ids come first, between likely boxes."""
    forward, backward, given = map(successors, (*seen.ids.T, seen.given_ids))
    times_s, likely = recording.times_s[seen.frames], seen.confidences > _LIKELY
    agreed = (forward == backward) & (times_s[forward] - times_s <= _AGREED_GAP_S)
    agreed &= seen.given_ids[forward] == seen.given_ids
    trusted = (given >= 0) & likely & likely[given] & (times_s[given] - times_s <= LONGEST_GAP_S)
    return tracklets_of(seen, chains(np.select([trusted, agreed], [given, forward], -1)))


def tracklets_of(seen: Observations, numbers: np.ndarray) -> Tracklets:
    """Group by `numbers`, in the order of first frames. A frame keeps its likeliest observation."""
    first = np.full(numbers.max() + 1, seen.frames.max())
    np.minimum.at(first, numbers, seen.frames)
    order = np.lexsort((-seen.confidences, seen.frames, numbers, first[numbers]))
    starts = np.diff(numbers[order], prepend=-1) != 0
    kept = starts | (np.diff(seen.frames[order], prepend=-1) != 0)
    return Tracklets(seen[order[kept]], Spans(np.bincount(np.cumsum(starts[kept]) - 1)))
