"""One sequence being tracked: all that a tracker knows, and the step that advances it."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from grae3dmot.tracking.associators.interface import Associator
from grae3dmot.tracking.calibration.velocities import CLEAR_LOSS_M
from grae3dmot.tracking.engine.engine import Engine
from grae3dmot.tracking.engine.nms import as_detections
from grae3dmot.tracking.inputs import Given, check_step, checked_pairs
from grae3dmot.tracking.models import class_kind
from grae3dmot.tracking.result import Latest, TrackedBoxes
from grae3dmot.tracking.settings import Method

log = logging.getLogger(__name__)
_CHECKED_FRAMES = 3  # a wrong unit shows at once, so later frames are checked only on suspicion


class Sequence:
    def __init__(
        self, associator: Associator, method: Method, class_map: Mapping[Any, str]
    ) -> None:
        self.associator, self.method, self.class_map = associator, method, dict(class_map)
        self.engine = Engine(method, associator.refines)
        self._said: set[str] = set()
        self.reset()

    def reset(self) -> None:
        self.engine.reset()
        self.associator.reset()
        self.latest = Latest()
        self.steps = self.steps_with_boxes = 0
        self.set_classes([], [])

    def update(self, given: Given, timestamp: Any, check_units: bool) -> TrackedBoxes:
        if check_units and self.steps_with_boxes < _CHECKED_FRAMES:
            given.check_units()
        timestamp, step_s = check_step(timestamp, self.latest.timestamp, self.steps == 1)
        # All checks have passed, and only from here on does the state change.
        numbers, pose = self._number_classes(given.names), given.pose
        detections = as_detections(
            given.geometry, given.scores, given.velocities, numbers, self.kinds, pose
        )
        if given.rows is not None:
            detections["source"] = given.rows
            self.engine.stream["weak"][0] += given.broken
            self._say("weak boxes with impossible values are left out")
        ego = complex(pose[0, 3], pose[1, 3]) if len(pose) else complex(np.nan, np.nan)
        self.latest = Latest(timestamp, self.advance(detections, step_s, ego), self.class_names)
        return self.latest.after(0.0, pose)

    def advance(self, boxes: np.ndarray, step_s: float, ego: complex) -> np.ndarray:
        """Take in rows of DETECTION, and give rows of REPORT."""
        engine, associator = self.engine, self.associator
        frame = engine.begin(boxes, step_s, ego)
        pairs = associator.associate(frame, engine.tracks)
        engine.take(checked_pairs(pairs, len(engine.tracks), len(frame.detections)))
        associator.refine(frame, engine.tracks)
        self.steps += 1
        if len(boxes):
            self.steps_with_boxes += 1
            self._report_velocities()
        return engine.output()

    def set_classes(self, names: Iterable[Any], present: Iterable[Any]) -> None:
        """Number the classes in this order, and say which of the `present` the model lacks."""
        self._numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        known = list(self.associator.classes)
        mapped = (self.class_map.get(name, name) for name in self._numbers)
        self.kinds = np.array([class_kind(name, known) for name in mapped], np.int64)
        self.class_names = np.array(list(self._numbers), object)
        for name in dict.fromkeys(present):
            if known and self.kinds[self._numbers[name]] < 0:
                self._say(f"the model has no class {name!r}; it is tracked by shape and motion")

    def _number_classes(self, names: list[Any]) -> np.ndarray:
        if not all(map(self._numbers.__contains__, names)):
            self.set_classes([*self._numbers, *names], names)
        return np.fromiter(map(self._numbers.__getitem__, names), np.int64, len(names))

    def _report_velocities(self) -> None:
        stream = self.engine.stream[0]
        if not stream["has_velocities"]:
            self._say("the detections carry no velocity, so it is estimated from each track")
        elif stream["velocity_gain_m"] < CLEAR_LOSS_M:
            self._say(
                "the detections' velocities don't predict their motion, so they are left out. "
                "They should be in m/s over the ground, on the boxes' own axes"
            )

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.info(message)
