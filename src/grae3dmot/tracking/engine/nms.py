"""From a detector's boxes to the detections of a frame: the world frame, NMS and the weak ones."""

import cmath
import math

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import squared, wrap
from grae3dmot.core.spatial.overlap import shared_area
from grae3dmot.core.spatial.sweep import sorted_rows, sweep_of, window
from grae3dmot.tracking.engine.state import DETECTION, HEIGHT, LENGTH, WIDTH, Row, rules_row
from grae3dmot.tracking.settings import Method

NO_POSE = np.zeros((0, 4))
_LONG_REACH_M = 10.0  # longer boxes are rare, and would widen every search
_OTHER_CLASS_IOU = 0.4
_FAINT_SHARE = 0.1  # of the stream's best score
_SUPPORT_M = 2.0


@kernel
def as_detections(
    geometry: np.ndarray,
    scores: np.ndarray,
    velocities: np.ndarray,
    classes: np.ndarray,
    kinds: np.ndarray,
    pose: np.ndarray,
) -> np.ndarray:
    """Rows of DETECTION. `kinds` is indexed by class, and `velocities` may be empty.

    With a 4×4 `pose`, the boxes are in the ego's frame.
    """
    boxes = np.zeros(len(geometry), DETECTION)
    turn = math.atan2(pose[1, 0], pose[0, 0]) if len(pose) else 0.0
    for row, box in enumerate(boxes):
        x, y, z, box.yaw = geometry[row, 0], geometry[row, 1], geometry[row, 2], geometry[row, 6]
        box.velocity = complex(np.nan, np.nan)
        if len(velocities):
            box.velocity = complex(velocities[row, 0], velocities[row, 1])
        if len(pose):
            x, y, z = _moved(pose, x, y, z)
            box.yaw = wrap(box.yaw + turn, 2 * np.pi)
            box.velocity *= cmath.rect(1.0, turn)
        box.centre, box.z, box.heading = complex(x, y), z, cmath.rect(1.0, box.yaw)
        for axis in range(3):
            box.sizes[axis] = geometry[row, 3 + axis]
        box.score, box.class_id, box.kind = scores[row], classes[row], kinds[classes[row]]
        box.source, box.rival_class = row, -1
    return boxes


def detections_of(boxes: Boxes, kinds: np.ndarray) -> np.ndarray:
    """The same from boxes in the world frame."""
    columns = boxes.geometry, boxes.scores, boxes.velocities, boxes.classes
    geometry, scores, velocities, classes = (np.require(c, None, ["C", "W"]) for c in columns)
    detections = as_detections(geometry, scores, velocities, classes, kinds, NO_POSE)
    detections["source"], detections["flags"] = boxes.sources, boxes.flags
    return detections


@step
def _moved(pose: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3],
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3],
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3],
    )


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
        elif better.class_id != box.class_id and better.rival_class < 0:
            better.rival_class, better.rival_kind = box.class_id, box.kind
            better.rival_score = box.score
    return _compacted(boxes, kept)


@step
def _repeats(box: Row, better: Row, rules: Row) -> bool:
    """Whether a box is a second one on the better box's object. Notes its overlap if not."""
    limit, reach = rules.nms_iou, box.sizes[LENGTH] + better.sizes[LENGTH]
    reach += box.sizes[WIDTH] + better.sizes[WIDTH]
    if 4 * squared(better.centre - box.centre) > reach**2:
        return False
    if box.class_id != better.class_id:
        limit = max(limit, _OTHER_CLASS_IOU) if rules.merge_classes else np.inf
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
def on_one_level(box: Row, other: Row, rules: Row) -> bool:
    reach = (box.sizes[HEIGHT] + other.sizes[HEIGHT]) / 2
    return not rules.use_height or abs(box.z - other.z) < reach


@step
def without_faint(boxes: np.ndarray, tracks: np.ndarray, stream: Row) -> np.ndarray:
    """Save the work on a detector's long tail, in place, whatever the scale of its scores.

    A box goes only if it scores far below the stream's best, the frame has many more boxes above it
    than likely tracks, and no plausible track is near it.
    """
    floor = _FAINT_SHARE * stream.best_score
    if not len(boxes) or boxes[-1].score >= floor:
        return boxes
    sweep, kept, likely = sweep_of(boxes), np.full(len(boxes), 0), 0
    for track in tracks:
        likely += track.confidence > 0.5
        if track.confidence > 0.2:
            for place in window(sweep, track.centre, _SUPPORT_M):
                if squared(sweep.centres[place] - track.centre) < _SUPPORT_M**2:
                    kept[sweep.rows[place]] = 1
    for row, box in enumerate(boxes):
        if box.score >= floor or row < 1.5 * likely + 2:
            kept[row] = 1
    return _compacted(boxes, kept)


@step
def _compacted(boxes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    count = 0
    for row in range(len(boxes)):
        if kept[row]:
            boxes[count] = boxes[row]
            count += 1
    return boxes[:count]


def selected_rows(boxes: Boxes, method: Method) -> np.ndarray:
    """The rows that pass `min_score` and NMS, for boxes in frame order; best first."""
    numbered = boxes.with_(sources=np.arange(len(boxes)))
    detections = detections_of(numbered, np.arange(boxes.classes.max(initial=0) + 1))
    rules, starts = rules_row(method, False), np.flatnonzero(np.diff(boxes.frames)) + 1
    return np.concatenate(
        [_selected(part, rules)["source"] for part in np.split(detections, starts)]
    )


@kernel
def _selected(boxes: np.ndarray, rules: np.ndarray) -> np.ndarray:
    return without_duplicates(best_first(boxes, rules[0]), rules[0])
