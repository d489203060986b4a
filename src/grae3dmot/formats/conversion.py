"""What formats share to take boxes that another format has read: names, classes and frames."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from grae3dmot.core.boxes import HARD, IGNORED, LOCKED, NO_POINTS, Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.names import canonical_class, plain_class
from grae3dmot.core.scene import Role, Scene
from grae3dmot.core.spatial.geometry import to_ego, to_world
from grae3dmot.formats.mistakes import SENSOR_RANGE_M

log = logging.getLogger(__name__)
# Poses that differ by less are the same ones, rounded or without their pitch and roll.
_SAME_PLACE_M = 1.0

# What a format may have no room for, by the names in `Format.lacks`.
PARTS = {
    "predictions": "which rows are predictions",
    "locked": "which rows are locked",
    "flags": "which boxes are hard, hidden or ignored",
    "velocities": "velocities",
    "sensors": "sensors",
    "poses": "the ego's poses",
    "frame_names": "the frames' names",
    "empty_frames": "frames without boxes",
}


def predictions(boxes: Boxes) -> np.ndarray:
    """Return an (N,) mask of the rows that have no detection, and that no person made."""
    return (boxes.sources < 0) & ~boxes.flagged(LOCKED)


def parts_in(scene: Scene, boxes: Boxes) -> set[str]:
    """Name the `PARTS` that these boxes or their scene have."""
    found = {
        "predictions": predictions(boxes).any(),
        "locked": boxes.flagged(LOCKED).any(),
        "flags": "role" in scene.meta and boxes.flagged(HARD | IGNORED | NO_POINTS).any(),
        "velocities": np.nan_to_num(boxes.velocities).any(),
        "sensors": scene.sensor_names or scene.meta.get("track_sensors"),
        "poses": scene.poses is not None,
        "frame_names": scene.frame_names,
        "empty_frames": len(np.unique(boxes.frames)) < len(scene),
    }
    return {part for part, is_there in found.items() if is_there}


def role_by_boxes(parts: Sequence[Boxes]) -> Role:
    """Say what a file's boxes are. Labels differ from tracks in having no scores of their own."""
    if not any(map(len, parts)) or any((boxes.ids < 0).any() for boxes in parts):
        return "detections"
    are_sure = all(((boxes.scores == 1) & ~predictions(boxes)).all() for boxes in parts)
    return "labels" if are_sure or any(boxes.flagged(HARD).any() for boxes in parts) else "tracks"


def id_texts(scene: Scene, ids: np.ndarray, prefix: str = "") -> np.ndarray:
    """Give (N,) ids as text: their own names, or else `prefix` and the number. -1 is blank."""
    names = scene.meta.get("track_names", [])
    distinct, rows = np.unique(ids, return_inverse=True)
    texts = [
        "" if k < 0 else names[k] if k < len(names) else f"{prefix}{k}" for k in distinct.tolist()
    ]
    return np.array(texts, object)[rows]


def whole_ids(scene: Scene, ids: np.ndarray, target: str) -> np.ndarray:
    """Give (N,) ids as the numbers that their names spell or, if some spell none, new numbers."""
    texts = id_texts(scene, ids).tolist()
    if all(not t or (t.isdecimal() and len(t) < 10 and t == str(int(t))) for t in set(texts)):
        return np.array([int(text or -1) for text in texts], np.int64)
    log.warning("%s gets whole numbers as ids, so the tracks are numbered anew", target)
    return np.unique(ids, return_inverse=True)[1]


def in_classes(scene: Scene, boxes: Boxes, known: list[str], target: str) -> tuple[Scene, Boxes]:
    """Give boxes the `known` classes, by name or else by synonym, and refuse any other class."""
    synonyms = {canonical_class(name): name for name in reversed(known)}
    indices, unknown = np.zeros(len(scene.class_names), np.int64), []
    for index in np.unique(boxes.classes).tolist():
        own = plain_class(scene.class_names[index])
        if (name := own if own in known else synonyms.get(canonical_class(own))) is None:
            unknown.append(own)
            continue
        if name != own:
            log.info("class %s is written as %s", own, name)
        indices[index] = known.index(name)
    if unknown:
        raise GraeError(
            f"{target} has no class {listing(unknown, 20)}; give --class-map {unknown[0]}=CLASS "
            f"with one of {listing(known, 30)}"
        )
    return replace(scene, class_names=known), boxes.with_(classes=indices[boxes.classes])


