"""From a detector's boxes to the detections of a frame."""

import math
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.names import ORDINARY
from grae3dmot.core.scalars import squared, unit, wrap
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.sweep import sweep_of, window
from grae3dmot.tracking.calibration.detector import note_middle, note_reach
from grae3dmot.tracking.calibration.scores import read_scores, score_at
from grae3dmot.tracking.calibration.velocities import check_velocities
from grae3dmot.tracking.engine.nms import best_first, compacted, without_duplicates
from grae3dmot.tracking.engine.second_looks import settle_leaps, settle_sides
from grae3dmot.tracking.engine.state import CLASS, DETECTION, Row, rules_row
from grae3dmot.tracking.settings import Method

NO_POSE = np.zeros((0, 4))
_LIKELY, _PLAUSIBLE = 0.5, 0.2  # a track's confidence
_HOPELESS = 0.1  # a faint score is far below the best, and less than this share of its boxes real
_SUPPORT_M = 2.0  # a faint box this near to a plausible track is kept
_KEPT_PER_TRACK, _KEPT_ANYWAY = (
    1.5,
    2,
)  # and so are a frame's best, per likely track and more


@step
def selected(
    given: np.ndarray,
    earlier: np.ndarray,
    tracks: np.ndarray,
    histogram: np.ndarray,
    stream: Row,
    rules: Row,
) -> tuple[np.ndarray, np.ndarray]:
    """Give the detections among the `given` boxes, best first, and the histogram with their scores.

    `earlier` are the last frame's detections.
    """
    note_reach(given, stream)
    ordered = best_first(given, rules)
    boxes = without_duplicates(ordered, rules)
    duplicates = len(ordered) - len(boxes)
    histogram = read_scores(histogram, boxes, stream, rules)
    stream.faint_score = min(rules.faint_share * stream.best_score, score_at(histogram, _HOPELESS))
    boxes = _without_faint(boxes, tracks, stream.faint_score)
    note_middle(boxes, stream)
    if rules.steady_heading:
        settle_sides(boxes, tracks)
    settle_leaps(boxes, tracks)
    check_velocities(boxes, given, earlier, stream, rules)
    stream.duplicate += duplicates
    stream.weak += len(given) - duplicates - len(boxes)
    return boxes, histogram


@step
def _without_faint(boxes: np.ndarray, tracks: np.ndarray, floor: float) -> np.ndarray:
    """Save the work on a detector's long tail, in place, whatever the scale of its scores.

    A box goes only if it scores below `floor`, the frame has many more boxes above it than likely
    tracks, and no plausible track is near it.
    """
    if not len(boxes) or boxes[-1].score >= floor:
        return boxes
    sweep, kept, likely = sweep_of(boxes), np.full(len(boxes), 0), 0
    for track in tracks:
        likely += track.confidence > _LIKELY
        if track.confidence > _PLAUSIBLE:
            for place in window(sweep, track.centre, _SUPPORT_M):
                if squared(sweep.centres[place] - track.centre) < _SUPPORT_M**2:
                    kept[sweep.rows[place]] = 1
    for row, box in enumerate(boxes):
        if box.score >= floor or row < _KEPT_PER_TRACK * likely + _KEPT_ANYWAY:
            kept[row] = 1
    return compacted(boxes, kept)


@kernel
def as_detections(
    geometry: np.ndarray,
    scores: np.ndarray,
    velocities: np.ndarray,
    class_ids: np.ndarray,
    classes: np.ndarray,
    pose: np.ndarray,
) -> np.ndarray:
    """Rows of DETECTION. `classes` are rows of CLASS, and `velocities` may be empty.

    With a 4×4 `pose`, the boxes are in the ego's frame.
    """
    boxes = np.zeros(len(geometry), DETECTION)
    turn = math.atan2(pose[1, 0], pose[0, 0]) if len(pose) else 0.0
    rotation = unit(turn)
    for row, box in enumerate(boxes):
        x, y, z, box.yaw = geometry[row, 0], geometry[row, 1], geometry[row, 2], geometry[row, 6]
        box.velocity = complex(np.nan, np.nan)
        if len(velocities):
            box.velocity = complex(velocities[row, 0], velocities[row, 1])
        if len(pose):
            x, y, z = _moved(pose, x, y, z)
            box.yaw = wrap(box.yaw + turn, 2 * np.pi)
            box.velocity *= rotation
        box.centre, box.z, box.heading = complex(x, y), z, unit(box.yaw)
        for axis in range(3):
            box.sizes[axis] = geometry[row, 3 + axis]
        box.score, box.class_id = scores[row], class_ids[row]
        box.kind, box.role = classes[box.class_id].kind, classes[box.class_id].role
        box.source, box.rival_class = row, -1
    return boxes


def classes_of(kinds: Iterable[int]) -> np.ndarray:
    """Rows of CLASS for ordinary classes with these indices among the associator's."""
    return np.array([(kind, ORDINARY, 0.0) for kind in kinds], CLASS)


def detections_of(boxes: Boxes, classes: np.ndarray) -> np.ndarray:
    """Rows of DETECTION from boxes in the world frame."""
    columns = boxes.geometry, boxes.scores, boxes.velocities, boxes.classes
    geometry, scores, velocities, class_ids = (np.require(c, None, ["C", "W"]) for c in columns)
    detections = as_detections(geometry, scores, velocities, class_ids, classes, NO_POSE)
    detections["source"], detections["flags"] = boxes.sources, boxes.flags
    return detections


def detections_by_frame(scene: Scene, classes: np.ndarray) -> list[np.ndarray]:
    """Each frame's rows of DETECTION."""
    detections = detections_of(scene.detections, classes)
    bounds = np.searchsorted(scene.detections.frames, np.arange(len(scene) + 1)).tolist()
    return [detections[start:stop] for start, stop in pairwise(bounds)]


@step
def _moved(pose: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3],
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3],
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3],
    )


def selected_rows(boxes: Boxes, method: Method) -> np.ndarray:
    """The rows that pass `min_score` and NMS, for boxes in frame order; best first."""
    numbered = boxes.with_(sources=np.arange(len(boxes)))
    detections = detections_of(numbered, classes_of(range(boxes.classes.max(initial=0) + 1)))
    rules, starts = rules_row(method, False), np.flatnonzero(np.diff(boxes.frames)) + 1
    return np.concatenate(
        [_selected(part, rules)["source"] for part in np.split(detections, starts)]
    )


@kernel
def _selected(boxes: np.ndarray, rules: np.ndarray) -> np.ndarray:
    return without_duplicates(best_first(boxes, rules[0]), rules[0])
