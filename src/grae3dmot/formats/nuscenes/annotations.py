"""Tracks as the tables of a new nuScenes data set, to train a detector on."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from grae3dmot.core.boxes import LOCKED, NO_POINTS, Boxes
from grae3dmot.core.io.files import atomic_folder, decode_json, read_json, to_json
from grae3dmot.core.io.fingerprints import sha256, sha256_of
from grae3dmot.core.names import canonical_class
from grae3dmot.core.scene import Scene
from grae3dmot.formats import conversion
from grae3dmot.formats.conversion import id_texts, in_classes, predictions, quaternions_of
from grae3dmot.formats.interface import Adopter, Results
from grae3dmot.formats.nuscenes.conversion import Split
from grae3dmot.formats.nuscenes.splits import find_split
from grae3dmot.formats.nuscenes.submission import box_records
from grae3dmot.formats.nuscenes.tables import CATEGORIES
from grae3dmot.formats.source import Provenance, Source

log = logging.getLogger(__name__)
MARK = "grae3dmot.json"  # among the tables: what made them, and the digests that they had
_SPLIT, _VERSION = "model_labelled", "v1.0-trainval"
_CATEGORIES = {name: category for category, name in reversed(CATEGORIES.items())} | {
    "bus": "vehicle.bus.rigid",
    "barrier": "movable_object.barrier",
    "construction_vehicle": "vehicle.construction",
    "traffic_cone": "movable_object.trafficcone",
}
Tables = dict[str, list[Any]]


def is_unchanged(folder: Path) -> bool:
    """Say whether a folder holds just the tables that `write_tracks` wrote there."""
    record = json.loads((folder / MARK).read_bytes())
    return isinstance(record, dict) and record.get("sha256") == _digests(folder)


def _digests(folder: Path) -> dict[str, str]:
    return {file.name: sha256_of(file) for file in sorted(folder.iterdir()) if file.name != MARK}


def adopter(source: Source) -> Adopter:
    """Put scenes on the samples of the source's data set or, without one, leave them their own."""
    split = Split(source) if source.root or source.split else None
    folder = split and find_split(*source.root_and_split("nuscenes"))[0]

    def adopt(scene: Scene, boxes: Boxes) -> tuple[Scene, Boxes]:
        if split:
            scene, boxes = split.place(scene, boxes)
            scene.meta["tables"] = str(folder)
        elif scene.poses is None:
            conversion.log.warning("there are no poses, so the ego stands at the map's origin")
        others = [name for name in scene.class_names if canonical_class(name) not in _CATEGORIES]
        if present := sorted({scene.class_names[k] for k in np.unique(boxes.classes)} & {*others}):
            conversion.log.info("no nuScenes class, so kept as categories: %s", ", ".join(present))
        scene, boxes = in_classes(scene, boxes, [*_CATEGORIES, *others], "nuScenes")
        return replace(scene, name=scene.name or "scene", key=scene.name or "scene"), boxes

    return adopt


def write_tracks(path: Path, results: Results, provenance: Provenance) -> None:
    """Write a version's folder of tables into `path`, with only the scenes that are given."""
    tables: Tables = defaultdict(list, category=[], instance=[], sample_annotation=[])
    names, origin, is_model, bare = [], None, False, 0
    for scene, boxes in results:
        if not len(scene):
            continue
        names.append(scene.name)
        origin, is_model = scene.meta.get("tables"), scene.meta.get("role") != "labels"
        tokens = scene.frame_names if origin else _add_samples(tables, scene)
        _add_annotations(tables, scene, boxes, tokens, is_model)
        bare += len(scene) - len(np.unique(boxes.frames))
    tables["category"] = list({one["token"]: one for one in tables["category"]}.values())
    tables |= _copied(Path(origin), names) if origin else _rig()
    for record in tables["scene"] if is_model else ():
        record["description"] = f"Model-labelled. {record.get('description', '')}".strip()
    logs = [record["token"] for record in tables["log"]]
    # The devkit needs a map for each log, and refuses the name of a file that is not there.
    tables["map"] = [{"token": _token("map"), "category": "", "filename": "", "log_tokens": logs}]
    with atomic_folder(path / (Path(origin).name if origin else _VERSION)) as folder:
        for name, records in (tables | {"splits": {_SPLIT: names}}).items():
            (folder / f"{name}.json").write_bytes(msgspec.json.encode(records))
        mark = {"model_labelled": is_model, "provenance": provenance, "sha256": _digests(folder)}
        (folder / MARK).write_text(to_json(mark), encoding="utf-8")
    log.info("no points were counted, so num_lidar_pts is 1; the scenes are split '%s'", _SPLIT)
    if bare:
        log.warning("%d samples have no box, and a detector will learn that they are empty", bare)


def _token(*parts: object) -> str:
    return sha256([repr(parts).encode()])[:32]


