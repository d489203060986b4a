"""What the nuScenes devkit does to boxes before it matches them, oddities included."""

import numpy as np

from grae3dmot.core.boxes import NO_POINTS, Boxes
from grae3dmot.core.geometry import rotation_from_quaternion
from grae3dmot.core.scene import Scene
from grae3dmot.core.search import all_pairs

_RACKED = ("bicycle", "motorcycle")


def prepare(scene: Scene, boxes: Boxes) -> Boxes:
    """Filter, replace each score by its track's mean, and fill the gaps in tracks."""
    boxes = boxes[_counted(scene, boxes)]
    # Tracks are numbered by first appearance, which is the order in which gaps are filled.
    _, first, track = np.unique(boxes.ids, return_index=True, return_inverse=True)
    by_track = boxes[np.argsort(first[track], kind="stable")]
    means = _track_means(by_track.scores, np.bincount(track)[np.argsort(first)])
    scores = np.empty(len(boxes))
    scores[np.argsort(first[track], kind="stable")] = means
    filled = _gap_boxes(by_track.with_(scores=means), scene.timestamps_us)
    return Boxes.concatenate([boxes.with_(scores=scores), filled]).in_frame_order()


def _counted(scene: Scene, boxes: Boxes) -> np.ndarray:
    keep = ~boxes.flagged(NO_POINTS)
    if "racks" not in scene.extras or scene.poses is None:
        return keep  # a user's table: no class has a range
    names = np.array(scene.class_names)
    limits = np.where(np.isin(names, [*_RACKED, "pedestrian"]), 40, 50)
    offsets = boxes.xy - scene.poses[boxes.frames, :2, 3]
    keep &= np.sqrt((offsets**2).sum(1)) < limits[boxes.classes]
    racks = scene.extras["racks"]
    cycles = np.flatnonzero(np.isin(names, _RACKED)[boxes.classes])
    cycle, rack = all_pairs(boxes.frames[cycles], racks[:, 0].astype(np.int64))
    rows, racks = cycles[cycle], racks[rack]
    local = np.einsum(
        "nji,nj->ni",
        rotation_from_quaternion(racks[:, 7:]),
        boxes.geometry[rows, :3] - racks[:, 1:4],
    )
    keep[rows[(abs(local) <= racks[:, 4:7] / 2).all(1)]] = False
    return keep


def _track_means(scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Summed in numpy's own order: the last bit decides which side of a threshold a track is on."""
    starts, means = np.cumsum(lengths) - lengths, np.empty(len(lengths))
    for length in np.unique(lengths):
        same = lengths == length
        means[same] = scores[starts[same, None] + np.arange(length)].mean(1)
    return np.repeat(means, lengths)


def _gap_boxes(by_track: Boxes, timestamps_us: np.ndarray) -> Boxes:
    gaps = (np.diff(by_track.frames) - 1) * (np.diff(by_track.ids) == 0)
    before = np.repeat(np.arange(len(gaps)), gaps)
    left, right = by_track[before], by_track[before + 1]
    frames = left.frames + 1 + np.arange(len(before)) - np.repeat(np.cumsum(gaps) - gaps, gaps)
    end = timestamps_us[right.frames]
    # The devkit gives the right box the weight that is due to the left one.
    weight = (end - timestamps_us[frames]) / (end - timestamps_us[left.frames])
    return right.with_(
        geometry=(1.0 - weight[:, None]) * left.geometry + weight[:, None] * right.geometry,
        scores=(1.0 - weight) * left.scores + weight * right.scores,
        frames=frames,
    )