def nearest_frames(times_us: np.ndarray, known_us: np.ndarray, slack_us: float) -> np.ndarray:
    """The frame of `known_us` at each time, one to one and within the slack; -1 for none."""
    if not len(known_us) or not len(times_us):
        return np.full(len(times_us), -1)
    frames = closest(times_us, known_us)
    mutual = closest(known_us, times_us)[frames] == np.arange(len(times_us))
    return np.where(mutual & (abs(known_us[frames] - times_us) <= slack_us), frames, -1)


def closest(times: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The index of the closest of the rising `known` times, for each time."""
    return np.searchsorted((known[1:] + known[:-1]) / 2, times)


def is_beyond_range(offsets: np.ndarray) -> bool:
    """Say whether most of these (N, 2) offsets from a sensor are further than any can see."""
    return bool(len(offsets) and np.median(np.hypot(*offsets.T)) > SENSOR_RANGE_M)


def check_ego_frame(scene: Scene, boxes: Boxes, target: str, way: str) -> None:
    """Refuse boxes in a world frame without poses, for a `target` that is in the ego's."""
    if scene.poses is None and is_beyond_range(boxes.xy):
        raise GraeError(
            f"{sequence_text(scene)}: its boxes are in a world frame, and {target} needs the ego's "
            f"poses to place them; give {way}, or a table's columns ego_x, ego_y, ego_z and "
            "ego_yaw with --box-frame world"
        )


def on_frames_of(
    recorded: Scene, scene: Scene, boxes: Boxes, frames: np.ndarray, are_in_world: bool
) -> tuple[Scene, Boxes]:
    """Move boxes into a data set's scene and its world. `frames` has its frame for each own one.

    `are_in_world` says where boxes without poses are. Those of frame -1 are left out.
    """
    if not (shared := frames >= 0).any():
        raise GraeError(
            f"{sequence_text(scene)}: shares no timestamp with the data set's {recorded.name}; "
            "both need the same clock and unit (see --time-unit)"
        )
    if spare := int((~shared[boxes.frames]).sum()):
        log.warning(
            "%s: %d rows are at times that the data set has no frame for; left out",
            *(sequence_text(scene), spare),
        )
    boxes = boxes[shared[boxes.frames]]
    if scene.poses is not None and recorded.poses is not None:
        apart = scene.poses[shared, :2, 3] - recorded.poses[frames[shared], :2, 3]
        if not (are_in_world := abs(apart).max() < _SAME_PLACE_M):
            log.info("the poses are not the data set's, so the boxes are placed by the latter")
            boxes = to_ego(boxes, scene.poses)
    boxes = boxes.with_(frames=frames[boxes.frames]).in_frame_order()
    if recorded.poses is not None and not are_in_world:
        boxes = to_world(boxes, recorded.poses)
    return replace(recorded, class_names=scene.class_names, meta=scene.meta.copy()), boxes


def quaternions_of(poses: np.ndarray) -> np.ndarray:
    """Give the (N, 4) w, x, y, z of (N, 4, 4) poses, with w ≥ 0, to a micrometre at a kilometre."""
    from scipy.spatial.transform import Rotation  # slow to import

    xyzw = Rotation.from_matrix(poses[:, :3, :3]).as_quat() if len(poses) else np.zeros((0, 4))
    return (np.roll(xyzw, 1, 1) * np.where(xyzw[:, 3:] < 0, -1, 1)).round(9) + 0


def sequence_text(scene: Scene) -> str:
    """Name a scene for a message."""
    return f"sequence {scene.name!r}" if scene.name else "the sequence"
