"""The public tracker: one frame in, its tracks out."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.geometry import to_ego, to_world
from grae3dmot.core.presets import BASELINES
from grae3dmot.core.scene import Scene
from grae3dmot.core.search import select_detections
from grae3dmot.core.settings import SegmentOps
from grae3dmot.core.state import Frame, ego_rows
from grae3dmot.tracking.baselines import SCORERS
from grae3dmot.tracking.engine import Engine, Scorer
from grae3dmot.tracking.inputs import check_step, read_frame, read_pose
from grae3dmot.tracking.models import class_kind, find_weights
from grae3dmot.tracking.velocity_check import VelocityCheck

if TYPE_CHECKING:
    from grae3dmot.model.weights import Weights

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrackedBoxes:
    """One frame's tracks, a row each, in the frame that the detections came in."""

    ids: np.ndarray  # (M,) never reused before `reset`
    boxes: np.ndarray  # (M, 7) x, y, z, length, width, height, yaw
    velocities: np.ndarray  # (M, 2) m/s over the ground
    scores: np.ndarray  # (M,) the present confidence, in [0, 1]
    classes: np.ndarray  # (M,) as they were given
    sources: np.ndarray  # (M,) row of this frame's input; -1 for a box that is only predicted

    def __len__(self) -> int:
        return len(self.ids)


class Tracker:
    """An online 3D multi-object tracker.

    `model` is "default", "kitti", "greedy", "kalman" or a weights file. `class_map` gives the
    model's name for a class of yours, and other keywords change the tracking rules.
    """

    def __init__(
        self,
        model: "str | Path | Weights" = "default",
        *,
        device: str = "cpu",
        class_map: Mapping[Any, str] | None = None,
        segment_ops: SegmentOps = "torch",
        **rules: Any,
    ) -> None:
        self._inference: Callable[[], AbstractContextManager[Any]] = nullcontext
        self._class_map = dict(class_map or {})
        self._said: set[str] = set()
        self.model_classes: list[str] = []
        self.trained_on: frozenset[str] = frozenset()
        scorer: Scorer
        if isinstance(model, str) and model in BASELINES:
            scorer, self.settings = SCORERS[model](), BASELINES[model].changed(rules)
        else:
            scorer = self._load(model, device, segment_ops, rules)
        self._engine = Engine(scorer, self.settings)
        self.reset()

    def _load(
        self, model: "str | Path | Weights", device: str, ops: SegmentOps, rules: dict[str, Any]
    ) -> Scorer:
        import torch  # the baselines start without it

        from grae3dmot.model.network import Prepared
        from grae3dmot.model.weights import Weights
        from grae3dmot.tracking.learned import LearnedScorer

        weights = model if isinstance(model, Weights) else Weights.load(find_weights(model))
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            weights.network.to(device)
        except (RuntimeError, AssertionError) as error:
            raise GraeError(f"device '{device}' cannot be used: {error}") from None
        self.settings = weights.card.tracker.changed(rules)
        self.model_classes, self.trained_on = (
            weights.card.classes,
            frozenset(weights.card.trained_on),
        )
        self._inference = torch.inference_mode
        with torch.inference_mode():
            return LearnedScorer(Prepared(weights.network, ops), self.settings)

    def reset(self) -> None:
        """Forget all tracks, before another sequence."""
        self._engine.reset()
        self._timestamp: float | None = None
        self._steps = 0
        self._has_velocity = False
        self._velocity_check = VelocityCheck()
        self._classes: dict[Any, int] = {}
        self._kinds = np.zeros(0, np.int64)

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
        """Track one frame. After an error the tracker is as it was before the call.

        boxes: (N, 7) x, y, z, length, width, height, yaw, by their centre, z up, in metres.
        scores: (N,) in [0, 1]. classes: (N,) names or integers. timestamp: seconds, rising.
        velocities: (N, 2) m/s over the ground, if the detector gives them.
        ego_pose: 4×4 world-from-ego, or (x, y, z, yaw). With it, boxes are in the ego frame, in
        and out; without it they are in a fixed world frame.
        """
        detections, names = read_frame(boxes, scores, classes, velocities)
        poses = None if ego_pose is None else read_pose(ego_pose)[None]
        timestamp, step_s = check_step(timestamp, self._timestamp, self._steps == 1)
        detections.classes = self._number_classes(names)
        if poses is not None:
            detections = to_world(detections, poses)
        tracks = self._advance(detections, step_s, ego_rows(poses, 1))
        self._timestamp = timestamp
        if poses is not None:
            tracks = to_ego(tracks, poses)
        known = np.array(list(self._classes), object)
        return TrackedBoxes(
            tracks.ids,
            tracks.geometry,
            tracks.velocities,
            tracks.scores,
            known[tracks.classes],
            tracks.sources,
        )

    def track_scene(
        self, scene: Scene, progress: Callable[[list[Boxes]], Iterable[Boxes]] = iter
    ) -> Boxes:
        """Reset, then track a whole scene a frame at a time. Boxes are in the world frame."""
        self.reset()
        for name in scene.class_names:
            self._classes.setdefault(name, len(self._classes))
        self._number_classes([scene.class_names[k] for k in np.unique(scene.detections.classes)])
        steps_s, ego = np.diff(scene.times_s, prepend=0), ego_rows(scene.poses, len(scene))
        parts = [Boxes.of()]
        for index, boxes in enumerate(progress(scene.detections.by_frame(len(scene)))):
            boxes.frames = np.zeros(len(boxes), np.int64)
            parts.append(self._advance(boxes, steps_s[index], ego[index : index + 1]))
            parts[-1].frames = np.full(len(parts[-1]), index)
        return Boxes.concatenate(parts)

    def _advance(self, boxes: Boxes, step_s: float, ego: np.ndarray) -> Boxes:
        self._steps += 1
        self._has_velocity = self._has_velocity or bool((abs(boxes.velocities) > 0).any())
        boxes = select_detections(boxes, self.settings.min_score, self.settings.nms_iou)
        if not self._has_velocity and len(boxes):
            boxes.velocities[:] = math.nan
            self._say("the detections carry no velocity, so it is estimated from each track")
        if self.settings.check_velocities and not self._velocity_check.passes(boxes, step_s):
            boxes.velocities[:] = math.nan
            if self._velocity_check.clearly_fails:
                self._say(
                    "the detections' velocities don't predict their motion, so they are left out. "
                    "They should be in m/s over the ground, on the boxes' own axes"
                )
        frame = Frame(boxes, self._kinds[boxes.classes], np.array([step_s]), ego)
        with self._inference():
            return self._engine.output(frame, self._engine.advance(frame))

    def _number_classes(self, names: list[Any]) -> np.ndarray:
        numbers = [self._classes.setdefault(name, len(self._classes)) for name in names]
        if len(self._kinds) < len(self._classes):
            mapped = (self._class_map.get(name, name) for name in self._classes)
            self._kinds = np.array([class_kind(name, self.model_classes) for name in mapped])
            for name in dict.fromkeys(names):
                if self.model_classes and self._kinds[self._classes[name]] < 0:
                    self._say(f"the model has no class {name!r}; it is tracked by shape and motion")
        return np.array(numbers, np.int64)

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.info(message)
