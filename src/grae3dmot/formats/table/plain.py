"""A table under our own names and units, of the boxes that any format has read."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from grae3dmot.core.boxes import LOCKED, Boxes, sensors_in
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import make_poses, to_ego
from grae3dmot.formats.conversion import id_texts, predictions, quaternions_of
from grae3dmot.formats.table.columns import BOX, EGO_PLACE, EGO_QUATERNION
from grae3dmot.formats.table.conventions import Conventions
from grae3dmot.formats.table.sheet import unpacked


def plain_table(scene: Scene, boxes: Boxes) -> pa.Table:
    """Lay out boxes under our names and units: in the ego frame, if there are poses."""
    role, of_frame, of_box = scene.meta.get("role", "tracks"), _frame_columns(scene), {}
    poses = _pose_columns(scene)
    if poses:  # as the reader will make them, so that the way back is exact
        places, turns = ([poses[n] for n in names] for names in (EGO_PLACE, EGO_QUATERNION))
        boxes = to_ego(boxes, make_poses(np.column_stack(places), np.column_stack(turns)))
    if role != "detections" or (boxes.ids >= 0).any():
        of_box["track_id"] = id_column(scene, boxes)
    of_box["class"] = pa.array(scene.class_names, pa.string()).take(boxes.classes)
    of_box |= box_columns(boxes)
    if role == "labels":
        del of_box["score"]
    if "role" in scene.meta and np.isnan(boxes.velocities).all():
        del of_box["vx"], of_box["vy"]
    if role == "tracks":
        of_box["predicted"] = predictions(boxes)
    if boxes.flagged(LOCKED).any():
        of_box["locked"] = boxes.flagged(LOCKED)
    if "other_columns" not in scene.meta:  # which would hold a table's own
        title = "sensor" if role == "detections" else "sensors"
        of_box |= sensors_column(boxes, scene.sensor_names, title)
    if isinstance(boxes, DetailedBoxes):
        ours = Conventions({}, defaultdict(lambda: 1.0), False, False)
        of_box |= ours.details(boxes, scene.class_names)
    others = unpacked(scene.extras["rows"]) if "other_columns" in scene.meta else pa.table({})

    # A row with a time but no box marks a frame in which nothing was seen.
    looked = scene.extras.get("looked", np.ones(len(scene), bool))
    empty = np.setdiff1d(np.flatnonzero(looked & ("role" in scene.meta)), boxes.frames)
    frames = np.append(boxes.frames, empty)
    order = np.argsort(frames, kind="stable")
    rows, frames = pa.array(order, mask=order >= len(boxes)), frames[order]
    table = {name: pa.array(values).take(frames) for name, values in of_frame.items()}
    table |= {name: pa.array(v, from_pandas=True).take(rows) for name, v in of_box.items()}
    table |= {name: values[frames] for name, values in poses.items()}
    for name in others.column_names:
        table[f"given_{name}" if name in (*table, "locked") else name] = others[name].take(rows)
    return pa.table(table)


def _frame_columns(scene: Scene) -> dict[str, np.ndarray | list[str]]:
    of_frame: dict[str, np.ndarray | list[str]] = {}
    if scene.name:
        of_frame["sequence"] = [scene.name] * len(scene)
    if "frame_numbers" in scene.extras:
        of_frame["frame"] = scene.extras["frame_numbers"].astype(np.int64)
    if "stamps_ns" in scene.extras:
        of_frame["timestamp_ns"] = scene.extras["stamps_ns"]
    else:
        of_frame["timestamp"] = scene.timestamps_us / 1e6
    if scene.frame_names:
        of_frame["frame_name"] = scene.frame_names
    return of_frame


def _pose_columns(scene: Scene) -> dict[str, np.ndarray]:
    """None for the tracks of a bag, which stay in the world frame that it names."""
    if scene.poses is None or ("world_frame" in scene.meta and "role" not in scene.meta):
        return {}
    values = np.column_stack([rounded(scene.poses[:, :3, 3]), quaternions_of(scene.poses)])
    return dict(zip((*EGO_PLACE, *EGO_QUATERNION), values.T.copy(), strict=True))


def id_column(scene: Scene, boxes: Boxes) -> np.ndarray | pa.Array:
    """The ids' own texts if they came from a file, and else their numbers."""
    if "track_names" not in scene.meta:
        return boxes.ids
    return pa.array(id_texts(scene, boxes.ids), pa.string())


def box_columns(boxes: Boxes) -> dict[str, np.ndarray]:
    """Return the (N,) score, box and velocity columns under our names and units, rounded."""
    values = rounded(np.column_stack([boxes.scores, boxes.geometry, boxes.velocities]))
    return dict(zip(("score", *BOX, "vx", "vy"), values.T, strict=True))


def sensors_column(boxes: Boxes, names: list[str], title: str = "sensors") -> dict[str, pa.Array]:
    """Return the column that names who saw each row's track last, if the sensors have names."""
    if not names:
        return {}
    distinct, rows = np.unique(boxes.sensor_bits, return_inverse=True)
    texts = ["+".join(sensors_in(bits, names)) for bits in distinct.tolist()]
    return {title: pa.array(texts, pa.string()).take(rows)}


def rounded(values: np.ndarray) -> np.ndarray:
    """To well below any sensor's noise. Adding zero turns −0.0 into 0.0."""
    return values.round(6) + 0
