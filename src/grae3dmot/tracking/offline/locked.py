"""A person's boxes among the detections: tracked without, and then put in place of the tracks'.

A LOCKED box's id is its place in the scene's `track_names`; one that is also IGNORED belongs to a
track that was deleted. Any other track's id is its number plus the count of those names.
"""

from dataclasses import replace

import numpy as np

from grae3dmot.core.boxes import IGNORED, LOCKED, Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import wrap
from grae3dmot.tracking.offline.keyframes import Lives, guided, lives_of

_FADE_S = 2.0  # of a keyframe's offset from its guide, beyond the object's last one
# If keyframes of so many objects cover this share of the sure rows, the person has been through the
# whole scene. What they have passed over, or cut short, is then seldom right, unless it is sure.
_MANY_OBJECTS, _MOST_ROWS = 5, 0.7
_SURE, _SURE_TO_GO_ON = 0.92, 0.96


def without_locked(scene: Scene) -> Scene:
    """Keep the detector's own boxes. It did not look at a frame that holds only a person's."""
    boxes = scene.detections
    is_locked, looked = boxes.flagged(LOCKED), np.ones(len(scene), bool)
    looked[boxes.frames[is_locked & (boxes.sources >= 0)]] = False
    looked[boxes.frames[~is_locked]] = True
    extras = scene.extras.copy()
    if not looked.all():
        extras["looked"] = looked & extras.get("looked", True)
    return replace(scene, detections=boxes[~is_locked], extras=extras)


def with_locked(tracks: Boxes, scene: Scene, keeps_all: bool) -> Boxes:
    """Lay the scene's LOCKED boxes into the `tracks` that were made without them."""
    keyframes = scene.detections[scene.detections.flagged(LOCKED)]
    tracks, lives = (
        tracks[np.lexsort((tracks.frames, tracks.ids))],
        lives_of(keyframes, scene.times_s),
    )
    boxes, guides = guided(lives, tracks)
    is_free = ~np.isin(np.arange(len(tracks)), guides)
    is_done = not keeps_all and _is_gone_through(scene, boxes, is_free[tracks.scores >= _SURE])
    least, least_beyond = (_SURE, _SURE_TO_GO_ON) if is_done else (0.0, 0.0)
    parts = [boxes, *_beyond_the_ends(lives, guides, tracks, is_free, scene.times_s, least_beyond)]
    rest = tracks[is_free]
    ids, own = np.unique(rest.ids, return_inverse=True)
    rest.ids = _free_ids(ids, scene.meta["track_names"], np.unique(keyframes.ids))[own]
    parts.append(rest[(np.bincount(own, rest.scores) >= least * np.bincount(own))[own]])
    boxes = Boxes.concatenate(parts)
    boxes = boxes[~np.isin(boxes.ids, keyframes.ids[keyframes.flagged(IGNORED)])]
    return boxes[np.lexsort((boxes.ids, boxes.frames))]


def _is_gone_through(scene: Scene, lives: Boxes, sure_are_free: np.ndarray) -> bool:
    """Tracks that were locked whole, or among others, say nothing of those that were left alone."""
    keyframes = lives.flagged(LOCKED).sum()
    if 2 * keyframes > len(lives) or (scene.detections.ids >= 0).sum() > keyframes:
        return False
    covers_most = (~sure_are_free).sum() > _MOST_ROWS * len(sure_are_free)
    return covers_most and len(np.unique(lives.ids)) >= _MANY_OBJECTS


def _beyond_the_ends(
    lives: Lives,
    guides: np.ndarray,
    tracks: Boxes,
    is_free: np.ndarray,
    times_s: np.ndarray,
    least_score: float,
) -> list[Boxes]:
    """An object goes on along the guide of its last keyframe, and its first, while that is free.

    Those rows are no longer `is_free` afterwards. `tracks` lie track by track.
    """
    parts = []
    for ends, step in ((lives.spans.last, 1), (lives.spans.first, -1)):
        for end in ends[guides[ends] >= 0].tolist():
            key, guide = lives.boxes[end : end + 1], int(guides[end])
            row = guide + step
            while 0 <= row < len(tracks) and is_free[row] and tracks.ids[row] == tracks.ids[guide]:
                row += step
            rows = np.arange(guide + step, row, step)
            own, is_free[rows] = tracks[rows], False
            fade = np.exp(-abs(times_s[own.frames] - times_s[key.frames]) / _FADE_S)
            offset = key.geometry[0] - tracks.geometry[guide]
            own.geometry[:, :3] += fade[:, None] * offset[:3]
            own.geometry[:, 3:6], own.ids[:], own.classes[:] = (
                key.geometry[0, 3:6],
                key.ids,
                key.classes,
            )
            own.geometry[:, 6] = wrap(own.geometry[:, 6] + np.pi * (np.cos(offset[6]) < 0))
            if own.scores.sum() >= least_score * len(own):
                parts.append(own)
    return parts


def _free_ids(ids: np.ndarray, names: list[str], locked: np.ndarray) -> np.ndarray:
    """Tracks keep their numbers, unless a person's track has that name."""
    taken = [int(names[k]) for k in locked if names[k].isdecimal() and len(names[k]) < 19]
    clashes = np.isin(ids, taken)
    spare = np.setdiff1d(ids.max(initial=0) + 1 + np.arange(len(taken) + len(ids)), taken)
    return len(names) + np.where(clashes, spare[np.cumsum(clashes) - 1], ids)
