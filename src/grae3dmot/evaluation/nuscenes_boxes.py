"""What the nuScenes devkit does to boxes before it matches them, oddities included."""

import numpy as np

from grae3dmot.core.boxes import NO_POINTS, Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import rotation_from_quaternion
from grae3dmot.core.spatial.search import all_pairs

_RACKED = ("bicycle", "motorcycle")


def prepare(scene: Scene, boxes: Boxes) -> Boxes:
    """Filter, replace each score by its track's mean, and fill the gaps in tracks."""
    boxes = with_mean_scores(boxes[counted(scene, boxes)])
    filled = _gap_boxes(boxes[_by_track(boxes)[0]], scene.timestamps_us)
    return Boxes.concatenate([boxes, filled]).in_frame_order()


def with_mean_scores(boxes: Boxes) -> Boxes:
    """A threshold then keeps or drops a track whole."""
    order, lengths = _by_track(boxes)
    scores = np.empty(len(boxes))
    scores[order] = _track_means(boxes.scores[order], lengths)
    return boxes.with_(scores=scores)


def _by_track(boxes: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """The rows track by track, and each track's length.

    Tracks come by first appearance, which is the order in which the devkit fills gaps.
    """
    _, first, track = np.unique(boxes.ids, return_index=True, return_inverse=True)
    return np.argsort(first[track], kind="stable"), np.bincount(track)[np.argsort(first)]


def counted(scene: Scene, boxes: Boxes) -> np.ndarray:
    keep = ~boxes.flagged(NO_POINTS)
    if "racks" not in scene.extras or scene.poses is None:
        return keep  # simulated scenes have no map, and no class has a range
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
