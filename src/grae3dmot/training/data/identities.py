"""Which label each detection stands for."""

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.core.spatial.overlap import ground_iou
from grae3dmot.core.spatial.search import touching

HIT_DISTANCE_M = 2.0  # within which nuScenes' evaluator matches a track to a label
FOLLOWED_M = 6.0  # a track further from its object has lost it, and its error teaches nothing


def by_overlap(detections: Boxes, labels: Boxes) -> np.ndarray:
    """The paper's rule: the label row of an optimal same-class assignment on IoU; -1 for none."""
    i, j = touching(detections.geometry, detections.frames, labels.geometry, labels.frames)
    gain = ground_iou(detections.geometry[i], labels.geometry[j]) - 1e-9
    chosen = best_matching(i, j, gain * (detections.classes[i] == labels.classes[j]))
    rows = np.full(len(detections), -1)
    rows[i[chosen]] = j[chosen]
    return rows


def by_object(detections: Boxes, labels: Boxes) -> np.ndarray:
    """The label row of the object that a detection is on, even if it is off or of another class.

    A label gets at most one detection of each class.
    """
    grown = labels.geometry.copy()
    grown[:, 3] += 2 * HIT_DISTANCE_M
    i, j = touching(detections.geometry, detections.frames, grown, labels.frames)
    iou = ground_iou(detections.geometry[i], labels.geometry[j])
    distance = abs(as_complex(detections.xy[i] - labels.xy[j]))
    same = detections.classes[i] == labels.classes[j]
    allowed = np.where(same, (iou > 0.1) | (distance < 0.75 * HIT_DISTANCE_M), iou > 0.25)
    gain = (iou + np.exp(-distance) + 0.5 * detections.scores[i] + 0.5 * same) * allowed
    class_count = detections.classes.max(initial=0) + 1
    chosen = best_matching(i, j * class_count + detections.classes[i], gain)
    rows = np.full(len(detections), -1)
    rows[i[chosen]] = j[chosen]
    return rows
