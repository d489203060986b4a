"""Writes simulated scenes in each data set's own formats."""

import pickle
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.io.files import atomic, write_bytes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import quaternion_from_yaw, to_ego, yaw_of
from grae3dmot.formats.nuscenes.submission import LIDAR_ONLY, box_records
from grae3dmot.formats.nuscenes.tables import CATEGORIES, RACK
from grae3dmot.formats.table.output import write_table
from grae3dmot.formats.table.plain import box_columns
from grae3dmot.formats.waymo import TYPES
from grae3dmot.formats.waymo.recordings import BOX_COLUMNS, POSE, SEGMENT, TIME

Simulated = tuple[Scene, np.ndarray]  # with each label's count of points
DETECTOR = "simulated"


def _rounded(boxes: Boxes) -> Boxes:
    return boxes.with_(
        geometry=boxes.geometry.round(2),
        velocities=boxes.velocities.round(2),
        scores=boxes.scores.round(3),
    )


def write_nuscenes(root: Path, splits: dict[str, list[Simulated]]) -> None:
    """Write all 13 tables that the devkit needs, `splits.json`, and a results file per split."""
    tables: dict[str, Any] = defaultdict(
        list, attribute=[], visibility=[], instance=[], sample_annotation=[]
    )
    tables["sensor"] = [{"token": "lidar", "channel": "LIDAR_TOP", "modality": "lidar"}]
    tables["calibrated_sensor"] = [{"token": "mount", "sensor_token": "lidar"}]
    categories = {tracked: name for name, tracked in CATEGORIES.items()} | {"rack": RACK}
    tables["category"] = [{"token": token, "name": name} for token, name in categories.items()]
    for split, scenes in splits.items():
        results = {}
        for scene, points in scenes:
            scene.frame_names = [f"{scene.name}-{frame}" for frame in range(len(scene))]
            _add_frames(tables, scene)
            _add_annotations(tables, scene, points)
            detections = _rounded(scene.detections).by_frame(len(scene))
            for token, boxes in zip(scene.frame_names, detections, strict=True):
                results[token] = [
                    record
                    | {
                        "detection_name": scene.class_names[kind],
                        "detection_score": score,
                        "attribute_name": "",
                    }
                    for record, kind, score in zip(
                        box_records(boxes, token), boxes.classes, boxes.scores.tolist(), strict=True
                    )
                ]
        data = msgspec.json.encode({"meta": LIDAR_ONLY, "results": results})
        write_bytes(root / "detections" / DETECTOR / f"{split}.json", data)
    logs = sorted({scene["log_token"] for scene in tables["scene"]})
    tables["log"] = [{"token": token, "logfile": token} for token in logs]
    tables["map"] = [{"token": "none", "filename": "", "log_tokens": logs}]
    tables["splits"] = {
        split: [scene.name for scene, _ in scenes] for split, scenes in splits.items()
    }
    for name, records in tables.items():
        write_bytes(root / "v1.0-trainval" / f"{name}.json", msgspec.json.encode(records))


def _add_frames(tables: dict[str, Any], scene: Scene) -> None:
    assert scene.poses is not None
    tokens, padded = scene.frame_names, ["", *scene.frame_names, ""]
    tables["scene"].append(
        {
            "token": scene.name,
            "name": scene.name,
            "log_token": scene.drive,
            "description": "simulated",
        }
        | {
            "nbr_samples": len(scene),
            "first_sample_token": tokens[0],
            "last_sample_token": tokens[-1],
        }
    )
    rotations = quaternion_from_yaw(yaw_of(scene.poses)).round(6).tolist()
    for frame, (token, time) in enumerate(zip(tokens, scene.timestamps_us.tolist(), strict=True)):
        common = {"token": token, "timestamp": time}
        place = scene.poses[frame, :3, 3].round(3).tolist()
        tables["sample"].append(
            common | {"scene_token": scene.name, "prev": padded[frame], "next": padded[frame + 2]}
        )
        tables["ego_pose"].append(common | {"translation": place, "rotation": rotations[frame]})
        tables["sample_data"].append(
            common
            | {"sample_token": token, "ego_pose_token": token}
            | {"calibrated_sensor_token": "mount", "is_key_frame": True}
        )


