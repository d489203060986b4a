"""KITTI's sequences as scenes."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import IGNORED, Boxes, check_boxes, check_frames, without_weak_broken
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import to_world, wrap
from grae3dmot.formats.kitti import rows as kitti_rows
from grae3dmot.formats.kitti.calibration import Calibration, read_poses
from grae3dmot.formats.kitti.rows import (
    CLASSES,
    KittiRows,
    Lines,
    check_types,
    ids_by_class,
    read_lines,
    read_rows,
    renamed,
)
from grae3dmot.formats.kitti.splits import find_split
from grae3dmot.formats.mistakes import FEWEST_BOXES, check_shapes, refuse, telling_boxes
from grae3dmot.formats.source import Source
from grae3dmot.formats.unused import say_unused

log = logging.getLogger(__name__)
STEP_US = 100_000
_CLASS_INDEX = {name: index for index, name in enumerate(CLASSES)}
# The benchmark neither rewards nor punishes a box on one of these.
_LOOKALIKES = {"van": "car", "person": "pedestrian", "person_sitting": "pedestrian"}
_UNTRACKED = {"truck", "tram", "misc", "dontcare"}
_MIN_HEIGHT_PX = 25


def read_scenes(source: Source, labelled: bool) -> Iterator[Scene]:
    """Yield the split's sequences at 10 Hz, in the world frame if they have poses."""
    folder, lengths = find_split(*source.root_and_split("kitti"))
    poses = poses_folder(source, folder)
    detected, scale = {}, "logit"
    if source.detections is not None:
        if not source.detections.is_dir():
            raise GraeError(f"{source.detections}: KITTI detections must be a folder")
        detected = {
            name: kitti_rows.read_detections(source.detections, name, source.may_be_tracks)
            for name in lengths
        }
        scale = score_scale(source, detected.values())
        if not labelled:  # only then are they tracked
            say_unused(source.detections, ["alpha", "the 2D box"], "computed anew for each track")
        if poses is None:
            log.warning("no poses were given (--poses), so tracking is in the sensor frame")
    for name, length in lengths.items():
        detections = detected.get(name)
        scene, lines = sequence_of(folder, name, length, poses, detections, labelled)
        labels = read_rows(lines or Lines(), kitti_rows.LABELS)
        if detections is not None:
            scene.detections, scene.meta["broken"] = _detections(scene, detections, source, scale)
            regions = labels[labels.types == "dontcare"]
            flag_unscored(
                scene.detections, detections.image_boxes[scene.detections.sources], regions
            )
        if lines is not None:
            scene.labels = boxes_of(scene, labels[labels.ids >= 0])
            scene.label_names = [str(n) for n in range(labels.ids.max(initial=0) + 1)][:100_000]
            scene.extras["label_text"] = np.frombuffer(lines.text().encode(), np.uint8)
        yield scene


def poses_folder(source: Source, folder: Path) -> Path | None:
    """Return the folder of poses: the stated one, or else the data set's own, if it has one."""
    return source.poses or (folder / "oxts" if (folder / "oxts").is_dir() else None)


def score_scale(source: Source, detections: Iterable[KittiRows]) -> str:
    """Say what detections' scores are unless it is stated: logits, if they can be nothing else."""
    scores = np.concatenate([rows.scores for rows in detections])
    if source.settings.score_scale is None and ((scores >= 0) & (scores <= 1)).all():
        log.info("every score is within [0, 1], so they are read as probabilities, not logits")
        return "probability"
    return "logit"


def sequence_of(
    folder: Path,
    name: str,
    length: int,
    poses: Path | None,
    boxes: KittiRows | None = None,
    labelled: bool = False,
) -> tuple[Scene, Lines | None]:
    """Return a sequence without boxes, and its labels' lines if they are asked for and exist.

    A `length` of 0 is found from the poses, the images, the labels and `boxes`.
    """
    calibration = Calibration(folder / "calib" / f"{name}.txt")
    label_file = folder / "label_02" / f"{name}.txt"
    lines = read_lines(label_file) if label_file.exists() and (labelled or not length) else None
    ego = None if poses is None else read_poses(poses / f"{name}.txt", calibration)
    if not length:
        labels = read_rows(lines or Lines(), kitti_rows.LABELS)
        length = max(
            0 if ego is None else len(ego),
            sum(1 for _ in (folder / "image_02" / name).glob("*.png")),
            *(int(r.frames.max(initial=-1)) + 1 for r in (labels, boxes) if r is not None),
        )
    if ego is not None and len(ego) < length:
        raise GraeError(f"{poses}/{name}.txt: has {len(ego)} poses for {length} frames")
    scene = Scene(
        name,
        f"kitti/{'training' if label_file.exists() else folder.name}/{name}/{length}",
        name,
        CLASSES,
        np.arange(length) * STEP_US,
        None if ego is None else ego[:length],
        extras=calibration.camera(),
    )
    return scene, lines if labelled else None


