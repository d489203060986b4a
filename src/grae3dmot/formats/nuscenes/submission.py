"""Writes tracks or detections as an official submission."""

import logging
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from grae3dmot.core.boxes import LOCKED, Boxes
from grae3dmot.core.io.files import atomic
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import quaternion_from_yaw
from grae3dmot.formats.conversion import id_texts, predictions
from grae3dmot.formats.source import Provenance

log = logging.getLogger(__name__)
MAX_SUBMITTED = 500
LIDAR_ONLY = {"use_lidar": True} | dict.fromkeys(
    ["use_camera", "use_radar", "use_map", "use_external"], False
)


class _Placed(Struct, gc=False, omit_defaults=True):
    sample_token: str
    translation: tuple[float, ...]
    size: tuple[float, ...]
    rotation: tuple[float, ...]
    velocity: tuple[float, ...]


class _Track(_Placed):
    tracking_id: str
    tracking_name: str
    tracking_score: float
    # Our own marks, which the devkit skips.
    predicted: bool = False
    locked: bool = False


class _Detection(_Placed):
    detection_name: str
    detection_score: float
    attribute_name: str


def write_tracks(
    path: Path, results: Iterable[tuple[Scene, Boxes]], provenance: Provenance
) -> None:
    """Write a submission atomically, with every sample and the detector's `meta`."""
    encode, separator = msgspec.json.encode, b""
    meta: object = LIDAR_ONLY
    needed, written = list[str](), set[str]()
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(b'{"results":{')
        for scene, tracks in results:
            meta = scene.meta.get("detector", meta)
            needed = scene.meta.get("split_tokens", needed)
            written.update(scene.frame_names)
            for token, records in zip(scene.frame_names, _samples(scene, tracks), strict=True):
                file.write(separator + encode(token) + b":")
                file.write(encode(records))
                separator = b","
        if missing := [token for token in needed if token not in written]:
            log.info("%d samples of the split are in no sequence, and get no boxes", len(missing))
            file.write(separator + b",".join(encode(token) + b":[]" for token in missing))
        file.write(b'},"meta":' + encode(meta) + b',"grae3dmot":' + encode(provenance) + b"}")


def box_records(boxes: Boxes, token: str) -> list[dict[str, Any]]:
    """Return a record for each box, with the fields that labels, detections and tracks share."""
    return [
        {"sample_token": token, "translation": t, "size": s, "rotation": r, "velocity": v}
        for t, s, r, v in zip(*(field.tolist() for field in _box_fields(boxes)), strict=True)
    ]


def _box_fields(boxes: Boxes) -> tuple[np.ndarray, ...]:
    return (
        boxes.geometry[:, :3].round(4),
        np.maximum(boxes.geometry[:, [4, 3, 5]].round(4), 1e-4),
        quaternion_from_yaw(boxes.geometry[:, 6]).round(6),
        np.nan_to_num(boxes.velocities).round(4),
    )


def _samples(scene: Scene, tracks: Boxes) -> Iterator[list[_Placed]]:
    """Arithmetic is done a scene at a time, and records a frame at a time, to stay in the cache."""
    tracks = written_rows(scene, tracks)
    fields = [field.T for field in _box_fields(tracks)]
    names = np.array(scene.class_names, object)[tracks.classes]
    record: Any = _Detection
    rest = [names, tracks.scores, np.full(len(tracks), "")]
    if scene.meta.get("role") != "detections":
        record, ids = _Track, id_texts(scene, tracks.ids, f"{scene.name}_")
        rest = [ids, names, tracks.scores, predictions(tracks), tracks.flagged(LOCKED)]
    bounds = np.searchsorted(tracks.frames, np.arange(len(scene) + 1)).tolist()
    for token, rows in zip(scene.frame_names, map(slice, bounds, bounds[1:]), strict=True):
        vectors = (zip(*field[:, rows].tolist(), strict=True) for field in fields)
        yield list(map(record, repeat(token), *vectors, *(c[rows].tolist() for c in rest)))


def written_rows(scene: Scene, tracks: Boxes) -> Boxes:
    """Return the best tracks of each frame, as many as a submission may have."""
    if np.bincount(tracks.frames).max(initial=0) <= MAX_SUBMITTED:
        return tracks
    order = np.lexsort((-tracks.scores, tracks.frames))
    rank = np.arange(len(order)) - np.searchsorted(tracks.frames, tracks.frames[order])
    return tracks[np.sort(order[rank < MAX_SUBMITTED])]
