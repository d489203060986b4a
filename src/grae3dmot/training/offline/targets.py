"""What the labels say about joins and rows."""

from dataclasses import dataclass

import numpy as np

from grae3dmot.core.boxes import IGNORED, Boxes, Columns
from grae3dmot.core.spatial.geometry import as_complex, wrap
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.core.spatial.search import pairs_within
from grae3dmot.tracking.offline.hindsight import Batch
from grae3dmot.tracking.offline.joining import Joins
from grae3dmot.tracking.offline.pieces import Pieces
from grae3dmot.training.data.clip import Clip
from grae3dmot.training.data.identities import HIT_DISTANCE_M

_FOLLOWED_M = 6.0


@dataclass
class Truth(Columns):
    """The label of the object that each row's track is on."""

    known: np.ndarray
    centres: np.ndarray  # as offsets from the track's origin
    velocities: np.ndarray  # NaN where unknown
    attitudes: np.ndarray
    log_sizes: np.ndarray


def join_targets(clip: Clip, pieces: Pieces, joins: Joins) -> np.ndarray:
    """(E, 2): whether two pieces end and start on one object, and the weight of that verdict.

    Nothing says whether two false pieces are one thing, so there the passes' word counts.
    """
    seen, runs = pieces
    objects = clip.objects[seen.rows]
    before, after = runs.nearest(objects >= 0)
    labelled = runs.sum(objects >= 0) >= 0.2 * runs.lengths
    ends = np.where(labelled, objects[before[runs.last] % len(seen)], -1)[joins.earlier]
    starts = np.where(labelled, objects[after[runs.first] % len(seen)], -1)[joins.later]
    false = (ends < 0) & (starts < 0)
    worth = runs.max(seen.worth)
    weights = 0.1 + np.sqrt(worth[joins.earlier] * worth[joins.later])
    weights *= np.where((ends < 0) | (starts < 0), 0.3, 1)
    by_votes = np.array([0, 0.7, 1])[joins.votes]
    return np.column_stack([np.where(false, by_votes, ends == starts), weights])


def truth_of(clip: Clip, batch: Batch) -> Truth:
    """A row follows the object of the nearest detection that is on one."""
    runs, frames, yaw = batch.runs, batch.rows.frames, batch.evidence.attitude_targets[:, 0].imag
    objects = np.where(batch.rows.detected, clip.objects[batch.seen.rows], -1)
    labels, (before, after) = clip.labels, runs.nearest(objects >= 0)
    rows = np.arange(len(frames))
    followed = objects[np.where(rows - before <= after - rows, before, after) % len(rows)]
    followed[(runs.max(objects) < 0)[runs.tracks]] = -1
    table = np.full((labels.ids.max() + 2, len(clip.times_s)), -1)
    table[labels.ids, labels.frames] = np.arange(len(labels))
    found = table[followed, frames]
    labels = labels[found]
    true = as_complex(labels.geometry)
    return Truth(
        (found >= 0) & (abs(true - batch.rows.centres) < _FOLLOWED_M),
        true - batch.evidence.origins,
        as_complex(labels.velocities),
        labels.geometry[:, 2] + 1j * (yaw + wrap(labels.geometry[:, 6] - yaw, np.pi)),
        np.log(labels.geometry[:, 3:6]),
    )


def verdicts(clip: Clip, tracks: Boxes) -> np.ndarray:
    """(N, 2): each row's closeness to the label that an evaluator would give it, from 1 down to 0
    for none, and whether that verdict counts.

    Of two tracks on one object, the one that follows it longer is right.
    """
    labels = clip.labels
    count = max(labels.classes.max(), tracks.classes.max()) + 1
    cells = [boxes.frames * count + boxes.classes for boxes in (tracks, labels)]
    i, j, distance = pairs_within(tracks.xy, cells[0], labels.xy, cells[1], HIT_DISTANCE_M)
    closeness = 1 - distance / HIT_DISTANCE_M
    links = np.unique(tracks.ids[i] * len(labels) + labels.ids[j], return_inverse=True)[1]
    together = np.bincount(links, (closeness + 0.2) * tracks.scores[i])[links]
    most = np.zeros(labels.ids.max() + 1)
    np.maximum.at(most, labels.ids[j], together)
    chosen = best_matching(i, j, closeness + 0.2 + 2 * together / (most[labels.ids[j]] + 1e-9))
    i, j = i[chosen], j[chosen]

    ego = clip.ego[tracks.frames]
    bearing = np.angle(as_complex(tracks.xy - ego[:, :2]) * np.exp(-1j * ego[:, 2]))
    found = np.zeros((len(tracks), 2), np.float32)
    found[:, 1] = ~tracks.flagged(IGNORED) & (abs(bearing) <= clip.half_view)
    found[i, 0], found[i, 1] = closeness[chosen], ~labels.flagged(IGNORED)[j]
    return found