def boxes_of(scene: Scene, rows: KittiRows) -> Boxes:
    """World-frame labels or tracks of the tracked classes; `sources` indexes `rows`."""
    check_length(scene, rows)
    boxes = _ego_boxes(rows)
    check_boxes(boxes, lambda row: rows.place(boxes.sources[row]), any_score=True)
    return placed(scene, boxes, rows)


def check_length(scene: Scene, rows: KittiRows) -> None:
    """Refuse a row whose frame lies past the end of the scene."""
    if (late := rows.frames >= len(scene)).any():
        raise GraeError(
            f"{rows.place(int(late.argmax()))}: the sequence has only {len(scene)} frames"
        )


def _ego_boxes(rows: KittiRows) -> Boxes:
    boxes = Boxes.of(
        rows.geometry,
        renamed(rows.types, lambda name: _CLASS_INDEX.get(_LOOKALIKES.get(name, name), -1), int),
        rows.scores,
        ids=rows.ids,
        frames=rows.frames,
        flags=IGNORED * renamed(rows.types, _LOOKALIKES.__contains__, bool),
    )
    tracked = np.flatnonzero(boxes.classes >= 0)
    return boxes[tracked[np.argsort(boxes.frames[tracked], kind="stable")]]


def placed(scene: Scene, boxes: Boxes, rows: KittiRows) -> Boxes:
    """Check the frames of ego-frame boxes, whose `sources` index `rows`, and move them."""
    check_frames(boxes, lambda row: rows.place(boxes.sources[row]))
    boxes.geometry[:, 6] = wrap(boxes.geometry[:, 6])
    return boxes if scene.poses is None else to_world(boxes, scene.poses)


def _detections(scene: Scene, rows: KittiRows, source: Source, scale: str) -> tuple[Boxes, int]:
    """The boxes of the tracked classes, and the number of weak, broken ones left out."""
    if source.may_be_tracks:
        rows.ids = np.where(rows.ids < 0, -1, ids_by_class(rows))
    rows.types = renamed(rows.types, source.settings.class_name)
    check_types(rows, [*CLASSES, *_LOOKALIKES, *_UNTRACKED], "; map it with --class-map")
    check_length(scene, rows)
    rows.scores = source.probabilities(rows.scores, scale)
    given = _ego_boxes(rows)
    scene.meta["untracked"] = len(rows.scores) - len(given)
    if source.settings.check_units:
        _check_units(f"{source.detections}: sequence {scene.name}", telling_boxes(given))
    boxes, broken = without_weak_broken(given, lambda row: rows.place(given.sources[row]))
    return placed(scene, boxes, rows), broken


def _check_units(place: str, boxes: Boxes) -> None:
    check_shapes(boxes, _CLASS_INDEX["car"], place, "height, width, length")
    # In the lidar's frame the third coordinate is a height, and the first is the distance.
    depth, side = abs(boxes.xy).T
    if len(boxes) >= FEWEST_BOXES and np.mean((depth < 3) & (side > 2 * depth)) > 0.75:
        refuse(place, "the boxes have no depth in z, so they are not in the camera's frame")


def flag_unscored(boxes: Boxes, outlines: np.ndarray, regions: KittiRows) -> None:
    """Training must not call a detection false where the labels make no claim."""
    sides = outlines[:, 2:] - outlines[:, :2]
    boxes.flags[(sides[:, 1] > 0) & (sides[:, 1] <= _MIN_HEIGHT_PX)] |= IGNORED
    if not len(regions):
        return
    from grae3dmot.core.spatial.search import (
        all_pairs,  # only labels need it, and it is slow to import
    )

    i, j = all_pairs(boxes.frames, regions.frames)
    low = np.maximum(outlines[i, :2], regions.image_boxes[j, :2])
    high = np.minimum(outlines[i, 2:], regions.image_boxes[j, 2:])
    boxes.flags[i[(high - low).clip(0).prod(1) > 0.5 * sides[i].prod(1)]] |= IGNORED
