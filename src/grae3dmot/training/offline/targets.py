"""What the labels say about links and rows."""

from dataclasses import dataclass

import numpy as np

from grae3dmot.core.boxes import IGNORED, NO_HEIGHT, Boxes, Columns
from grae3dmot.core.spatial.geometry import as_complex, wrap
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.core.spatial.search import pairs_within
from grae3dmot.tracking.offline.linking import Links
from grae3dmot.tracking.offline.refiner import TrackBatch
from grae3dmot.tracking.offline.tracklets import Tracklets
from grae3dmot.training.data.clip import Clip
from grae3dmot.training.data.identities import FOLLOWED_M, HIT_DISTANCE_M

_LABELLED_SHARE = 0.2  # of a tracklet's boxes; with fewer on labels, it is false


@dataclass
class Truth(Columns):
    """The label of the object that each row's track is on."""

    known: np.ndarray
    centres: np.ndarray  # as offsets from the track's origin
    velocities: np.ndarray  # NaN where unknown
    attitudes: np.ndarray
    log_sizes: np.ndarray
    has_height: np.ndarray  # whether its z and height may be learned from


def link_targets(clip: Clip, tracklets: Tracklets, links: Links) -> tuple[np.ndarray, np.ndarray]:
    """Say whether each candidate's tracklets end and start on one object, and give it a weight.

    Nothing says whether two false tracklets are one thing, so there the passes' word counts.
    """
    seen, spans = tracklets
    objects = clip.objects[seen.rows]
    before, after = spans.nearest(objects >= 0)
    labelled = spans.sum(objects >= 0) >= _LABELLED_SHARE * spans.lengths
    ends = np.where(labelled, objects[before[spans.last] % len(seen)], -1)[links.earlier]
    starts = np.where(labelled, objects[after[spans.first] % len(seen)], -1)[links.later]
    false = (ends < 0) & (starts < 0)
    confidence = spans.max(seen.confidences)
    weights = 0.1 + np.sqrt(confidence[links.earlier] * confidence[links.later])
    weights *= np.where((ends < 0) | (starts < 0), 0.3, 1)
    by_votes = np.array([0, 0.7, 1])[links.votes]
    return np.where(false, by_votes, ends == starts), weights


def label_rows(clip: Clip, objects: np.ndarray, frames: np.ndarray | int) -> np.ndarray:
    """Find the label of each object in its frame; -1 if it has none, or is itself -1."""
    labels = clip.labels
    table = np.full((labels.ids.max() + 2, len(clip.times_s)), -1)
    table[labels.ids, labels.frames] = np.arange(len(labels))
    return table[objects, frames]


def truth_of(clip: Clip, batch: TrackBatch) -> Truth:
    """Find each row's label, which is that of the nearest detection that is on an object."""
    spans, frames, yaw = batch.spans, batch.rows.frames, batch.inputs.attitude_targets[:, 0].imag
    objects = np.where(batch.rows.detected, clip.objects[batch.seen.rows], -1)
    before, after = spans.nearest(objects >= 0)
    rows = np.arange(len(frames))
    followed = objects[np.where(rows - before <= after - rows, before, after) % len(rows)]
    followed[(spans.max(objects) < 0)[spans.tracks]] = -1
    found = label_rows(clip, followed, frames)
    labels = clip.labels[found]
    true = as_complex(labels.geometry)
    return Truth(
        known=(found >= 0) & (abs(true - batch.rows.centres) < FOLLOWED_M),
        centres=true - batch.inputs.origins,
        velocities=as_complex(labels.velocities),
        attitudes=labels.geometry[:, 2] + 1j * (yaw + wrap(labels.geometry[:, 6] - yaw, np.pi)),
        log_sizes=np.log(labels.geometry[:, 3:6]),
        has_height=~labels.flagged(NO_HEIGHT),
    )


def match_targets(clip: Clip, tracks: Boxes, any_class: bool) -> tuple[np.ndarray, np.ndarray]:
    """Give each row's closeness to the label that an evaluator would match it to, from 1 down to 0
    for none, and whether the evaluator would count the row.

    The label may be of `any_class`, or else only of the row's own. Of two tracks on one object, the
    one that follows it longer is right.
    """
    labels = clip.labels
    count = max(labels.classes.max(), tracks.classes.max()) + 1
    cells = [boxes.frames * count + boxes.classes * (not any_class) for boxes in (tracks, labels)]
    i, j, distance = pairs_within(tracks.xy, cells[0], labels.xy, cells[1], HIT_DISTANCE_M)
    closeness = 1 - distance / HIT_DISTANCE_M
    links = np.unique(tracks.ids[i] * len(labels) + labels.ids[j], return_inverse=True)[1]
    together = np.bincount(links, (closeness + 0.2) * tracks.scores[i])[links]
    most = np.zeros(labels.ids.max() + 1)
    np.maximum.at(most, labels.ids[j], together)
    gains = closeness + 0.2 + 2 * together / (most[labels.ids[j]] + 1e-9)
    chosen = best_matching(i, j, gains + any_class * (tracks.classes[i] == labels.classes[j]))
    i, j = i[chosen], j[chosen]

    ego = clip.ego[tracks.frames]
    bearing = np.angle(as_complex(tracks.xy - ego[:, :2]) * np.exp(-1j * ego[:, 2]))
    found = np.zeros(len(tracks), np.float32)
    counted = ~tracks.flagged(IGNORED) & (abs(bearing) <= clip.half_view)
    found[i], counted[i] = closeness[chosen], ~labels.flagged(IGNORED)[j]
    return found, counted.astype(np.float32)
