"""A scene in 3D, for Rerun."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, require
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import quaternion_from_yaw
from grae3dmot.viewer.moments import (
    EGO_COLOUR,
    ERROR_COLOURS,
    FOLLOWED_COLOURS,
    LABEL_COLOUR,
    Colour,
    Focus,
    colour_of,
    moments,
)

APPLICATION = "grae3dmot"


def record(scene: Scene, tracks: Boxes, path: Path, focus: Focus) -> None:
    """Write the frames in focus to `path` as a Rerun recording."""
    require("viewer", "rerun")
    import rerun as rr

    stream = rr.RecordingStream(APPLICATION)
    stream.save(path)
    stream.log("/", rr.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)
    # Rerun holds single precision, which map coordinates would outgrow.
    origin = tracks.geometry[0, :3] if len(tracks) else np.zeros(3)

    def log(
        name: str | list[str],
        geometry: np.ndarray,
        colours: list[Colour],
        labels: list[str] | None = None,
    ) -> None:
        turns = quaternion_from_yaw(geometry[:, 6])[:, [1, 2, 3, 0]]
        centres, sizes = geometry[:, :3] - origin, geometry[:, 3:6]
        stream.log(
            name,
            rr.Boxes3D(
                centers=centres, sizes=sizes, quaternions=turns, colors=colours, labels=labels
            ),
        )

    for moment in moments(scene, tracks, focus):
        stream.set_time("time", duration=moment.time_s)
        boxes = moment.tracks
        colours = [colour_of(identity) for identity in boxes.ids.tolist()]
        labels = [
            f"{scene.class_names[kind]} {name} {'+'.join(seen_by)}".strip()
            for kind, name, seen_by in zip(boxes.classes, moment.names, moment.seen_by, strict=True)
        ]
        log("tracks", boxes.geometry, colours, labels)
        for sensor, geometry in moment.detections.items():
            log(["detections", sensor], geometry, [moment.sensors[sensor]])  # a list is escaped
        log("ego", moment.ego, [EGO_COLOUR])
        trails = [np.array(trail) - origin for trail in moment.trails.values()]
        stream.log("trails", rr.LineStrips3D(trails, colors=colours))
        for name, wrong in moment.errors.items():
            log(f"errors/{name.replace(' ', '_')}", wrong.geometry, [ERROR_COLOURS[name]])
        log("labels", moment.labels.geometry, [LABEL_COLOUR])
        for what, (caption, geometry) in moment.followed.items():
            log(f"followed/{what}", geometry, [FOLLOWED_COLOURS[what]], [caption] * len(geometry))
    stream.disconnect()


def open_in_rerun(scene: Scene, tracks: Boxes, focus: Focus) -> None:
    """Through a file, since a live stream would have the viewer listen on every interface."""
    with tempfile.TemporaryDirectory() as scratch:
        record(scene, tracks, path := Path(scratch, "tracks.rrd"), focus)
        command = [sys.executable, "-m", "rerun", "--bind", "127.0.0.1", str(path)]
        # Rerun's viewer sends usage data unless it finds itself in a test or CI.
        if subprocess.run(command, env=os.environ | {"CI": "1"}, check=False).returncode:
            raise GraeError("Rerun's viewer did not open; write a file with -o instead")
