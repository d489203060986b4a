"""Which tracks are faulty, by the labels. docs/reference/review.md gives the same in words."""

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.metrics.hota import RowMatches
from grae3dmot.evaluation.report import labels_of
from grae3dmot.reviewing.evidence import NEAR_M, nearest_boxes
from grae3dmot.reviewing.paths import Paths, commonest

_FOLLOWING_S = 0.9  # a second's frames, with slack for uneven clocks


def faults_of(scene: Scene, paths: Paths) -> dict[str, np.ndarray]:
    """Mark the (T,) tracks that have each fault. A false track has no other."""
    labels, spans, count = labels_of(scene), paths.spans, len(paths.spans)
    matches = matched_labels(scene, paths.boxes)
    rows = np.flatnonzero(matches >= 0)
    tracks, true = spans.tracks[rows], labels[matches[rows]]
    is_real = spans.mean(matches >= 0) >= 0.5

    # A track follows the object that it matches most, and any that it matches for a second.
    pairs, first, frames = np.unique([tracks, true.ids], True, return_counts=True, axis=1)
    is_main = commonest(tracks, true.ids, count)[pairs[0]] == pairs[1]
    follows = is_real[pairs[0]] & (is_main | (frames * paths.step_s >= _FOLLOWING_S))
    followers, objects = pairs[:, follows][
        :, np.argsort(true.frames[first[follows]], kind="stable")
    ]
    later = np.delete(followers, np.unique(objects, return_index=True)[1])

    turned = np.cos(paths.boxes.geometry[rows, 6] - true.geometry[:, 6]) < 0
    return {
        "false": ~is_real,
        "switched": np.bincount(followers, minlength=count) > 1,
        "broken": np.bincount(later, minlength=count) > 0,
        "class": is_real & (commonest(tracks, true.classes, count) != paths.classes),
        "backwards": is_real & (np.bincount(tracks, turned - 0.5, count) > 0),
    }


def missed_objects(groups: Paths, tracks: Boxes) -> np.ndarray:
    """Mark the groups of detections of which at least half are on labels that no track matches."""
    scene, labels = groups.scene, labels_of(groups.scene)
    missed = labels[~np.isin(np.arange(len(labels)), matched_labels(scene, tracks))]
    return groups.spans.mean(nearest_boxes(groups.boxes, missed, 1)[1][:, 0] < NEAR_M) >= 0.5


def matched_labels(scene: Scene, boxes: Boxes) -> np.ndarray:
    """Find each box's row among the labels, or -1: as HOTA does, and then across classes."""
    matches = np.full(len(boxes), -1)
    labels, boxes = (own.with_(sources=np.arange(len(own))) for own in (labels_of(scene), boxes))
    for _ in range(2):
        label, row = RowMatches([labels], [boxes], len(scene.class_names)).matched_sources()
        matches[row] = label
        left = labels[~np.isin(labels.sources, label)], boxes[~np.isin(boxes.sources, row)]
        labels, boxes = (own.with_(classes=0 * own.classes) for own in left)
    return matches
