"""Each track's whole life: a row for every frame, also in its gaps and a little past its ends."""

from dataclasses import dataclass

import numpy as np

from grae3dmot.core.boxes import Columns
from grae3dmot.core.names import UNKNOWN
from grae3dmot.tracking.engine.state import LENGTH
from grae3dmot.tracking.offline.recording import Recording
from grae3dmot.tracking.offline.smoother import (
    ACCELERATION,
    POSITION,
    VELOCITY,
    Penalties,
    derivative,
    differences,
    smoothed,
)
from grae3dmot.tracking.offline.spans import Spans
from grae3dmot.tracking.offline.tracklets import Tracklets

_MARGIN_S = 3.0  # a sure track may be carried this far past its first and last detections
# The weights of a first smoothing, which only the features read, beside about 1 for a detection.
LEAST_WEIGHT = 0.2  # on a detection that nobody believes
_HINT_WEIGHT = 0.003  # on the passes' velocity
_STIFFNESS, _SMALL_STIFFNESS, _SMALL_M = 0.15, 0.3, 1.5  # on acceleration, by the object's length


@dataclass
class TrackSummaries(Columns):
    """What holds for a whole track, with a row for each of T tracks."""

    lengths: np.ndarray  # its number of frames
    classes: np.ndarray
    class_shares: np.ndarray  # of the votes, for that class
    sizes: np.ndarray  # (T, 3) a first estimate
    confidences: np.ndarray  # the passes' mean
    ranks: np.ndarray  # the means of its detections
    scores: np.ndarray


@dataclass
class TrackRows(Columns):
    """A row for each frame of each track, with a first estimate of its motion."""

    frames: np.ndarray
    observations: np.ndarray  # the nearest in time
    detected: np.ndarray  # whether that one is of this frame
    centres: np.ndarray
    velocities: np.ndarray


def lives_of(tracklets: Tracklets, recording: Recording) -> tuple[TrackSummaries, TrackRows]:
    """Turn linked tracklets into tracks. The surer a track is, the further its rows reach."""
    (seen, spans), times_s = tracklets, recording.times_s
    weights = seen.confidences * (0.1 + seen.ranks) + 1e-3
    confidence = spans.mean(seen.confidences)
    sizes = np.exp(spans.mean(np.log(seen.sizes), weights))
    margin_s = _MARGIN_S * (2.5 * confidence - 0.5).clip(0, 1)
    first = times_s.searchsorted(times_s[seen.frames[spans.first]] - margin_s)
    stop = times_s.searchsorted(times_s[seen.frames[spans.last]] + margin_s, "right")
    lives = Spans(stop - first)
    frames = first[lives.tracks] + lives.steps()
    own = np.full(len(frames), -1)
    own[(lives.first - first)[spans.tracks] + seen.frames] = np.arange(len(seen))
    detected, now = own >= 0, times_s[frames]
    before, after = lives.nearest(detected)
    own = own[np.where(now - now[before] <= now[after] - now, before, after)]

    centres, velocities = first_paths(
        lives,
        now,
        seen.centres[own],
        detected * (LEAST_WEIGHT + weights[own]),
        seen.tracked_velocities.mean(1)[own],
        sizes[:, LENGTH],
    )
    classes, class_shares = _classes(tracklets, recording.roles)
    tracks = TrackSummaries(
        lengths=lives.lengths,
        classes=classes,
        class_shares=class_shares,
        sizes=sizes,
        confidences=confidence,
        ranks=spans.mean(seen.ranks),
        scores=spans.mean(seen.scores),
    )
    return tracks, TrackRows(
        frames=frames,
        observations=own,
        detected=detected,
        centres=centres,
        velocities=velocities,
    )


def first_paths(
    spans: Spans,
    times_s: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    hints: np.ndarray,
    lengths_m: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Smooth (N,) weighted centres without a network, and give each row's centre and velocity.

    `hints` (N,) are the online tracker's velocities, and `lengths_m` (T,) the objects' lengths.
    """
    origins = centres[spans.first][spans.tracks]  # map coordinates would cost precision
    targets, strengths = np.zeros((len(centres), 3), complex), np.empty((len(centres), 3))
    targets[:, POSITION], strengths[:, POSITION] = centres - origins, weights
    targets[:, VELOCITY], strengths[:, VELOCITY] = hints, _HINT_WEIGHT
    stiffness = np.where(lengths_m > _SMALL_M, _STIFFNESS, _SMALL_STIFFNESS)
    strengths[:, ACCELERATION] = stiffness[spans.tracks]
    orders, stencils = np.array([POSITION, VELOCITY, ACCELERATION]), differences(spans, times_s)
    penalties = Penalties(orders, np.ones_like(targets), targets, strengths[..., None].repeat(2, 2))
    path = smoothed(penalties, stencils)
    return origins + path, derivative(path, stencils, VELOCITY)


def _classes(tracklets: Tracklets, roles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The class that the passes give a track the most, and its share of their votes.

    Votes for `unknown` count only where there are no others.
    """
    seen, spans = tracklets
    count = seen.classes.max() + 1
    keys, inverse = np.unique(spans.tracks[:, None] * count + seen.classes, return_inverse=True)
    votes = np.bincount(
        inverse.ravel(), np.repeat((seen.confidences + 0.01) / (1.1 - seen.ranks), 2)
    )
    options = Spans(np.bincount(keys // count))
    known = roles[keys % count] != UNKNOWN
    votes *= known == options.max(known)[options.tracks]
    best = np.lexsort((-votes, options.tracks))[options.first]
    return keys[best] % count, votes[best] / options.sum(votes)
