"""One sequence being tracked: all that a tracker knows, and the frame that advances it."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from grae3dmot.core.errors import interruptible
from grae3dmot.core.names import role_of
from grae3dmot.core.scene import MAX_STEP_S, MIN_STEP_S
from grae3dmot.tracking.associators.interface import Associator, check_tracks, checked_pairs
from grae3dmot.tracking.calibration.velocities import CLEAR_LOSS_M
from grae3dmot.tracking.engine.detections import as_detections
from grae3dmot.tracking.engine.engine import Engine
from grae3dmot.tracking.engine.state import CLASS
from grae3dmot.tracking.inputs import Given, check_step, read_seconds
from grae3dmot.tracking.models import class_kind
from grae3dmot.tracking.result import Latest, TrackedBoxes
from grae3dmot.tracking.settings import Method

log = logging.getLogger(__name__)
_STATE = "get_state", "set_state"
_STRAY_S = 2.0  # a frame that the next one precedes by more than this had a wrong timestamp


class TrackedSequence:
    """Its attributes are replaced and never changed in place, so a `Checkpoint` can undo a call."""

    def __init__(
        self, associator: Associator, method: Method, class_map: Mapping[Any, str]
    ) -> None:
        self.associator, self.method, self.class_map = associator, method, dict(class_map)
        self._said: set[str] = set()
        self.reset()

    def advance(self, boxes: np.ndarray, step_s: float, ego: complex) -> np.ndarray:
        """Track one frame: rows of DETECTION in, rows of REPORT out. The files are in `engine/`."""
        engine, associator = self.engine, self.associator
        engine.predict(step_s, ego)  # lifecycle, kalman
        frame = engine.select(boxes)  # detections, nms
        pairs = associator.associate(frame, engine.tracks)  # gating
        engine.assign(checked_pairs(pairs, frame, engine.tracks))  # assignment
        engine.update()  # lifecycle, kalman, history, voting, confidence
        associator.refine(frame, engine.tracks)
        check_tracks(engine.tracks, len(self.classes))
        self._count(len(boxes))
        return engine.output(self.classes)  # output

    def reset(self) -> None:
        """Forget all tracks and classes."""
        self.engine = Engine(self.method, self.associator.refines)
        self.associator.reset()
        self.latest = Latest()
        self.steps = self.steps_with_boxes = 0
        self.before_leap: Checkpoint | None = None  # kept while the last timestamp may be a stray
        self._refused_s = np.inf
        self.set_classes([], [])

    def update(self, given: Given, timestamp: Any, check_units: bool) -> TrackedBoxes:
        """Track a caller's frame, whole or not at all."""
        now, before = read_seconds(timestamp), Checkpoint(self)
        try:
            self._undo_stray(now)
            if check_units and not self.steps_with_boxes:
                given.check_units()
            last = self.latest.timestamp
            # If the frames after a long first step follow one another closely, it was a pause.
            paused = MIN_STEP_S <= now - self._refused_s < MAX_STEP_S
            step_s = check_step(now, last, self.steps == 1 and not paused)
            self.before_leap = None
            if last is None or step_s > _STRAY_S:
                self.before_leap = Checkpoint(self)
            ego = complex(*given.pose[:2, 3]) if len(given.pose) else complex(np.nan, np.nan)
            reports = self._advance_by(given, step_s, ego)
            latest = Latest(now, reports, self.class_names)
            result, self.latest = latest.after(0.0, given.pose), latest
        except BaseException:
            before.restore(self)
            self._refused_s = now
            with interruptible():
                raise
        return result

    def set_classes(self, names: Iterable[Any], present: Iterable[Any]) -> None:
        """Number the classes in this order, and say which of the `present` the model lacks."""
        self._numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        known = list(self.associator.classes)
        self.classes = np.array([self._class_row(name, known) for name in self._numbers], CLASS)
        self.class_names = np.array(list(self._numbers), object)
        for name in dict.fromkeys(present):
            if known and self.classes["kind"][self._numbers[name]] < 0:
                self._say(f"the model has no class {name!r}; it is tracked by shape and motion")

    def _class_row(self, name: Any, known: list[str]) -> tuple[int, int, float]:
        mapped = self.class_map.get(name, name)
        role = role_of(name) or role_of(mapped)
        return class_kind(mapped, known), role, self.method.output_threshold(name, mapped)

    def _undo_stray(self, now: float) -> None:
        """Forget the last frame if it leapt ahead, and this one goes on from the one before."""
        leap, last = self.before_leap, self.latest.timestamp
        if leap is not None and last is not None and now < last - _STRAY_S:
            next_id = self.engine.stream["next_id"]
            leap.restore(self)
            self.engine.stream = self.engine.stream.copy()
            self.engine.stream["next_id"] = next_id  # those ids have been given out
            if self.latest.timestamp is None or now > self.latest.timestamp:
                log.warning("the frame at %r s lay far ahead of the others, and is undone", last)

    def _advance_by(self, given: Given, step_s: float, ego: complex) -> np.ndarray:
        names = given.names
        if not all(map(self._numbers.__contains__, names)):
            self.set_classes([*self._numbers, *names], names)
        numbers = np.fromiter(map(self._numbers.__getitem__, names), np.int64, len(names))
        detections = as_detections(
            given.geometry, given.scores, given.velocities, numbers, self.classes, given.pose
        )
        if given.rows is None:
            return self.advance(detections, step_s, ego)
        detections["source"] = given.rows
        reports = self.advance(detections, step_s, ego)
        self.engine.stream["weak"][0] += given.broken
        self._say("weak boxes with impossible values are left out")
        return reports

    def _count(self, boxes: int) -> None:
        self.steps += 1
        if not boxes:
            return
        self.steps_with_boxes += 1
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


class Checkpoint:
    """A sequence as it is now. It costs no copy of the tracks."""

    def __init__(self, sequence: TrackedSequence) -> None:
        associator, self._memory = sequence.associator, {}
        self._attributes = [vars(part).copy() for part in (sequence, sequence.engine, associator)]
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
