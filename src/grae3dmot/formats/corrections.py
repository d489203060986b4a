"""A person's corrections, as LOCKED boxes among a scene's detections.

They come from the player's download, or are the keyframes of any file of tracks.
"""

from copy import copy
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from grae3dmot.core.boxes import IGNORED, LOCKED, Boxes, check_boxes, check_frames
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import check_version, read_json
from grae3dmot.core.io.outputs import head
from grae3dmot.core.names import plain_class
from grae3dmot.core.scene import MIN_STEP_S, Scene
from grae3dmot.core.spatial.search import pairs_within
from grae3dmot.formats import format_of
from grae3dmot.formats.source import Source

FORMAT_VERSION = 1
_KIND = "grae corrections"
_SAME_M = 0.01  # a later file's box this near to an earlier one's is that box


class _Track(msgspec.Struct, rename={"class_": "class"}):
    id: str | int
    class_: str
    rows: list[tuple[int, float, float, float, float, float, float, float]]  # µs, and the box
    deleted: bool = False


class _Download(msgspec.Struct):
    kind: str
    format_version: int
    sequences: dict[str, list[_Track]]


def corrected(scenes: list[Scene], path: Path, source: Source) -> list[Scene]:
    """Add a file's corrections to the scenes. They replace earlier ones of the same track."""
    others = [replace(scene, meta=copy(scene.meta), extras=copy(scene.extras)) for scene in scenes]
    if path.is_file() and _KIND.encode() in head(path, 2**12):
        found = _downloaded(path, others)
    else:
        found, _ = format_of(path, None).read_tracks(path, others, source)
        found = [boxes[boxes.flagged(LOCKED)] for boxes in found]
        if not sum(map(len, found)):
            raise GraeError(f"{path}: holds no corrections: no keyframe, and no locked row")
    return [_with(*three, path) for three in zip(scenes, others, found, strict=True)]


def _downloaded(path: Path, scenes: list[Scene]) -> list[Boxes]:
    """As a format's `read_tracks` does, it gives each scene the names of its tracks and classes."""
    download = read_json(path, _Download)
    check_version(path, download.format_version, FORMAT_VERSION)
    names = [scene.name for scene in scenes]
    if unknown := [
        repr(name) for name, own in download.sequences.items() if own and name not in names
    ]:
        raise GraeError(
            f"{path}: corrects the sequence {listing(unknown)}, but the detections have "
            f"{listing(map(repr, names))}; give those that the reviewed tracks were made from"
        )
    return [_boxes_of(download.sequences.get(scene.name, []), scene, path) for scene in scenes]


def _boxes_of(tracks: list[_Track], scene: Scene, path: Path) -> Boxes:
    scene.meta["track_names"] = names = list(dict.fromkeys(str(track.id) for track in tracks))
    scene.class_names, parts = [track.class_.strip() for track in tracks], [Boxes.of()]
    for index, track in enumerate(tracks):
        place = f"{path}: " + f"sequence {scene.name!r}, " * bool(scene.name) + f"track {track.id}"
        if not scene.class_names[index]:
            raise GraeError(f"{place}: the class is blank")
        frames = _frames_at(np.array([row[0] for row in track.rows], float), scene, place)
        flags, own = LOCKED | IGNORED * track.deleted, names.index(str(track.id))
        boxes = Boxes.of([row[1:] for row in track.rows], index, 1, np.nan, own, frames, flags)
        check_boxes(boxes, lambda row, place=place: f"{place}, row {row + 1}")  # type: ignore[misc]
        parts.append(boxes)
    boxes = Boxes.concatenate(parts)
    check_frames(boxes, lambda row: f"{path}: track {names[boxes.ids[row]]}")
    return boxes


def _frames_at(times_us: np.ndarray, scene: Scene, place: str) -> np.ndarray:
    slack_us = MIN_STEP_S * 1e6 / 2
    frames = np.searchsorted(scene.timestamps_us, times_us - slack_us)
    if (missing := abs(np.append(scene.timestamps_us, np.inf)[frames] - times_us) > slack_us).any():
        raise GraeError(
            f"{place}: has a box at {times_us[missing][0] / 1e6:.6f} s, and the detections have no "
            "frame then; give those that the reviewed tracks were made from, with the same options"
        )
    return frames


def _with(scene: Scene, other: Scene, boxes: Boxes, path: Path) -> Scene:
    """Give the scene with `boxes`, whose frames, classes and ids are those of the `other`."""
    if not len(boxes):
        return scene
    earlier, names = scene.detections, scene.meta.get("track_names", [])
    ids, theirs = np.unique(boxes.ids, return_inverse=True)
    wanted = [other.meta["track_names"][k] for k in ids]
    is_locked = earlier.flagged(LOCKED)
    # Ids that are no person's only group boxes, and must not be taken for these.
    kept_names = {names[k]: k for k in np.unique(earlier.ids[is_locked]).tolist()}
    names = [*names, *[""] * (earlier.ids.max(initial=-1) + 1 - len(names))]
    numbers = [kept_names.get(name, len(names) + place) for place, name in enumerate(wanted)]
    locked = earlier[is_locked]
    on = pairs_within(locked.xy, locked.frames, boxes.xy, boxes.frames, _SAME_M)[0]
    replaced = is_locked & np.isin(earlier.ids, [*numbers, *locked.ids[on]])

    classes = {plain_class(name): name for name in [*other.class_names, *scene.class_names]}
    spelled = [classes[plain_class(name)] for name in other.class_names]
    class_names = list(dict.fromkeys([*scene.class_names, *spelled]))
    boxes = boxes.with_(
        ids=np.array(numbers)[theirs],
        classes=np.array(list(map(class_names.index, spelled)))[boxes.classes],
        frames=_frames_at(other.timestamps_us[boxes.frames], scene, str(path)),
        sources=np.full(len(boxes), -1),
        sensor_bits=np.zeros(len(boxes), np.int64),
    )
    return replace(
        scene,
        detections=Boxes.concatenate([earlier[~replaced], boxes]).in_frame_order(),
        class_names=class_names,
        meta=scene.meta | {"track_names": [*names, *wanted]},
    )
