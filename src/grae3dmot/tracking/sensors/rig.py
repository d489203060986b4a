"""A tracker's sensors on one clock: a sequence for each, and the frame that is whole or undone."""

import logging
from typing import Any

import numpy as np

from grae3dmot.core.errors import GraeError, interruptible
from grae3dmot.core.scene import MAX_LATE_S, MAX_STEP_S, MIN_STEP_S
from grae3dmot.tracking.engine.detections import NO_POSE
from grae3dmot.tracking.inputs import Given, check_step, place_of, read_seconds, read_sensor
from grae3dmot.tracking.result import Latest, TrackedBoxes
from grae3dmot.tracking.sensors.fusion import Fusion
from grae3dmot.tracking.sequence import SequenceCheckpoint, TrackedSequence
from grae3dmot.tracking.settings import Method

log = logging.getLogger(__name__)
_STRAY_S = 2.0  # a frame that the next one precedes by more than this had a wrong timestamp
_ROUNDING_S = 1e-6  # of a timestamp since 1970
_CAUSES = "weak", "duplicate", "unlikely"  # for which a sequence counts what it leaves out


def fuses(sensor_count: int, method: Method) -> bool:
    """Whether so many named sensors' tracks are fused, as a lone one's are if it has settings."""
    return sensor_count > (0 if method.sensors else 1)


