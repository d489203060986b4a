"""What further sensors add to CenterPoint's lidar on the nuScenes `val` tables, with no options.

python benchmarks/sensors.py TABLES [--model MODEL] [--offline | --lag SECONDS] [--simulated COUNT]

The real sensors are synchronous. `--simulated` adds rigs whose sensors differ in rate and view.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import grae3dmot
from grae3dmot import Boxes, Scene, Tracker
from grae3dmot.core.spatial.geometry import as_complex, to_ego, to_world
from grae3dmot.evaluation.benchmarks.table import row_scores
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.simulation.rigs import rig_scenes

DETECTORS = "centerpoint", "sparsedrive", "megvii"
LATE = "camera 0.3 s late"


def rig_of(*sensors: Scene) -> Scene:
    """Join scenes that have the same frames, classes and labels."""
    parts, frames = [], np.zeros(len(sensors[0]), np.int64)
    for index, scene in enumerate(sensors):
        looked = scene.extras.get("looked", np.ones(len(scene), bool))
        boxes = scene.detections[looked[scene.detections.frames]]
        parts.append(boxes.with_(sensor_bits=np.full(len(boxes), 1 << index)))
        frames |= looked.astype(np.int64) << index
    boxes, names = Boxes.concatenate(parts).in_frame_order(), list(map(str, range(len(sensors))))
    boxes.sources = np.arange(len(boxes))
    return replace(
        sensors[0], detections=boxes, sensor_names=names, extras={"sensor_frames": frames}
    )


def cut(scene: Scene, least_deg: float, most_deg: float) -> Scene:
    """Keep the boxes whose bearing is this far to either side of straight ahead."""
    away = abs(np.angle(as_complex(to_ego(scene.detections, scene.poses).geometry), deg=True))
    return replace(scene, detections=scene.detections[(least_deg <= away) & (away < most_deg)])


def middle_third(scene: Scene) -> np.ndarray:
    return np.arange(len(scene)) * 3 // len(scene) == 1


def silent(scene: Scene, frames: np.ndarray) -> Scene:
    return replace(scene, extras={"looked": ~frames})


RIGS: dict[str, Callable[[Scene, Scene, Scene], Scene]] = {
    "lidar alone": lambda lidar, camera, second: lidar,
    "with the camera": lambda lidar, camera, second: rig_of(lidar, camera),
    "with the camera and Megvii": rig_of,
    "camera cut to 70°": lambda lidar, camera, _: rig_of(lidar, cut(camera, 0, 35)),
    LATE: lambda lidar, camera, _: rig_of(lidar, camera),
    "camera silent for a third": lambda lidar, camera, _: rig_of(
        lidar, silent(camera, middle_third(camera))
    ),
    "lidar split in front and rear": lambda lidar, *_: rig_of(
        cut(lidar, 0, 90), cut(lidar, 90, 181)
    ),
    "middle third: camera alone": lambda lidar, camera, _: camera,
    "middle third: lidar silent": lambda lidar, camera, _: rig_of(
        silent(lidar, middle_third(lidar)), camera
    ),
}


def streamed(tracker: Tracker, scene: Scene) -> Boxes:
    """The tracks that each call of the first sensor gives, before the others' frames arrive."""
    tracker.reset()
    names, parts = np.array(scene.class_names), []
    for frame, boxes in enumerate(to_ego(scene.detections, scene.poses).by_frame(len(scene))):
        results = []
        for sensor in range(len(scene.sensor_names)):
            own = boxes[boxes.sensor_bits == 1 << sensor]
            given = own.geometry, own.scores, names[own.classes], scene.times_s[frame]
            results.append(tracker.update(*given, ego_pose=scene.poses[frame], sensor=sensor))
        found, classes = results[0], list(map(scene.class_names.index, results[0].classes))
        parts.append(Boxes.of(found.boxes, classes, found.scores, 0, found.ids, frame))
    return to_world(Boxes.concatenate(parts), scene.poses)


def show(title: str, scenes: list[Scene], track: Callable[[Scene], Boxes]) -> None:
    track(scenes[0])  # which may compile
    start, tracks = time.process_time(), list(map(track, scenes))
    seconds = time.process_time() - start
    if title.startswith("middle third"):
        tracks = [own[middle_third(s)[own.frames]] for s, own in zip(scenes, tracks, strict=True)]
        scenes = [replace(s, labels=s.labels[middle_third(s)[s.labels.frames]]) for s in scenes]
    found = row_scores(scenes, tracks)
    right = sum(map(len, tracks)) * (100 - found["false_rows"])
    missed = 100 - right / sum(len(scene.labels) for scene in scenes)
    figures = found["hota"], missed, found["false_rows"], found["switches"], seconds
    print(f"{title:32}", *(f"{value:10.2f}" for value in figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--offline", action="store_true")
    parser.add_argument("--lag", type=float)
    parser.add_argument("--simulated", type=int, default=0)
    given = parser.parse_args()
    if given.lag:
        tracker = grae3dmot.LagTracker(given.lag, given.model)
    else:
        tracker = (grae3dmot.OfflineTracker if given.offline else Tracker)(given.model)
    root, table = given.tables / "nuscenes", load_format("table")
    files = (root / f"detections/{name}/val.csv" for name in DETECTORS)
    sources = (Source(detections=file, labels=root / "labels/val.csv") for file in files)
    sensors = list(zip(*(table.read_scenes(source, True) for source in sources), strict=True))
    print(" " * 32, *(f"{n:>10}" for n in ("hota", "missed", "false_rows", "switches", "seconds")))
    for title, build in RIGS.items():
        scenes = [build(*three) for three in sensors]
        if title != LATE:
            show(title, scenes, tracker.track_scene)
        elif isinstance(tracker, Tracker):
            show(title, scenes, lambda scene: streamed(tracker, scene))
    if rigs := list(rig_scenes(1, given.simulated)):
        show("simulated: first lidar alone", [r.by_sensor()[0] for r in rigs], tracker.track_scene)
        show("simulated: all sensors", rigs, tracker.track_scene)


if __name__ == "__main__":
    main()
