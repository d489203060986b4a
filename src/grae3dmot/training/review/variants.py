"""One tracker's output, changed to look like that of the other tools and people it stands for."""

from dataclasses import replace

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import to_ego
from grae3dmot.evaluation.report import labels_of
from grae3dmot.training.offline.networks import Rng

Results = list[tuple[Scene, Boxes]]  # a file: each scene with its tracks
# Shares of the files.
_SHARES = {
    "labels": 0.15,  # a person's tracks, with faults planted
    "stricter": 0.2,  # a higher threshold
    "planted": 0.15,
    "unscored": 0.15,
    "unmarked": 0.3,  # predictions look like detections
    "undetected": 0.45,
    "unposed": 0.2,
    "unnamed": 0.12,  # classes that we don't know
}
_PLANTED_SHARE = 0.04  # of such a file's tracks, for each fault


def variant_of(results: Results, rng: Rng) -> Results:
    """Draw what a file lacks and what has gone wrong in it, alike for all its scenes."""
    drawn = {name for name, share in _SHARES.items() if rng.random() < share}
    scores = np.concatenate([tracks.scores for _, tracks in results])
    least_score = np.quantile(scores, rng.uniform(0.05, 0.4)) if len(scores) else 0
    on_ego, varied = rng.random() < 0.5, []
    for scene, tracks in results:
        if "labels" in drawn:
            scene, tracks = _labels_as_tracks(scene, rng)
        elif "stricter" in drawn:
            tracks = tracks[tracks.scores >= least_score]
        if len(tracks) and drawn & {"planted", "labels"}:
            tracks = _with_faults(tracks, rng)
        if "unscored" in drawn:
            tracks = tracks.with_(scores=np.ones(len(tracks)))
        if drawn & {"unmarked", "labels"}:
            tracks = tracks.with_(sources=np.arange(len(tracks)))
        if "undetected" in drawn:
            scene = replace(scene, detections=Boxes.of())
        if "unposed" in drawn and on_ego and scene.poses is not None:
            both = scene.detections, labels_of(scene), tracks
            detections, true, tracks = (to_ego(boxes, scene.poses) for boxes in both)
            scene = replace(scene, detections=detections, labels=true)
        if "unposed" in drawn:
            scene = replace(scene, poses=None)
        if "unnamed" in drawn:
            scene = replace(scene, class_names=[f"hidden {name}" for name in scene.class_names])
        varied.append((scene, tracks))
    return varied


def _labels_as_tracks(scene: Scene, rng: Rng) -> tuple[Scene, Boxes]:
    """Give the labels some jitter, and scores that say nothing. They may be the detections too."""
    tracks = labels_of(scene)[np.arange(len(labels_of(scene)))]
    tracks.geometry[:, :2] += rng.normal(0, rng.uniform(0, 0.1), (len(tracks), 2))
    by_object = rng.random(tracks.ids.max(initial=0) + 1)[tracks.ids]
    tracks.scores = (by_object + 0.2 * rng.random(len(tracks))) * (rng.random() < 0.5)
    return replace(scene, detections=tracks) if rng.random() < 0.5 else scene, tracks


def _with_faults(tracks: Boxes, rng: Rng) -> Boxes:
    """Turn, rename, break, swap and drop a few tracks: the plainest faults, which are rare."""
    tracks, known = tracks[np.arange(len(tracks))], np.unique(tracks.ids)
    draws = rng.random(len(known)) // _PLANTED_SHARE
    for identity, draw in zip(known, draws, strict=True):
        if draw > 3 or not len(rows := np.flatnonzero(tracks.ids == identity)):
            continue
        row = rng.choice(rows)
        is_later = tracks.frames >= tracks.frames[row]
        if draw == 0:
            tracks.geometry[rows, 6] += np.pi
        elif draw == 1:
            tracks.classes[rows] = rng.choice(tracks.classes)
        elif draw == 2:
            tracks.ids[rows[is_later[rows]]] = tracks.ids.max() + 1
        else:
            rivals = (tracks.frames == tracks.frames[row]) & (tracks.classes == tracks.classes[row])
            apart = np.linalg.norm(tracks.xy - tracks.xy[row], axis=1)
            other = tracks.ids[np.where(rivals & (apart > 0), apart, np.inf).argmin()]
            if (rivals & (tracks.ids == other)).any():
                tracks.ids[is_later & (tracks.ids == other)] = identity
                tracks.ids[rows[is_later[rows]]] = other
    return tracks[~np.isin(tracks.ids, known[draws == 4])]
