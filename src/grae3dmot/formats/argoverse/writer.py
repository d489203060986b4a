"""Boxes as Argoverse 2's tracking submission, as its logs, or as one of its Feather files."""

import logging
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from grae3dmot.core.boxes import LOCKED, Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import write_bytes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import quaternion_from_yaw, to_ego
from grae3dmot.formats.argoverse import ANNOTATIONS, POSES
from grae3dmot.formats.argoverse.reader import POSE_COLUMNS
from grae3dmot.formats.conversion import (
    PARTS,
    check_ego_frame,
    id_texts,
    in_classes,
    parts_in,
    quaternions_of,
)
from grae3dmot.formats.interface import Results
from grae3dmot.formats.source import Provenance
from grae3dmot.formats.table import output as table

log = logging.getLogger(__name__)
# The 26 that its benchmarks score, in the order of their numbers, and then the annotations' others.
CATEGORIES = """
    articulated_bus bicycle bicyclist bollard box_truck bus construction_barrel construction_cone
    dog large_vehicle message_board_trailer mobile_pedestrian_crossing_sign motorcycle motorcyclist
    pedestrian regular_vehicle school_bus sign stop_sign stroller truck truck_cab vehicular_trailer
    wheelchair wheeled_device wheeled_rider animal official_signaler railed_vehicle
    traffic_light_trailer
""".split()  # noqa: SIM905
_NAMES = np.char.upper(CATEGORIES)
_TITLE = "Argoverse 2"
Pairs = list[tuple[Scene, Boxes]]


def write_tracks(path: Path, results: Results, provenance: Provenance) -> None:
    """Write a submission if the name ends in .pkl, one file if in .feather, and else a folder."""
    pairs, ending = list(results), "" if path.is_dir() else path.suffix.lower()
    names = (scene.meta.get("conventions", {}).get("names", {}) for scene, _ in pairs)
    if ending == ".feather" and all(own.get("x") == "tx_m" for own in names):
        return table.write_tracks(path, pairs, provenance)  # with the detector's other columns
    pairs = [in_classes(scene, boxes, CATEGORIES, _TITLE) for scene, boxes in pairs]
    if ending == ".pkl":
        _say_lost(pairs, "a submission", {"locked", "poses"})
        if any(scene.poses is None for scene, _ in pairs):
            log.warning("there are no poses, so the boxes are taken to be in the city's frame")
        submission = {scene.name: _submitted(scene, boxes) for scene, boxes in pairs}
        write_bytes(path, pickle.dumps(submission, protocol=4))
    else:
        _say_lost(pairs, "a Feather file", {"empty_frames"})
        (_write_file if ending else _write_logs)(path, pairs)
    provenance.save_beside(path)


def _say_lost(pairs: Pairs, what: str, lacks: set[str]) -> None:
    lost = {part for scene, boxes in pairs for part in parts_in(scene, boxes) & lacks}
    if any(s.frame_names not in ([], list(map(str, _stamps_ns(s)))) for s, _ in pairs):
        lost.add("frame_names")
    if lost:
        texts = "; ".join(PARTS[part] for part in sorted(lost))
        log.warning("%s of %s has no room for: %s", what, _TITLE, texts)


def _stamps_ns(scene: Scene) -> np.ndarray:
    return scene.extras.get("stamps_ns", scene.timestamps_us * 1000)


def _submitted(scene: Scene, boxes: Boxes) -> list[dict[str, Any]]:
    """Every frame, since the evaluator wants just those of the labels."""
    texts = id_texts(scene, boxes.ids).astype(str)
    are_numbers = all(re.fullmatch(r"0|[1-9]\d{0,17}", text) for text in np.unique(texts))
    columns = {
        "translation_m": boxes.geometry[:, :3],
        "size": boxes.geometry[:, 3:6],
        "yaw": boxes.geometry[:, 6],
        "velocity_m_per_s": np.column_stack([boxes.velocities, np.zeros(len(boxes))]),
        "label": boxes.classes,
        "name": _NAMES[boxes.classes],
        "score": boxes.scores,
        "track_id": texts.astype(np.int64) if are_numbers else texts,
        # The evaluator fails on an array that it doesn't know, and this is the baseline's mark.
        "active": (boxes.sources >= 0).astype(np.int64),
    }
    if (boxes.ids < 0).all() and len(boxes):
        del columns["track_id"]
    rows = (np.flatnonzero(boxes.frames == frame) for frame in range(len(scene)))
    return [
        {"timestamp_ns": stamp, "seq_id": scene.name} | {k: v[own] for k, v in columns.items()}
        for stamp, own in zip(_stamps_ns(scene).tolist(), rows, strict=True)
    ]


def _write_logs(folder: Path, pairs: Pairs) -> None:
    """A lone sequence without a name is the log that the folder itself stands for."""
    for scene, boxes in pairs:
        if re.search(r"^\.|[/\\\0]", scene.name):
            raise GraeError(f"the sequence {scene.name!r} cannot be the name of a log's folder")
        table.write_table(folder / scene.name / ANNOTATIONS, pa.table(_annotations(scene, boxes)))
        table.write_table(folder / scene.name / POSES, pa.table(_poses(scene)))


def _write_file(path: Path, pairs: Pairs) -> None:
    """As a detector's file, with each row's pose under a table's names."""
    parts = []
    for scene, boxes in pairs:
        columns = {"log_id": pa.repeat(scene.name, len(boxes))} | _annotations(scene, boxes)
        if scene.poses is not None:
            poses = _poses(scene)
            columns |= {ours: poses[name][boxes.frames] for name, ours in POSE_COLUMNS.items()}
        parts.append(pa.table(columns))
    table.write_table(path, pa.concat_tables(parts, promote_options="permissive"))


def _annotations(scene: Scene, boxes: Boxes) -> dict[str, Any]:
    check_ego_frame(scene, boxes, _TITLE, "--poses or --root")
    if scene.poses is not None:
        boxes = to_ego(boxes, scene.poses)
    role, geometry = scene.meta.get("role", "tracks"), boxes.geometry
    columns: dict[str, Any] = {"timestamp_ns": _stamps_ns(scene)[boxes.frames]}
    if role != "detections" or (boxes.ids >= 0).any():
        columns["track_uuid"] = pa.array(id_texts(scene, boxes.ids), pa.string())
    columns["category"] = _NAMES[boxes.classes]
    numbers = np.column_stack(
        [geometry[:, 3:6], quaternion_from_yaw(geometry[:, 6]), geometry[:, :3]]
    )
    columns |= zip(("length_m", "width_m", "height_m", *POSE_COLUMNS), numbers.T, strict=True)
    if role != "labels":
        columns["score"] = boxes.scores
    if np.isfinite(boxes.velocities).any():
        columns |= zip(("vx", "vy"), boxes.velocities.T, strict=True)
    if role == "tracks":
        columns["predicted"] = boxes.sources < 0
    if boxes.flagged(LOCKED).any():
        columns["locked"] = boxes.flagged(LOCKED)
    return columns


def _poses(scene: Scene) -> dict[str, np.ndarray]:
    poses = np.tile(np.eye(4), (len(scene), 1, 1)) if scene.poses is None else scene.poses
    numbers = np.column_stack([quaternions_of(poses), poses[:, :3, 3]])
    return {"timestamp_ns": _stamps_ns(scene)} | dict(zip(POSE_COLUMNS, numbers.T, strict=True))
