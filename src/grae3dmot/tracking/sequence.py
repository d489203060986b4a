"""One sensor's sequence being tracked: all that is known of it, and the frame that advances it."""

import logging
from collections.abc import Iterable, Mapping
from copy import copy, deepcopy
from typing import Any

import numpy as np

from grae3dmot.tracking.associators.interface import Associator, check_tracks, checked_pairs
from grae3dmot.tracking.calibration.velocities import CLEAR_LOSS_M
from grae3dmot.tracking.engine.detections import as_detections
from grae3dmot.tracking.engine.engine import Engine
from grae3dmot.tracking.engine.state import CLASS, Frame, Pairs
from grae3dmot.tracking.inputs import Given
from grae3dmot.tracking.models import class_row
from grae3dmot.tracking.result import Latest
from grae3dmot.tracking.settings import Method

log = logging.getLogger(__name__)
_STATE = "get_state", "set_state"


class TrackedSequence:
    """Its attributes are replaced and never changed in place, so a checkpoint can undo a call."""

    def __init__(
        self, associator: Associator, method: Method, class_map: Mapping[Any, str]
    ) -> None:
        self.associator, self.method, self.class_map = associator, method, dict(class_map)
        self._said, self._speaker = set[str](), ""
        self.reset()

    def advance(self, boxes: np.ndarray, now_s: float, ego: complex) -> None:
        """Track a frame of rows of DETECTION, whose output is then the `latest`."""
        frame = self.select(boxes, now_s, ego)
        self.update(self.associator.associate(frame, self.engine.tracks))
        self.associator.refine(frame, self.engine.tracks)
        self.output(now_s)

    def select(self, boxes: np.ndarray, now_s: float, ego: complex) -> Frame:
        """Move the tracks to the frame's time, and select its detections."""
        self.given, last = boxes, self.latest.timestamp
        return self.engine.select(boxes, 0.0 if last is None else now_s - last, ego)

    def update(self, pairs: Pairs) -> None:
        """Assign the detections by an associator's pairs, and update the tracks."""
        engine = self.engine
        engine.update(checked_pairs(pairs, engine.detections, engine.tracks))

    def output(self, now_s: float) -> None:
        """End the frame, with its rows of REPORT as the `latest`."""
        check_tracks(self.engine.tracks, len(self.classes))
        self.count(1, int(len(self.given) > 0))
        self.latest = Latest(now_s, self.engine.output(self.classes), self.class_names)

    def reset(self) -> None:
        """Forget all tracks and classes."""
        self.engine = Engine(self.method, self.associator.refines)
        self.associator.reset()
        self.given, self.latest = self.engine.detections, Latest()  # the last frame, in and out
        self.steps = self.steps_with_boxes = 0
        self.set_classes([], [])

    def take(self, given: Given, now_s: float, ego: complex) -> None:
        """Track a caller's frame, whose classes may be new."""
        names = given.names
        try:
            numbers = self._numbered(names)
        except KeyError:
            self.set_classes([*self._numbers, *names], names)
            numbers = self._numbered(names)
        detections = as_detections(
            given.geometry, given.scores, given.velocities, numbers, self.classes, given.pose
        )
        if given.rows is not None:
            detections["source"] = given.rows
            self._say("weak boxes with impossible values are left out")
        self.advance(detections, now_s, ego)
        if given.broken:
            self.engine.stream["weak"][0] += given.broken

    def estimates(self) -> np.ndarray:
        """Give the latest frame's rows of ESTIMATE."""
        return self.engine.estimates(self.latest.reports)

    def anew(self) -> "TrackedSequence":
        """Start another sequence with an associator of its own. No message is said twice."""
        associator = (deepcopy if self.associator.changes_in_place else copy)(self.associator)
        other = type(self)(associator, self.method, self.class_map)
        other._said = self._said
        return other

    def beside(self, sensor: Any) -> "TrackedSequence":
        """Start the sequence of another sensor, with these classes."""
        other = self.anew()
        other._said, other._speaker = set(), f"sensor {sensor!r}: "
        other.set_classes(self.class_names, [])
        return other

    def set_classes(self, names: Iterable[Any], present: Iterable[Any]) -> None:
        """Number the classes in this order, and say which of the `present` the model lacks."""
        self._numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        known = list(self.associator.classes)
        rows = [class_row(name, self.class_map, known, self.method) for name in self._numbers]
        self.classes = np.array(rows, CLASS)
        self.class_names = np.array(list(self._numbers), object)
        for name in dict.fromkeys(present):
            if known and self.classes["kind"][self._numbers[name]] < 0:
                self._say(f"the model has no class {name!r}; it is tracked by shape and motion")

    def count(self, steps: int, with_boxes: int) -> None:
        """Count frames that have been tracked, and say what they show of the velocities."""
        self.steps += steps
        if not with_boxes:
            return
        self.steps_with_boxes += with_boxes
        stream = self.engine.stream[0]
        if not stream["has_velocities"]:
            self._say("the detections carry no velocity, so it is estimated from each track")
        elif stream["velocity_gain_m"] < CLEAR_LOSS_M:
            self._say(
                "the detections' velocities don't predict their motion, so they are left out. "
                "They should be in m/s over the ground, on the boxes' own axes"
            )

    def _numbered(self, names: list[Any]) -> np.ndarray:
        return np.fromiter(map(self._numbers.__getitem__, names), np.int64, len(names))

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.info("%s", self._speaker + message)


class SequenceCheckpoint:
    """A sequence as it is now. It costs no copy of the tracks."""

    def __init__(self, sequence: TrackedSequence) -> None:
        associator, self._memory = sequence.associator, {}
        self._attributes = (
            vars(sequence).copy(),
            vars(sequence.engine).copy(),
            vars(associator).copy(),
        )
        own = type(associator)
        if own.changes_in_place and all(getattr(own, m) is not vars(Associator)[m] for m in _STATE):
            self._memory = {name: np.array(a) for name, a in associator.get_state().items()}

    def restore(self, sequence: TrackedSequence) -> None:
        """Put the sequence, its engine and its associator back."""
        own, engine, associator = (attributes.copy() for attributes in self._attributes)
        sequence.__dict__ = own
        sequence.engine.__dict__, sequence.associator.__dict__ = engine, associator
        if memory := {name: array.copy() for name, array in self._memory.items()}:
            sequence.associator.set_state(memory, sequence.engine.tracks)
