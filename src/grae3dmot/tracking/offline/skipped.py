"""Frames that the detector did not look at. They count as no miss, and are filled in at the end."""

from dataclasses import replace

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import wrap
from grae3dmot.tracking.offline.runs import Runs


def on_looked_frames(scene: Scene) -> Scene:
    if (looked := scene.extras.get("looked")) is None:
        return scene
    return replace(
        scene,
        timestamps_us=scene.timestamps_us[looked],
        poses=None if scene.poses is None else scene.poses[looked],
        detections=scene.detections.with_(frames=(np.cumsum(looked) - 1)[scene.detections.frames]),
    )


def on_all_frames(tracks: Boxes, scene: Scene) -> Boxes:
    """`tracks` lie track by track, and count the frames that were looked at."""
    if "looked" not in scene.extras:
        return tracks
    frames, times_s = np.flatnonzero(scene.extras["looked"])[tracks.frames], scene.times_s
    goes_on = (np.diff(tracks.ids, append=-1) == 0) & (np.diff(tracks.frames, append=0) == 1)
    spans = Runs(np.where(goes_on, np.diff(frames, append=0), 1))
    rows, steps = spans.tracks, spans.steps()
    following = rows + goes_on[rows]
    boxes, later = tracks[rows].with_(frames=frames[rows] + steps), tracks[following]
    start_s = times_s[frames[rows]]
    share = (times_s[boxes.frames] - start_s) / (times_s[frames[following]] - start_s + 1e-12)
    change = later.geometry - boxes.geometry
    change[:, 6] = wrap(change[:, 6])
    boxes.geometry += share[:, None] * change
    boxes.geometry[:, 6] = wrap(boxes.geometry[:, 6])
    boxes.velocities += share[:, None] * (later.velocities - boxes.velocities)
    boxes.scores += share * (later.scores - boxes.scores)
    boxes.sources[steps > 0] = -1
    return boxes
