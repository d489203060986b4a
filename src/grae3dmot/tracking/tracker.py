"""The public tracker: one frame in, its tracks out."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.settings import merge
from grae3dmot.models.settings import SegmentOps
from grae3dmot.tracking.engine import Engine
from grae3dmot.tracking.inputs import check_step, checked_pairs, ego_centres, read_frame
from grae3dmot.tracking.models import Model, associator_of, class_kind, load_model
from grae3dmot.tracking.output import Output
from grae3dmot.tracking.selection import NO_POSE, as_detections, detections_of
from grae3dmot.tracking.settings import Method
from grae3dmot.tracking.settings_file import read_rules
from grae3dmot.tracking.velocity_check import CLEAR_LOSS_M
from grae3dmot.tracking.weights import Weights

log = logging.getLogger(__name__)
_CARRIED_S = 2.0  # the longest that a track is predicted while the detector is not looking
_CHECKED_FRAMES = 3  # a wrong unit shows at once, so later frames are checked only on suspicion


@dataclass(frozen=True)
class TrackedBoxes:
    """One frame's tracks, a row each, in the frame that the detections came in."""

    ids: np.ndarray  # (M,) never reused before `reset`
    boxes: np.ndarray  # (M, 7) x, y, z, length, width, height, yaw
    velocities: np.ndarray  # (M, 2) m/s over the ground
    scores: np.ndarray  # (M,) the present confidence, in [0, 1]
    classes: np.ndarray  # (M,) each track's likeliest, as it was given
    sources: np.ndarray  # (M,) row of this frame's input; -1 for a box that is only predicted

    @property
    def predicted(self) -> np.ndarray:
        """(M,) whether the detector missed the object in this frame."""
        return self.sources < 0

    def __len__(self) -> int:
        return len(self.ids)


