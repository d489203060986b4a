"""KITTI's text files as they stand, and another format's boxes in its camera's frame."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes, check_boxes, number, without_weak_broken
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import Role, Scene
from grae3dmot.core.spatial.geometry import to_ego
from grae3dmot.formats import conversion
from grae3dmot.formats.conversion import (
    check_ego_frame,
    in_classes,
    role_by_boxes,
    sequence_text,
    whole_ids,
)
from grae3dmot.formats.interface import Adopter, Contents
from grae3dmot.formats.kitti.rows import MAX_FRAMES, TYPES, KittiRows, read_detections, renamed
from grae3dmot.formats.kitti.scenes import (
    STEP_US,
    check_length,
    placed,
    poses_folder,
    score_scale,
    sequence_of,
)
from grae3dmot.formats.kitti.splits import find_split
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.formats.unused import say_unused

log = logging.getLogger(__name__)


def read_boxes(path: Path, source: Source) -> Contents:
    """Read those of the split's sequences that a folder of detections, results or labels has."""
    folder, lengths = find_split(*source.root_and_split("kitti"))
    if not path.is_dir():
        raise GraeError(f"{path}: KITTI's boxes must be a folder")
    present = [n for n in lengths if any([*path.glob(f"{n}*"), *path.glob(f"*/{n}.txt")])]
    given = {name: read_detections(path, name, True) for name in present or lengths}
    if spare := sorted({file.stem for file in path.glob("*.txt")} - lengths.keys()):
        log.info("%s: not in split '%s', so left out: %s", path, source.split, listing(spare))
    solid = {name: rows[rows.types != "dontcare"] for name, rows in given.items()}
    regions = ["DontCare regions"] * any(len(solid[n]) < len(given[n]) for n in given)
    say_unused(path, ["truncated", "occluded", "alpha", "the 2D box", *regions], "left out")
    role = role_by_boxes([Boxes.of(r.geometry, 0, r.scores, ids=r.ids) for r in solid.values()])
    scale, results = score_scale(source, solid.values()) if role == "detections" else "", []
    for name, rows in solid.items():
        scene, _ = sequence_of(folder, name, lengths[name], poses_folder(source, folder), rows)
        if scale:
            rows.scores = source.probabilities(rows.scores, scale)
        scene.extras["frame_numbers"] = np.arange(len(scene))
        results.append((scene, _boxes(scene, rows, source, role)))
    return Contents(role, results, Provenance.load_beside(path))


def _boxes(scene: Scene, rows: KittiRows, source: Source, role: Role) -> Boxes:
    """The rows as world-frame boxes, whose classes and ids the scene gets the names of."""
    check_length(scene, rows)
    classes, scene.class_names = number(renamed(rows.types, source.settings.class_name).tolist())
    boxes = Boxes.of(rows.geometry, classes, rows.scores, frames=rows.frames)
    if role == "detections":
        boxes, scene.meta["broken"] = without_weak_broken(boxes, rows.place)
    else:
        check_boxes(boxes, rows.place, any_score=True)
        names = list(map(str, rows.ids.tolist()))
        if len(set(zip(names, rows.frames.tolist(), strict=True))) < len(names):
            # A tracker that runs class by class numbers each class's tracks anew.
            names = [f"{kind}_{name}" for kind, name in zip(rows.types, names, strict=True)]
        boxes.ids, scene.meta["track_names"] = number(names)
    return placed(scene, boxes.in_frame_order(), rows)


def adopter(source: Source) -> Adopter:
    """Ready scenes for KITTI's files, each as the split's sequence of the same name or number."""
    if source.root is None or source.split is None:
        raise GraeError(
            "KITTI's 2D boxes need the camera's calibration; give --root and --split, "
            "with a file calib/NAME.txt for each sequence"
        )
    folder, lengths = find_split(source.root, source.split)
    by_number = {name.lstrip("0"): name for name in lengths}
    taken: dict[str, str] = {}

    def adopt(scene: Scene, boxes: Boxes) -> tuple[Scene, Boxes]:
        name = scene.name if scene.name in lengths else by_number.get(scene.name.lstrip("0"))
        if not scene.name:
            name = next(iter(lengths)) if len(lengths) == 1 else None
        if name is None or taken.setdefault(name, scene.name) != scene.name:
            raise GraeError(
                f"{sequence_text(scene)}: split '{source.split}' has no calibration for it; name "
                f"it as one of {listing(lengths)}, or give another --root or --split"
            )
        recorded, _ = sequence_of(folder, name, lengths[name], poses_folder(source, folder))
        boxes = boxes if scene.poses is None else to_ego(boxes, scene.poses)
        boxes = boxes.with_(frames=_frame_numbers(scene)[boxes.frames])
        last = int(boxes.frames.max(initial=-1))
        if last >= (len(recorded) or MAX_FRAMES):
            raise GraeError(
                f"{sequence_text(scene)}: has a frame {last}, and KITTI's {name} has only "
                f"{len(recorded) or MAX_FRAMES}"
            )
        is_in_world = scene.poses is None and source.settings.box_frame == "world"
        if is_in_world and recorded.poses is None:
            raise GraeError("KITTI needs the ego's poses for boxes in a world frame; give --poses")
        own = replace(
            recorded,
            class_names=scene.class_names,
            timestamps_us=np.arange(max(len(recorded), last + 1)) * STEP_US,
            poses=recorded.poses if is_in_world else None,
            meta=scene.meta.copy(),
        )
        if scene.poses is None:
            check_ego_frame(own, boxes, "KITTI", "--poses")
        return in_classes(
            own, boxes.with_(ids=whole_ids(scene, boxes.ids, "kitti")), TYPES, "kitti"
        )

    return adopt


def _frame_numbers(scene: Scene) -> np.ndarray:
    """The scene's own, or those of its times at 10 Hz from 0, or else a count of its frames."""
    beats = scene.timestamps_us / STEP_US
    numbers = scene.extras.get("frame_numbers", beats.round())
    is_on_beat = (abs(beats - numbers) < 0.01).all()
    if not (is_on_beat or "frame_numbers" in scene.extras) or not numbers.min(initial=0) >= 0:
        numbers, is_on_beat = np.arange(len(scene)), False
    elif numbers.max(initial=0) >= MAX_FRAMES:  # as a date is
        numbers, is_on_beat = numbers - numbers[0], False
    if not is_on_beat:
        conversion.log.warning("kitti has no room for times: its frames are read as 10 Hz from 0")
    return numbers.astype(np.int64)
