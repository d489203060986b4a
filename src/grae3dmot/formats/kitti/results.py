"""KITTI tracking results: a text file per sequence, with 2D boxes."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import MAX_SIZE_M, Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import atomic_folder
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import to_ego, wrap
from grae3dmot.formats.kitti.calibration import image_boxes
from grae3dmot.formats.kitti.rows import (
    CLASSES,
    LABELS,
    TRACKS,
    TYPES,
    KittiRows,
    Lines,
    check_types,
    ids_by_class,
    read_lines,
    read_rows,
)
from grae3dmot.formats.kitti.scenes import boxes_of, check_length
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.formats.unused import say_unused

# A person doesn't fill the corners of a 3D box, so the outline is that of a slimmer one.
PEDESTRIAN_FILL = 0.75
_ROWS = {  # a label is neither truncated nor occluded, so that the benchmark counts it
    "tracks": "%d %d %s -1 -1" + " %.4f" * 13 + "\n",
    "labels": "%d %d %s 0 0" + " %.4f" * 12 + "\n",
    "detections": "%d %s -1 -1" + " %.4f" * 13 + "\n",
}
_OUR_ROW = re.compile(rb"\d+ \d+ (Car|Pedestrian|Cyclist) -1 -1( -?\d+\.\d{4}){12} [01]\.\d{4}\n")
PROVENANCE_FILE = "provenance.json"
_COLUMNS_2D = TRACKS.index("y2") + 1
_SCORED_TYPES = [*CLASSES, "van", "truck", "person", "tram", "misc", "dontcare", "car_2"]


def written_rows(scene: Scene, tracks: Boxes) -> Boxes:
    """Return the tracks that the camera sees, in the ego frame; only they are written."""
    return _in_view(scene, tracks)[0]


def _in_view(scene: Scene, tracks: Boxes) -> tuple[Boxes, np.ndarray]:
    """The boxes that the camera sees, in the ego frame, and their outlines in the image."""
    if scene.poses is not None:
        tracks = to_ego(tracks, scene.poses)
    outline = tracks.geometry.copy()
    outline[tracks.classes == CLASSES.index("pedestrian"), 3:5] *= PEDESTRIAN_FILL
    boxes, in_view = image_boxes(outline, scene.extras["projection"], scene.extras["image_size"])
    if "role" in scene.meta:  # a conversion loses no box, and the benchmark skips so small a one
        return tracks, np.where(in_view[:, None], boxes, 0)
    return tracks[in_view], boxes[in_view]


def result_text(scene: Scene, tracks: Boxes) -> str:
    """Return the text of a sequence's result file, without the boxes out of the camera's view."""
    tracks, outlines = _in_view(scene, tracks)
    x, y, z, length, width, height, yaw = tracks.geometry.T
    turn = wrap(-yaw - np.pi / 2)
    alpha = wrap(turn - np.arctan2(-y, x))
    values = np.column_stack(
        [alpha, outlines, height, width, length, -y, height / 2 - z, x, turn, tracks.scores]
    )
    role = scene.meta.get("role", "tracks")
    names = np.array([name.capitalize() for name in TYPES], object)[tracks.classes]
    columns = [tracks.frames, tracks.ids, names, *values.T]
    if role != "tracks":
        del columns[1 if role == "detections" else -1]
    return "".join(map(_ROWS[role].__mod__, zip(*(c.tolist() for c in columns), strict=True)))


def write_tracks(
    path: Path, results: Iterable[tuple[Scene, Boxes]], provenance: Provenance
) -> None:
    """No sequence of an earlier run stays in the folder. Files that are no results do."""
    with atomic_folder(path, lambda e: not is_sequence(e) and e.name != PROVENANCE_FILE) as folder:
        for scene, tracks in results:
            (folder / f"{scene.name}.txt").write_bytes(result_text(scene, tracks).encode())
        provenance.save_beside(folder)


def is_sequence(entry: Path) -> bool:
    """A seqmap may give a sequence any name, and then its rows tell."""
    if entry.suffix != ".txt" or not entry.is_file():
        return False
    return entry.stem.isdecimal() or (entry.stat().st_size > 0 and is_our_text(entry))


def is_our_text(path: Path) -> bool:
    """The format has no room for a mark, so the first rows must be written just as ours are."""
    with path.open("rb") as file:
        rows = [row for _ in range(8) if (row := file.readline(1000))]
    if not all(map(_OUR_ROW.fullmatch, rows)):
        return False
    # Other trackers copy the detection's alpha or mark it unknown. Ours follows from the box.
    values = np.array([row.split()[5:] for row in rows], float).reshape(-1, 13)
    alpha, x, z, turn = values[:, [0, 8, 10, 11]].T
    return bool((abs(wrap(turn - np.arctan2(x, z) - alpha)) < 1e-3).all())


def read_tracks(path: Path, scenes: list[Scene], source: Source) -> tuple[list[Boxes], Provenance]:
    """The rows that have a 3D box. Each scene keeps the text of all, whose 2D boxes are scored."""
    tracks, widest = [], 0
    for scene in scenes:
        lines, width = _result_lines(path, scene)
        widest = max(widest, width)
        rows = read_rows(lines, TRACKS)
        check_length(scene, rows)
        check_types(rows[rows.ids >= 0], _SCORED_TYPES, f"; use {listing(CLASSES)}")
        if (bad := ~np.isfinite(rows.image_boxes).all(1)).any():
            raise GraeError(f"{rows.place(int(bad.argmax()))}: the 2D box is NaN or infinite")
        scene.meta["result_text"] = lines.text()
        by_class = ids_by_class(rows)
        solid = (rows.ids >= 0) & _has_3d_box(rows)
        if len(set(by_class.tolist())) > len(set(rows.ids.tolist())):
            rows.ids = by_class
        tracks.append(boxes_of(scene, rows[solid]))
    say_unused(path, [f"column {n + 1}" for n in range(len(TRACKS), widest)])
    return tracks, Provenance.load_beside(path)


def _result_lines(path: Path, scene: Scene) -> tuple[Lines, int]:
    """The lines, padded or cut to the columns of TRACKS, and the most columns that one had.

    trackeval needs only the first ten.
    """
    if not (file := path / f"{scene.name}.txt").is_file():
        raise GraeError(f"{path}: has no {file.name}; was it made for another split?")
    lines, widest = read_lines(file), 0
    for row, text in enumerate(lines.texts):
        fields = text.split()
        widest = max(widest, len(fields))
        if len(fields) < _COLUMNS_2D:
            raise GraeError(
                f"{lines.place(row)}: has {len(fields)} columns, not: {' '.join(TRACKS)}"
            )
        if not fields[2][0].isalpha():
            raise GraeError(
                f"{lines.place(row)}: has no id column: these are detections; run grae track"
            )
        unknown = ["-1"] * (len(LABELS) - len(fields))
        lines.texts[row] = " ".join([*fields, *unknown, "1"][: len(TRACKS)])
    return lines, widest


def _has_3d_box(rows: KittiRows) -> np.ndarray:
    """A 2D tracker fills those columns with anything: -1, -1000, zeros or NaN."""
    sizes = rows.geometry[:, 3:6]
    usable = (abs(rows.geometry) < MAX_SIZE_M).all(1) & np.isfinite(rows.scores)
    return usable & (sizes > 0).all(1)
