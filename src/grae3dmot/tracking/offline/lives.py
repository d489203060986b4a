"""Each track's whole life: a row for every frame, also in its gaps and a little past its ends."""

from dataclasses import dataclass

import numpy as np

from grae3dmot.core.boxes import Columns
from grae3dmot.tracking.engine.state import LENGTH
from grae3dmot.tracking.offline.pieces import Pieces
from grae3dmot.tracking.offline.recording import Recording
from grae3dmot.tracking.offline.runs import Runs
from grae3dmot.tracking.offline.smoother import (
    ACCELERATION,
    POSITION,
    VELOCITY,
    Wishes,
    derivative,
    differences,
    smoothed,
)

_MARGIN_S = 3.0  # a sure track may be carried this far past its first and last detections


@dataclass
class Tracks(Columns):
    """A row a track."""

    lengths: np.ndarray  # its number of frames
    classes: np.ndarray
    class_shares: np.ndarray  # of the votes, for that class
    sizes: np.ndarray  # (T, 3) a first estimate
    worth: np.ndarray  # the passes' mean confidence
    ranks: np.ndarray  # the means of its detections
    scores: np.ndarray


@dataclass
class Rows(Columns):
    """A row for each frame of each track, with a first estimate of its motion."""

    frames: np.ndarray
    sightings: np.ndarray  # the nearest in time
    detected: np.ndarray  # whether that one is of this frame
    centres: np.ndarray
    velocities: np.ndarray


def lives_of(pieces: Pieces, recording: Recording) -> tuple[Tracks, Rows]:
    (seen, runs), times_s = pieces, recording.times_s
    weights = seen.worth * (0.1 + seen.ranks) + 1e-3
    worth = runs.mean(seen.worth)
    sizes = np.exp(runs.mean(np.log(seen.sizes), weights))
    margin_s = _MARGIN_S * (2.5 * worth - 0.5).clip(0, 1)
    first = times_s.searchsorted(times_s[seen.frames[runs.first]] - margin_s)
    stop = times_s.searchsorted(times_s[seen.frames[runs.last]] + margin_s, "right")
    lives = Runs(stop - first)
    frames = first[lives.tracks] + lives.steps()
    own = np.full(len(frames), -1)
    own[(lives.first - first)[runs.tracks] + seen.frames] = np.arange(len(seen))
    detected, now = own >= 0, times_s[frames]
    before, after = lives.nearest(detected)
    own = own[np.where(now - now[before] <= now[after] - now, before, after)]

    # Paths are solved for as offsets, since map coordinates would cost precision.
    origins = seen.centres[runs.first][lives.tracks]
    zero, stiffness = np.zeros(len(frames)), np.where(sizes[:, LENGTH] > 1.5, 0.15, 0.3)
    hints = seen.tracked_velocities.mean(1)[own]
    strengths = detected * (0.2 + weights[own]), zero + 0.003, stiffness[lives.tracks]
    wishes = Wishes(
        np.array([POSITION, VELOCITY, ACCELERATION]),
        np.ones((len(frames), 3), complex),
        np.column_stack([seen.centres[own] - origins, hints, zero]),
        np.column_stack(strengths)[..., None].repeat(2, -1),
    )
    taps = differences(lives, now)
    path = smoothed(wishes, taps)
    means = runs.mean(seen.ranks), runs.mean(seen.scores)
    tracks = Tracks(lives.lengths, *_classes(pieces), sizes, worth, *means)
    return tracks, Rows(frames, own, detected, origins + path, derivative(path, taps, VELOCITY))


def _classes(pieces: Pieces) -> tuple[np.ndarray, np.ndarray]:
    """The class that the passes give a track the most, and its share of their votes."""
    seen, runs = pieces
    count = seen.classes.max() + 1
    keys, inverse = np.unique(runs.tracks[:, None] * count + seen.classes, return_inverse=True)
    votes = np.bincount(inverse.ravel(), np.repeat((seen.worth + 0.01) / (1.1 - seen.ranks), 2))
    options = Runs(np.bincount(keys // count))
    best = np.lexsort((-votes, options.tracks))[options.first]
    return keys[best] % count, votes[best] / options.sum(votes)
