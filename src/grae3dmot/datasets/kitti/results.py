"""KITTI tracking results: a text file per sequence, with 2D boxes."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.files import write_text
from grae3dmot.core.geometry import to_ego, wrap
from grae3dmot.core.scene import Scene
from grae3dmot.datasets.kitti.calibration import image_boxes
from grae3dmot.datasets.kitti.rows import CLASSES, LABELS, TRACKS, read_rows, split_lines
from grae3dmot.datasets.kitti.scenes import boxes_of
from grae3dmot.datasets.source import Provenance, Source

# A person doesn't fill the corners of a 3D box, so the outline is that of a slimmer one.
PEDESTRIAN_FILL = 0.75


def result_text(scene: Scene, tracks: Boxes) -> str:
    """Boxes out of the camera's view are left out."""
    if scene.poses is not None:
        tracks = to_ego(tracks, scene.poses)
    outline = tracks.geometry.copy()
    outline[tracks.classes == CLASSES.index("pedestrian"), 3:5] *= PEDESTRIAN_FILL
    boxes, in_view = image_boxes(outline, scene.extras["projection"], scene.extras["image_size"])
    tracks = tracks[in_view]
    x, y, z, length, width, height, yaw = tracks.geometry.T
    turn = wrap(-yaw - np.pi / 2)
    alpha = wrap(turn - np.arctan2(-y, x))
    values = np.column_stack(
        [alpha, boxes[in_view], height, width, length, -y, height / 2 - z, x, turn, tracks.scores]
    )
    return "".join(
        f"{frame} {identity} {CLASSES[kind].title()} -1 -1 {' '.join(f'{v:.4f}' for v in row)}\n"
        for frame, identity, kind, row in zip(
            tracks.frames, tracks.ids, tracks.classes, values.tolist(), strict=True
        )
    )


def write_tracks(
    path: Path, results: Iterable[tuple[Scene, Boxes]], provenance: Provenance
) -> None:
    if path.is_file():
        raise GraeError(f"{path}: is a file; KITTI results need a folder")
    # Nothing is written until every sequence has been read and tracked.
    texts = {scene.name: result_text(scene, tracks) for scene, tracks in results}
    for name, text in texts.items():
        write_text(path / f"{name}.txt", text)
    provenance.save_beside(path)


def result_lines(path: Path, scene: Scene) -> list[tuple[str, list[str]]]:
    if not (file := path / f"{scene.name}.txt").is_file():
        raise GraeError(f"{path}: has no {file.name}; was it made for another split?")
    return split_lines(file)


def read_tracks(path: Path, scenes: list[Scene], source: Source) -> tuple[list[Boxes], Provenance]:
    """Each scene also keeps its file's text, since the benchmark scores the 2D boxes in it."""
    tracks = []
    for scene in scenes:
        lines = result_lines(path, scene)
        place, first = lines[0] if lines else ("", ["0"] * len(TRACKS))
        if len(first) < len(LABELS) or first[1][0].isalpha():
            raise GraeError(f"{place}: has no id column: these are detections; run grae track")
        scene.meta["result_text"] = "".join(" ".join(fields) + "\n" for _, fields in lines)
        rows = read_rows(lines, LABELS if len(first) == len(LABELS) else TRACKS)
        # A 2D tracker marks the 3D box as unknown with sizes of -1.
        tracks.append(boxes_of(scene, rows[(rows.ids >= 0) & (rows.geometry[:, 3] != -1)]))
    return tracks, Provenance.load_beside(path)