def _link(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give records that follow each other their `prev` and `next`."""
    tokens = ["", *(record["token"] for record in records), ""]
    for record, before, after in zip(records, tokens, tokens[2:], strict=False):
        record |= {"prev": before, "next": after}
    return records


def _add_annotations(
    tables: Tables, scene: Scene, boxes: Boxes, samples: list[str], is_model: bool
) -> None:
    tracks, classes = defaultdict(list), defaultdict[str, Counter[str]](Counter)
    columns = id_texts(scene, boxes.ids), boxes.frames, boxes.classes, boxes.scores.round(6)
    marks = predictions(boxes), boxes.flagged(LOCKED), boxes.flagged(NO_POINTS)
    for record, name, frame, kind, score, is_predicted, is_locked, is_hidden in zip(
        box_records(boxes, ""), *(column.tolist() for column in (*columns, *marks)), strict=True
    ):
        del record["velocity"]  # the devkit finds it from the neighbours
        record |= {"token": _token("box", samples[frame], name), "sample_token": samples[frame]}
        record |= {"instance_token": _token("instance", samples[0], name)}
        record |= {"attribute_tokens": [], "visibility_token": ""}
        record |= {"num_lidar_pts": int(not is_hidden), "num_radar_pts": 0}
        # Our own fields, which the devkit carries along.
        record |= {"model_labelled": is_model and not is_locked}
        record |= {"score": score, "predicted": is_predicted} if is_model else {}
        tracks[name].append(record)
        classes[name][scene.class_names[kind]] += 1
    if mixed := sum(len(counts) > 1 for counts in classes.values()):
        log.warning("%s: %d tracks of several classes get their commonest", scene.name, mixed)
    for name, records in tracks.items():
        kind = classes[name].most_common(1)[0][0]
        category = _CATEGORIES.get(kind, kind)
        token = _token("category", category)
        tables["category"].append({"token": token, "name": category, "description": ""})
        tables["sample_annotation"] += _link(records)
        tables["instance"].append(
            {"token": records[0]["instance_token"], "category_token": token}
            | {"nbr_annotations": len(records), "track_id": name}
            | {"first_annotation_token": records[0]["token"]}
            | {"last_annotation_token": records[-1]["token"]}
        )


def _add_samples(tables: Tables, scene: Scene) -> list[str]:
    """Add the records of a drive that is in no data set, and return its samples' tokens."""
    times, own = scene.timestamps_us.tolist(), _token("scene", scene.name, scene.timestamps_us[0])
    poses = np.tile(np.eye(4), (len(scene), 1, 1)) if scene.poses is None else scene.poses
    tokens = [_token("sample", own, time) for time in times]
    frames = [{"token": t, "timestamp": time} for t, time in zip(tokens, times, strict=True)]
    tables["log"].append(
        {"token": own, "logfile": scene.name}
        | dict.fromkeys(("vehicle", "date_captured", "location"), "")
    )
    tables["scene"].append(
        {"token": own, "log_token": own, "name": scene.name, "description": ""}
        | {"nbr_samples": len(scene), "first_sample_token": tokens[0]}
        | {"last_sample_token": tokens[-1]}
    )
    tables["sample"] += _link([frame | {"scene_token": own} for frame in frames])
    placed = zip(frames, poses[:, :3, 3].tolist(), quaternions_of(poses).tolist(), strict=True)
    tables["ego_pose"] += [
        f | {"translation": place, "rotation": turn} for f, place, turn in placed
    ]
    sweep = {"calibrated_sensor_token": _token("mount"), "is_key_frame": True}
    sweep |= {"fileformat": "pcd", "width": 0, "height": 0}
    files = zip(frames, tokens, scene.frame_names or [""] * len(scene), strict=True)
    tables["sample_data"] += _link(
        [f | sweep | {"sample_token": t, "ego_pose_token": t, "filename": n} for f, t, n in files]
    )
    return tokens


def _rig() -> Tables:
    """One lidar, at the origin of the ego's frame."""
    mount = {"token": _token("mount"), "sensor_token": _token("lidar"), "camera_intrinsic": []}
    return {
        "sensor": [{"token": _token("lidar"), "channel": "LIDAR_TOP", "modality": "lidar"}],
        "calibrated_sensor": [mount | {"translation": [0, 0, 0], "rotation": [1, 0, 0, 0]}],
        "attribute": [],
        "visibility": [],
    }


def _copied(folder: Path, scene_names: list[str]) -> Tables:
    """The data set's records of these scenes, without its labels."""

    def records(name: str, is_kept: Callable[[dict[str, Any]], bool] = bool) -> list[Any]:
        path = folder / f"{name}.json"
        # One at a time, since the full tables would take tens of GB as dicts.
        found = (decode_json(raw, dict, str(path)) for raw in read_json(path, list[msgspec.Raw]))
        return list(filter(is_kept, found))

    def chosen(name: str, field: str, values: set[str]) -> list[Any]:
        return records(name, lambda record: record.get(field) in values)

    whole = "sensor", "calibrated_sensor", "attribute", "visibility", "log"
    tables = {name: records(name) for name in whole}
    tables["scene"] = scenes = chosen("scene", "name", set(scene_names))
    tables["sample"] = samples = chosen("sample", "scene_token", {s["token"] for s in scenes})
    tables["sample_data"] = data = chosen(
        "sample_data", "sample_token", {s["token"] for s in samples}
    )
    tables["ego_pose"] = chosen("ego_pose", "token", {one["ego_pose_token"] for one in data})
    return tables
