"""Non-maximum suppression: of several boxes on one object, the best one stays."""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.names import RIDDEN, RIDER, UNKNOWN
from grae3dmot.core.scalars import squared
from grae3dmot.core.spatial.overlap import shared_area
from grae3dmot.core.spatial.sweep import sorted_rows, sweep_of, window
from grae3dmot.tracking.engine.state import DETECTION, HEIGHT, LENGTH, WIDTH, Row

_LONG_REACH_M = 10.0  # longer boxes are rare, and would widen every search
_OTHER_CLASS_IOU = 0.4  # at least, for boxes of two classes to be on one object


@step
def best_first(boxes: np.ndarray, rules: Row) -> np.ndarray:
    """The boxes that reach `min_score`. Ties are broken by shape before place, so the order
    depends on neither the input's nor the map's orientation."""
    keys, count = np.empty((len(boxes), 10)), 0
    for row, box in enumerate(boxes):
        group = 0.0 if rules.merge_classes else float(box.class_id)
        shape = box.sizes[LENGTH], box.sizes[WIDTH], box.sizes[HEIGHT], box.z
        place = box.centre.real, box.centre.imag, box.yaw, float(box.kind)
        for column, key in enumerate((-box.score, group) + shape + place):  # noqa: RUF005
            keys[row, column] = key
        count += box.score >= rules.min_score
    order, ordered = sorted_rows(keys), np.zeros(count, DETECTION)
    for row in range(count):
        ordered[row] = boxes[order[row]]
    return ordered


@step
def without_duplicates(boxes: np.ndarray, rules: Row) -> np.ndarray:
    """NMS on boxes that are sorted best first, in place. A kept box notes a rival class."""
    if rules.nms_iou >= 1:
        return boxes
    sweep, reach = sweep_of(boxes), np.full(len(boxes), 0.0)
    kept, long_rows = np.full(len(boxes), 0), np.full(len(boxes), 0)
    long_count, usual_reach = 0, 0.0
    for row, box in enumerate(boxes):
        reach[row] = math.sqrt(box.sizes[LENGTH] ** 2 + box.sizes[WIDTH] ** 2) / 2
        near, owner = window(sweep, box.centre, reach[row] + usual_reach), row
        for place in range(near.start - long_count, near.stop):
            other = sweep.rows[place] if place >= near.start else long_rows[near.start - place - 1]
            if other < owner and kept[other] and _repeats(box, boxes[other], rules):
                owner = other
        better = boxes[owner]
        if owner == row:
            kept[row] = 1
            if reach[row] > _LONG_REACH_M:
                long_rows[long_count] = row
                long_count += 1
            else:
                usual_reach = max(usual_reach, reach[row])
        elif better.class_id != box.class_id and better.rival_class < 0 and box.role != UNKNOWN:
            better.rival_class, better.rival_kind = box.class_id, box.kind
            better.rival_score = box.score
    return compacted(boxes, kept)


@step
def _repeats(box: Row, better: Row, rules: Row) -> bool:
    """Whether a box is a second one on the better box's object. Notes its overlap if not."""
    limit, reach = rules.nms_iou, box.sizes[LENGTH] + better.sizes[LENGTH]
    reach += box.sizes[WIDTH] + better.sizes[WIDTH]
    if 4 * squared(better.centre - box.centre) > reach**2:
        return False
    if box.class_id != better.class_id:
        merges = rules.merge_classes and not is_riding(box, better)
        limit = max(limit, _OTHER_CLASS_IOU) if merges else np.inf
    area, other = box.sizes[LENGTH] * box.sizes[WIDTH], better.sizes[LENGTH] * better.sizes[WIDTH]
    if min(area, other) <= limit * max(area, other) or not on_one_level(box, better, rules):
        return False
    unturn = better.heading.conjugate()
    shared = shared_area(
        (box.centre - better.centre) * unturn,
        box.heading * unturn,
        box.sizes[LENGTH],
        box.sizes[WIDTH],
        better.sizes[LENGTH] / 2,
        better.sizes[WIDTH] / 2,
    )
    box.overlap = max(box.overlap, shared / (area + other - shared))
    return shared > limit * (area + other - shared)


@step
def is_riding(box: Row, other: Row) -> bool:
    """Whether one box's class is a rider and the other's something to ride."""
    return min(box.role, other.role) == RIDER and max(box.role, other.role) == RIDDEN


@step
def on_one_level(box: Row, other: Row, rules: Row) -> bool:
    """Whether neither box is above the other."""
    reach = (box.sizes[HEIGHT] + other.sizes[HEIGHT]) / 2
    return not rules.use_height or abs(box.z - other.z) < reach


@step
def compacted(boxes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Move the boxes that are marked as kept to the front, and give those."""
    count = 0
    for row in range(len(boxes)):
        if kept[row]:
            boxes[count] = boxes[row]
            count += 1
    return boxes[:count]