class Rig:
    """Its attributes are replaced and never changed in place, so a `Checkpoint` can undo a call.

    A lone sensor's tracks are output as they are. Without a name, the fusion never hears of it.
    """

    def __init__(self, first: TrackedSequence) -> None:
        self.method, self.first = first.method, first
        self.reset()

    def reset(self) -> None:
        """Forget all sensors, tracks and classes."""
        self.first.reset()
        self.sequences = [self.first]  # by the index in the fusion's `names`
        self.speaking = self.first  # the one that took the last frame
        self.fusion, self.latest = Fusion(self.method, self.first.class_map), Latest()
        self.before_leap: Checkpoint | None = None  # kept while the last timestamp may be a stray
        self._leaper: Any = None  # the sensor that gave it
        self._refused_s = self._overruled_s = np.inf

    @property
    def fuses(self) -> bool:
        """Whether the output is the fusion's."""
        return fuses(len(self.fusion.names), self.method)

    @property
    def left_out(self) -> dict[str, int]:
        """How many detections are in no output row, by cause."""
        streams = [sequence.engine.stream[0] for sequence in self.sequences]
        counts = {why: sum(int(own[why]) for own in streams) for why in _CAUSES}
        return self.fusion.recounted(counts) if self.fuses else counts

    def update(self, given: Given, timestamp: Any, sensor: Any, check_units: bool) -> TrackedBoxes:
        """Track a caller's frame, whole or not at all, and give the tracks at the newest time."""
        now, before = read_seconds(timestamp), Checkpoint(self)
        try:
            index = self.take(given, now, sensor, check_units)
            latest = self._output(index, given.pose)
            result, self.latest = latest.after(0.0, given.pose), latest
        except BaseException:
            before.restore(self)
            self.refuse(now)
            with interruptible():
                raise
        return result

    def refuse(self, now: float) -> None:
        """Note the time of a frame that was undone, which tells a pause from another unit."""
        self._refused_s = now

    def take(self, given: Given, now: float, sensor: Any, check_units: bool) -> int:
        """Check a frame's time, and have its sensor's sequence track it. Gives that one's index."""
        if self.before_leap is not None:
            self._undo_stray(self.before_leap, now, sensor)
        newest, self.before_leap = self.newest_s, None
        # If a sensor leaps to the same time again, that is its clock and no stray.
        if (newest is None or now - newest > _STRAY_S) and abs(now - self._overruled_s) > _STRAY_S:
            self.before_leap, self._leaper = Checkpoint(self), sensor
        index = self.index_of(sensor) if sensor is not None or self.fusion.names else 0
        sequence = self.speaking = self.sequences[index]
        try:
            if check_units and not sequence.steps_with_boxes:
                given.check_units()
            # If the frames after a long first step follow one another closely, it was a pause.
            paused = MIN_STEP_S <= now - self._refused_s < MAX_STEP_S or len(self.sequences) > 1
            check_step(now, sequence.latest.timestamp, sequence.steps == 1 and not paused)
            if newest is not None and now < newest - MAX_LATE_S - _ROUNDING_S:
                raise GraeError(
                    f"timestamp: {now!r} is {newest - now:.3g} s before another sensor's last "
                    f"frame; a frame may be {MAX_LATE_S} s late. Do the sensors share one clock?"
                )
        except GraeError as error:
            raise error if sensor is None else GraeError(f"sensor {sensor!r}: {error}") from None
        ego = self.fusion.origin(index, given.pose) if self.fusion.names else place_of(given.pose)
        sequence.take(given, now, ego)
        for other in self.sequences:  # so that all number the classes alike
            if len(other.classes) < len(sequence.classes):
                other.set_classes(sequence.class_names, [])
        return index

    @property
    def newest_s(self) -> float | None:
        """The latest timestamp of any sensor."""
        times = [time for own in self.sequences if (time := own.latest.timestamp) is not None]
        return max(times) if times else None

    def index_of(self, sensor: Any) -> int:
        """Give a sensor's index, and start its sequence if it is new."""
        fusion, first = self.fusion, self.first
        if read_sensor(sensor, fusion.names) in fusion.names:
            return fusion.names.index(sensor)
        was_alone = first.latest.timestamp is not None and not self.fuses
        if first.latest.timestamp is not None and not fusion.names:
            unnamed, no_boxes = fusion.index_of(None), first.given[:0]  # their pose is gone
            fusion.note(unnamed, first.latest.timestamp, no_boxes, NO_POSE, len(first.classes))
        if was_alone:
            fusion.take_over(first.engine.tracks, int(first.engine.stream["next_id"][0]))
        if index := fusion.index_of(sensor):
            self.sequences = [*self.sequences, first.beside(sensor)]
        return index

    def _output(self, index: int, pose: np.ndarray) -> Latest:
        sequence, fusion = self.sequences[index], self.fusion
        if not fusion.names:
            return sequence.latest
        now, reports, names, _ = sequence.latest
        assert now is not None
        fusion.note(index, now, sequence.given, pose, len(names))
        if self.fuses:
            now = float(fusion.sensors["time_s"].max())
            estimates = [own.estimates() for own in self.sequences]
            reports = fusion.fused(estimates, now, sequence.classes, names, 1 << index)
        else:
            reports["sensor_bits"] = 1
        return Latest(now, reports, names, np.array(fusion.names, object))

    def _undo_stray(self, leap: "Checkpoint", now: float, sensor: Any) -> None:
        """Forget the last frame if it leapt ahead, and this one goes on from the one before."""
        last, leaper = self.newest_s, self._leaper
        if last is not None and now < last - _STRAY_S:
            next_id = max(self.first.engine.stream["next_id"][0], self.fusion.next_id)
            leap.restore(self)
            self.first.engine.stream = self.first.engine.stream.copy()
            self.first.engine.stream["next_id"] = next_id  # those ids have been given out
            self.fusion.next_id = int(next_id)
            self._overruled_s = np.inf if sensor == leaper else last
            if (newest := self.newest_s) is None or now > newest - MAX_LATE_S * self.fuses:
                log.warning("the frame at %r s lay far ahead of the others, and is undone", last)


class Checkpoint:
    """A rig as it is now. It costs no copy of the tracks."""

    def __init__(self, rig: Rig) -> None:
        self._own, self._fusion = vars(rig).copy(), vars(rig.fusion).copy()
        self._sequences = list(map(SequenceCheckpoint, rig.sequences))

    def restore(self, rig: Rig) -> None:
        """Put the rig, its fusion and its sequences back."""
        rig.__dict__ = self._own.copy()
        rig.fusion.__dict__ = self._fusion.copy()
        for checkpoint, sequence in zip(self._sequences, rig.sequences, strict=True):
            checkpoint.restore(sequence)