class Tracker:
    """An online 3D multi-object tracker.

    model: "default", "kitti", "greedy", "kalman", a weights file, an `Associator`, or
        "package.module:Class" for one.
    device: "cpu", "cuda" or "auto". threads: for the network on a CPU.
    class_map: the model's name for a class of yours.
    check_units: whether to refuse boxes that look like degrees, centimetres or other axes.
    settings: a YAML file of tracking rules, such as `grae tune` writes.
    Other keywords change single rules, also the file's; `min_output_score=0` outputs unlikely
    tracks too.
    """

    def __init__(
        self,
        model: Model = "default",
        *,
        device: str = "cpu",
        threads: int = 1,
        class_map: Mapping[Any, str] | None = None,
        check_units: bool = True,
        settings: str | Path | None = None,
        segment_ops: SegmentOps = "torch",
        **rules: Any,
    ) -> None:
        if settings is not None:
            rules = merge(read_rules(settings), rules)
        self.trained_on: frozenset[str] = frozenset()
        if isinstance(loaded := load_model(model), Weights):
            self.trained_on = frozenset(loaded.card.trained_on)
            loaded = associator_of(loaded, device, threads, segment_ops)
        self._associator, self.model_classes = loaded, list(loaded.classes)
        self.settings = Method().changed(loaded.rules, "the associator's rules").with_rules(rules)
        self._engine = Engine(self.settings, loaded.refines)
        self._class_map, self._check_units = dict(class_map or {}), check_units
        self._said: set[str] = set()
        self.reset()

    def reset(self) -> None:
        """Forget all tracks, before another sequence."""
        self._engine.reset()
        self._associator.reset()
        self._timestamp: float | None = None
        self._steps = self._steps_with_boxes = 0
        self._classes: dict[Any, int] = {}
        self._names, self._kinds = np.zeros(0, object), np.zeros(0, np.int64)

    @property
    def learns_confidence(self) -> bool:
        """Whether the model judges each track, where `kalman` goes by the detector's scores."""
        return self._associator.refines

    @property
    def left_out(self) -> dict[str, int]:
        """How many detections since `reset` are in no output row, by cause."""
        return {why: int(self._engine.stream[why][0]) for why in ("weak", "duplicate", "unlikely")}

    def update(
        self,
        boxes: Any,
        scores: Any,
        classes: Any,
        timestamp: float,
        *,
        velocities: Any = None,
        ego_pose: Any = None,
    ) -> TrackedBoxes:
        """Track one frame. After bad input the tracker is as it was before the call.

        boxes: (N, 7) x, y, z, length, width, height, yaw, by their centre, z up, in metres.
        scores: (N,) in [0, 1]. classes: (N,) names or integers. timestamp: seconds, rising.
        velocities: (N, 2) m/s over the ground, if the detector gives them.
        ego_pose: 4×4 world-from-ego, or (x, y, z, yaw). With it, boxes are in the ego frame, in
        and out; without it they are in a fixed world frame.
        """
        given = read_frame(boxes, scores, classes, velocities, ego_pose)
        if self._check_units and (given.suspect or self._steps_with_boxes < _CHECKED_FRAMES):
            given.check_units()
        timestamp, step_s = check_step(timestamp, self._timestamp, self._steps == 1)
        numbers, pose = self._number_classes(given.names), given.pose
        detections = as_detections(
            given.geometry, given.scores, given.velocities, numbers, self._kinds, pose
        )
        if given.rows is not None:
            detections["source"] = given.rows
            self._engine.stream["weak"][0] += given.broken
            self._say("weak boxes with impossible values are left out")
        ego = complex(pose[0, 3], pose[1, 3]) if len(pose) else complex(np.nan, np.nan)
        ids, geometry, speeds, confidences, kinds, sources, _ = self._advance(
            detections, step_s, ego, pose
        )
        self._timestamp = timestamp
        return TrackedBoxes(ids, geometry, speeds, confidences, self._names[kinds], sources)

    def track_scene(self, scene: Scene, progress: Callable[[range], Iterable[int]] = iter) -> Boxes:
        """Reset, then track a whole scene a frame at a time. Boxes are in the world frame."""
        self.reset()
        for name in scene.class_names:
            self._classes.setdefault(name, len(self._classes))
        self._add_classes([scene.class_names[k] for k in np.unique(scene.detections.classes)])
        detections = detections_of(scene.detections, self._kinds)
        bounds = np.searchsorted(scene.detections.frames, np.arange(len(scene) + 1)).tolist()
        times, ego = scene.times_s.tolist(), ego_centres(scene.poses, len(scene)).tolist()
        looked = scene.extras.get("looked", np.ones(len(scene), bool)).tolist()
        parts = [seen := self._engine.output(NO_POSE)]
        last = None
        for frame in progress(range(len(scene))):
            step_s = 0.0 if last is None else times[frame] - last
            if looked[frame]:
                boxes, last = detections[bounds[frame] : bounds[frame + 1]], times[frame]
                seen = self._advance(boxes, step_s, ego[frame], NO_POSE)
            parts.append(seen if looked[frame] else _carried_on(seen, step_s))
        ids, geometry, velocities, scores, classes, sources, flags = map(
            np.concatenate, zip(*parts, strict=True)
        )
        frames = np.repeat(np.arange(-1, len(scene)), [len(part[0]) for part in parts])
        return Boxes(
            geometry, classes, scores, velocities, ids, frames, flags.astype(np.uint8), sources
        )

    def _advance(self, boxes: np.ndarray, step_s: float, ego: complex, pose: np.ndarray) -> Output:
        engine, associator = self._engine, self._associator
        frame = engine.begin(boxes, step_s, ego)
        pairs = associator.associate(frame, engine.tracks)
        engine.take(checked_pairs(pairs, len(engine.tracks), len(frame.detections)))
        associator.refine(frame, engine.tracks)
        self._steps += 1
        if len(boxes):
            self._steps_with_boxes += 1
            self._report_velocities()
        return engine.output(pose)

    def _report_velocities(self) -> None:
        stream = self._engine.stream[0]
        if not stream["has_velocities"]:
            self._say("the detections carry no velocity, so it is estimated from each track")
        elif stream["velocity_gain_m"] < CLEAR_LOSS_M:
            self._say(
                "the detections' velocities don't predict their motion, so they are left out. "
                "They should be in m/s over the ground, on the boxes' own axes"
            )

    def _number_classes(self, names: list[Any]) -> np.ndarray:
        numbers = [self._classes.setdefault(name, len(self._classes)) for name in names]
        if len(self._kinds) < len(self._classes):
            self._add_classes(names)
        return np.array(numbers, np.int64)

    def _add_classes(self, present: list[Any]) -> None:
        mapped = (self._class_map.get(name, name) for name in self._classes)
        self._kinds = np.array([class_kind(name, self.model_classes) for name in mapped], np.int64)
        self._names = np.array(list(self._classes), object)
        for name in dict.fromkeys(present):
            if self.model_classes and self._kinds[self._classes[name]] < 0:
                self._say(f"the model has no class {name!r}; it is tracked by shape and motion")

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.info(message)


def _carried_on(seen: Output, elapsed_s: float) -> Output:
    """Predictions for a frame that the detector didn't look at. No track counts it as a miss."""
    ids, geometry, velocities, scores, classes, sources, flags = seen
    moved = geometry.copy()
    moved[:, :2] += velocities * elapsed_s
    columns = ids, moved, velocities, scores, classes, np.full_like(sources, -1), flags
    return cast(Output, tuple(column[: len(ids) * (elapsed_s <= _CARRIED_S)] for column in columns))
