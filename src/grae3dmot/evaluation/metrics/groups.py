"""Many scenes' boxes in one array, for metrics that match centres. A group is a scene's class."""

from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.search import first_crowded
from grae3dmot.evaluation.report import labels_of

MATCH_DISTANCE_M = 2.0
# A crush of four people a square metre, each with a label and a row, makes this many.
MAX_PAIRS_PER_BOX = 25


def check_crowding(path: Path, scene: Scene, boxes: Boxes) -> None:
    """Refuse a frame whose labels and boxes are so piled up that matching would not be linear."""
    labels = labels_of(scene)
    boxes = boxes[boxes.frames >= 0]
    if found := first_crowded(labels, boxes, MATCH_DISTANCE_M, MAX_PAIRS_PER_BOX):
        frame, pairs, limit = found
        raise GraeError(
            f"{path}: frame {frame}{f' of {scene.name}' if scene.name else ''} is too crowded to "
            f"score: {pairs:,} pairs of a label and a row lie within {MATCH_DISTANCE_M:g} m, and "
            f"the limit is {limit:,}, or {MAX_PAIRS_PER_BOX} for each of its labels and rows. "
            "Check that both files are in metres, and remove duplicate boxes"
        )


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
