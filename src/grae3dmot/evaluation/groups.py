"""Many scenes' boxes in one array, for metrics that match centres. A group is a scene's class."""

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene

MATCH_DISTANCE_M = 2.0


def end_to_end(scenes: list[Scene], boxes: list[Boxes]) -> Boxes:
    """Each scene's boxes as those of one long scene, in which no two scenes share an id."""
    frame, identity, parts = 0, 0, []
    for scene, own in zip(scenes, boxes, strict=True):
        distinct, ids = np.unique(own.ids, return_inverse=True)
        parts.append(own.with_(frames=own.frames + frame, ids=ids + identity))
        frame, identity = frame + len(scene), identity + len(distinct)
    return Boxes.concatenate(parts)


def stack(scenes: list[Boxes], class_count: int) -> tuple[Boxes, np.ndarray, np.ndarray]:
    """All boxes sorted by group and frame, their groups, and identities numbered across groups."""
    boxes = Boxes.concatenate(scenes)
    groups = (
        np.repeat(np.arange(len(scenes)), [len(s) for s in scenes]) * class_count + boxes.classes
    )
    order = np.lexsort((boxes.frames, groups))
    boxes, groups = boxes[order], groups[order]
    keys = groups * (boxes.ids.max(initial=0) + 1) + boxes.ids
    return boxes, groups, np.unique(keys, return_inverse=True)[1]
