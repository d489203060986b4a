"""KITTI's sequences as scenes."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import IGNORED, Boxes, check_boxes, check_frames
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.geometry import to_world
from grae3dmot.core.scene import Scene
from grae3dmot.core.search import all_pairs
from grae3dmot.datasets.kitti import rows as kitti_rows
from grae3dmot.datasets.kitti.calibration import Calibration, read_poses
from grae3dmot.datasets.kitti.rows import CLASSES, MAX_FRAMES, Rows, read_rows, split_lines
from grae3dmot.datasets.source import Source

log = logging.getLogger(__name__)
_STEP_US = 100_000
_VAL = [f"{number:04d}" for number in (1, 6, 8, 10, 12, 13, 14, 15, 16, 18, 19)]
# The benchmark neither rewards nor punishes a box on one of these.
_LOOKALIKES = {"van": "car", "person": "pedestrian", "person_sitting": "pedestrian"}
_UNTRACKED = {"truck", "tram", "misc", "dontcare"}
_MIN_HEIGHT_PX = 25


def read_scenes(source: Source, labelled: bool) -> Iterator[Scene]:
    folder, lengths = _find_split(*source.root_and_split("kitti"))
    poses = source.poses or (folder / "oxts" if (folder / "oxts").is_dir() else None)
    detected, scale = {}, "logit"
    if source.detections is not None:
        if not source.detections.is_dir():
            raise GraeError(f"{source.detections}: KITTI detections must be a folder")
        detected = {name: kitti_rows.read_detections(source.detections, name) for name in lengths}
        scores = np.concatenate([rows.scores for rows in detected.values()])
        if source.settings.score_scale is None and ((scores >= 0) & (scores <= 1)).all():
            log.info("every score is within [0, 1], so they are read as probabilities, not logits")
            scale = "probability"
        if poses is None:
            log.warning("no poses were given (--poses), so tracking is in the sensor frame")
    for name, length in lengths.items():
        calibration = Calibration(folder / "calib" / f"{name}.txt")
        label_file = folder / "label_02" / f"{name}.txt"
        lines = split_lines(label_file) if label_file.exists() and (labelled or not length) else []
        labels, detections = read_rows(lines, kitti_rows.LABELS), detected.get(name)
        ego = None if poses is None else read_poses(poses / f"{name}.txt", calibration)
        length = length or max(
            0 if ego is None else len(ego),
            sum(1 for _ in (folder / "image_02" / name).glob("*.png")),
            *(int(r.frames.max(initial=-1)) + 1 for r in (labels, detections) if r is not None),
        )
        if ego is not None and len(ego) < length:
            raise GraeError(f"{poses}/{name}.txt: has {len(ego)} poses for {length} frames")
        scene = Scene(
            name,
            f"kitti/{'training' if label_file.exists() else folder.name}/{name}/{length}",
            name,
            CLASSES,
            np.arange(length) * _STEP_US,
            None if ego is None else ego[:length],
            extras=calibration.camera(),
        )
        if detections is not None:
            scene.detections = _detections(scene, detections, labels, source, scale)
        if labelled and label_file.exists():
            scene.labels = boxes_of(scene, labels[labels.ids >= 0])
            scene.label_names = [str(n) for n in range(labels.ids.max(initial=0) + 1)][:100_000]
            text = "".join(" ".join(fields) + "\n" for _, fields in lines)
            scene.extras["label_text"] = np.frombuffer(text.encode(), np.uint8)
        yield scene


def boxes_of(scene: Scene, rows: Rows, any_score: bool = True) -> Boxes:
    """World-frame boxes of the tracked classes; `sources` indexes `rows`."""
    if (late := rows.frames >= len(scene)).any():
        raise GraeError(
            f"{rows.place(int(late.argmax()))}: the sequence has only {len(scene)} frames"
        )
    names = [_LOOKALIKES.get(name, name) for name in rows.types.tolist()]
    boxes = Boxes.of(
        rows.geometry,
        [CLASSES.index(name) if name in CLASSES else -1 for name in names],
        rows.scores,
        ids=rows.ids,
        frames=rows.frames,
        flags=IGNORED * np.isin(rows.types, list(_LOOKALIKES)),
    )
    boxes = boxes[boxes.classes >= 0].in_frame_order()
    check_boxes(boxes, lambda row: rows.place(boxes.sources[row]), any_score)
    check_frames(boxes, lambda row: rows.place(boxes.sources[row]))
    return boxes if scene.poses is None else to_world(boxes, scene.poses)


def _detections(scene: Scene, rows: Rows, labels: Rows, source: Source, scale: str) -> Boxes:
    given, index = np.unique(rows.types, return_inverse=True)
    rows.types = np.array([source.settings.class_name(name) for name in given], str)[index]
    if not (known := np.isin(rows.types, [*CLASSES, *_LOOKALIKES, *_UNTRACKED])).all():
        row = int(known.argmin())
        raise GraeError(
            f"{rows.place(row)}: class '{rows.types[row]}' is not KITTI's; map it with --class-map"
        )
    rows.scores = source.probabilities(rows.scores, scale)
    boxes = boxes_of(scene, rows, any_score=False)
    # Training must not call a box false where the labels make no claim.
    outlines, regions = rows.image_boxes[boxes.sources], labels[labels.types == "dontcare"]
    i, j = all_pairs(boxes.frames, regions.frames)
    low = np.maximum(outlines[i, :2], regions.image_boxes[j, :2])
    high = np.minimum(outlines[i, 2:], regions.image_boxes[j, 2:])
    sides = outlines[:, 2:] - outlines[:, :2]
    boxes.flags[i[(high - low).clip(0).prod(1) > 0.5 * sides[i].prod(1)]] |= IGNORED
    boxes.flags[(sides[:, 1] > 0) & (sides[:, 1] <= _MIN_HEIGHT_PX)] |= IGNORED
    return boxes


def _find_split(root: Path, split: str) -> tuple[Path, dict[str, int]]:
    """The split's folder, and each sequence's length, or 0 where no seqmap gives it."""
    half = root / ("testing" if split in ("test", "testing") else "training")
    folder = half if half.is_dir() else root
    if not (folder / "calib").is_dir():
        raise GraeError(f"{root}: has no {half.name}/calib folder")
    seqmaps = {
        path.suffix[1:]: _seqmap(path) for path in sorted(folder.glob("evaluate_tracking.seqmap.*"))
    }
    if split in seqmaps:
        names = list(seqmaps[split])
    else:
        everything = sorted(path.stem for path in (folder / "calib").glob("*.txt"))
        val = list(seqmaps.get("val", _VAL))
        usual = {"val": val, "train": [name for name in everything if name not in val]}
        usual |= dict.fromkeys(("training", "test", "testing"), everything)
        if split not in usual:
            raise GraeError(
                f"{folder}: unknown split '{split}'; choose {listing({*seqmaps, *usual}, 9)}"
            )
        names = usual[split]
    if not names:
        raise GraeError(f"{folder}: split '{split}' has no sequences")
    lengths = {name: length for seqmap in seqmaps.values() for name, length in seqmap.items()}
    return folder, {name: (lengths | seqmaps.get(split, {})).get(name, 0) for name in names}


def _seqmap(path: Path) -> dict[str, int]:
    lengths = {}
    for place, fields in split_lines(path):
        plain_name = fields[0].replace("_", "").replace("-", "").isalnum()
        if (
            len(fields) != 4
            or not plain_name
            or not fields[3].isdecimal()
            or int(fields[3]) > MAX_FRAMES
        ):
            raise GraeError(f"{place}: expected a line like '0001 empty 000000 000447'")
        lengths[fields[0]] = int(fields[3])
    return lengths