def _add_annotations(tables: dict[str, Any], scene: Scene, points: np.ndarray) -> None:
    assert scene.labels is not None
    last: dict[str, dict[str, Any]] = {}
    names = [*scene.class_names, "rack"]
    counts = iter(points.tolist())
    for token, boxes in zip(
        scene.frame_names, _rounded(scene.labels).by_frame(len(scene)), strict=True
    ):
        for record, identity, kind in zip(
            box_records(boxes, token), boxes.ids, boxes.classes, strict=True
        ):
            instance = f"{scene.name}.{identity}"
            del record["velocity"]
            record |= {"token": str(len(tables["sample_annotation"])), "instance_token": instance}
            record |= {"num_lidar_pts": next(counts), "num_radar_pts": 0, "prev": "", "next": ""}
            if instance in last:
                record["prev"], last[instance]["next"] = last[instance]["token"], record["token"]
            else:
                tables["instance"].append({"token": instance, "category_token": names[kind]})
            last[instance] = record
            tables["sample_annotation"].append(record)


def write_waymo(root: Path, split: str, scenes: Iterable[Simulated]) -> None:
    """Write v2 parquet labels and poses, and detections without velocity as CasA does."""
    entries = []
    for scene, points in scenes:
        assert scene.labels is not None and scene.poses is not None
        labels, times = _rounded(to_ego(scene.labels, scene.poses)), scene.timestamps_us
        values = [
            *labels.geometry.T,
            np.array(TYPES, np.int8)[labels.classes],
            np.zeros(len(labels), np.int8),
            points,
        ]
        files = {
            "vehicle_pose": {TIME: times, POSE: scene.poses.reshape(-1, 16).tolist()},
            "lidar_box": {TIME: times[labels.frames], "key.laser_object_id": labels.ids.astype(str)}
            | dict(zip(BOX_COLUMNS, values, strict=True)),
        }
        for component, columns in files.items():
            table = pa.table({SEGMENT: [scene.name] * len(columns[TIME]), **columns})
            with atomic(root / "labels" / split / component / f"{scene.name}.parquet") as scratch:
                pq.write_table(table, scratch)
        names = np.array([name.title() for name in scene.class_names])
        entries += [
            {
                "name": names[boxes.classes],
                "score": boxes.scores.astype(np.float32),
                "boxes_lidar": boxes.geometry.astype(np.float32),
                "frame_id": f"segment-{scene.name}_with_camera_labels_{frame:03d}",
            }
            for frame, boxes in enumerate(
                to_ego(scene.detections, scene.poses).by_frame(len(scene))
            )
        ]
    write_bytes(root / "detections" / DETECTOR / f"{split}.pkl", pickle.dumps(entries, protocol=4))


def write_tables(detections: Path, labels: Path, scenes: list[Scene]) -> None:
    """Write both tables in the ego frame, with the ego's pose in every row."""
    for path in (detections, labels):
        parts = []
        for scene in scenes:
            assert scene.labels is not None and scene.poses is not None
            boxes = _rounded(
                to_ego(scene.labels if path is labels else scene.detections, scene.poses)
            )
            poses = scene.poses[boxes.frames]
            columns: dict[str, Any] = {"sequence": [scene.name] * len(boxes)}
            columns["timestamp"] = scene.times_s[boxes.frames].round(3)
            columns |= {"track_id": boxes.ids, "class": np.array(scene.class_names)[boxes.classes]}
            columns |= box_columns(boxes)
            columns |= dict(
                zip(("ego_x", "ego_y", "ego_z"), poses[:, :3, 3].T.round(2), strict=True)
            )
            columns["ego_yaw"] = yaw_of(poses).round(4)
            dropped = ["score", "vx", "vy"] if path is labels else ["track_id"]
            parts.append(pa.table(columns).drop_columns(dropped))
        write_table(path, pa.concat_tables(parts))
