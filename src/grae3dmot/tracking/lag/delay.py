"""The frames that wait for later ones: when each is due, and its tracks from all sensors."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from grae3dmot.core.errors import interruptible
from grae3dmot.core.scene import MAX_LATE_S
from grae3dmot.tracking.engine.state import ESTIMATE, REPORT, typed
from grae3dmot.tracking.lag.reviser import Reviser
from grae3dmot.tracking.lag.window import Window
from grae3dmot.tracking.sensors.fusion import Fusion
from grae3dmot.tracking.sensors.rig import Checkpoint, Rig
from grae3dmot.tracking.whole_scene import CARRIED_S

# Stamps jitter, so a frame counts as the lag later if it is off by no more than each of these.
# With nuScenes' steps of 0.4 to 0.6 s, a lag of 1 s is then always two frames.
_SLACK_OF_STEP, _SLACK_OF_LAG, _MOST_SLACK_S = 0.4, 0.2, 0.2
_SILENT_S = 1.5  # a sensor without a frame for so long before the due one is not waited for
_ROUNDING_S = 1e-6  # of a timestamp since 1970


class Waiting(NamedTuple):
    """A timestamp that has not been output yet."""

    time_s: float
    pose: np.ndarray  # 4×4, or empty
    first_rows: dict[int, int]  # for each sensor that gave it, what is added to its `sources`
    rows: int  # of all their inputs


class Due(NamedTuple):
    """A timestamp's tracks, which are `elapsed_s` old if the detector did not look at it."""

    frame: Waiting
    reports: np.ndarray
    elapsed_s: float


class Delay:
    """It follows a rig. Its attributes are replaced and never changed in place, as the rig's."""

    def __init__(self, rig: Rig, reviser: Reviser, lag_s: float) -> None:
        self.rig, self._reviser, self._lag_s = rig, reviser, lag_s
        self.reset()

    def reset(self, sensors: Iterable[Any] = ()) -> None:
        """Forget all frames, and expect these sensors. The rig is left as it is."""
        self._fusion = Fusion(self.rig.method, self.rig.first.class_map)
        self._windows = [Window() for name in sensors if self._fusion.index_of(name) >= 0]
        self._waiting: list[Waiting] = []
        self._newest_s = self._output_s = -np.inf
        self._has_fused = False

    @contextmanager
    def whole_or_undone(self) -> Iterator[None]:
        """Put the rig and the delay back if the block is left by an error or an interrupt."""
        rig, own, fusion = Checkpoint(self.rig), vars(self).copy(), vars(self._fusion).copy()
        try:
            yield
        except BaseException:
            rig.restore(self.rig)
            self.__dict__ = own
            self._fusion.__dict__ = fusion
            with interruptible():
                raise

    @property
    def sensor_names(self) -> list[Any]:
        """The sensors by their bits; none for a lone one without a name."""
        return [] if self._fusion.names == [None] else self._fusion.names

    @property
    def left_out(self) -> dict[str, int]:
        """How many detections are in no output row, by cause."""
        streams = [sequence.engine.stream[0] for sequence in self.rig.sequences]
        counts = {why: sum(int(own[why]) for own in streams) for why in ("weak", "duplicate")}
        counts["unlikely"] = sum(window.unlikely for window in self._windows)
        return self._fusion.recounted(counts) if self._has_fused else counts

    def add(self, time_s: float, pose: np.ndarray, index: int | None, rows: int = 0) -> None:
        """Take the frame that the rig's sequence `index` has just tracked from `rows` boxes, or
        with None a time that no detector may have looked at."""
        if index is not None and (newest_s := self.rig.newest_s) is not None:
            self._forget_after(newest_s)
        self._newest_s = max(self._newest_s, time_s)
        same = (frame for frame in self._waiting if frame.time_s == time_s)
        frame = next(same, Waiting(time_s, pose, {}, 0))
        if index is not None:
            sensor = self._fusion.index_of((self.rig.fusion.names or [None])[index])
            self._windows = self._windows + [Window()] * (sensor == len(self._windows))
            self._windows[sensor] = self._windows[sensor].fed(self.rig.sequences[index])
            first_rows, pose = (
                frame.first_rows | {sensor: frame.rows},
                max(frame.pose, pose, key=len),
            )
            frame = Waiting(time_s, pose, first_rows, frame.rows + rows)
        if time_s > self._output_s:  # a frame that is later than the lag only helps the next ones
            others = (other for other in self._waiting if other.time_s != time_s)
            self._waiting = sorted([*others, frame], key=lambda other: other.time_s)

    def due(self, everything: bool = False) -> Iterator[Due]:
        """Yield the frames that are now the lag old, or at the end of a stream `everything`."""
        while self._waiting and (everything or self._is_due(self._waiting[0].time_s)):
            frame, *self._waiting = self._waiting
            yield self._output(frame)

    def _forget_after(self, time_s: float) -> None:
        """The rig undoes a frame that turns out to have had a stray timestamp."""
        if self._newest_s > time_s:
            self._windows = [window.up_to(time_s) for window in self._windows]
            self._waiting = [frame for frame in self._waiting if frame.time_s <= time_s]
            self._newest_s = time_s
            self._output_s = self._output_s if self._output_s <= time_s else -np.inf
            fusion = self._fusion
            fusion.class_reach_m = fusion.class_reach_m[:, : len(self.rig.first.classes)]
            fusion.class_turns = fusion.class_turns[: len(self.rig.first.classes)]

    def _slack_s(self, window: Window) -> float:
        bounds = _SLACK_OF_STEP * window.step_s, _SLACK_OF_LAG * self._lag_s, _MOST_SLACK_S
        return min(bounds) + _ROUNDING_S

    def _is_due(self, time_s: float) -> bool:
        """Whether the lag has passed, and no sensor is still to bring a frame from within it."""
        end_s = time_s + self._lag_s
        if self._newest_s < end_s - max(map(self._slack_s, self._windows), default=0.0):
            return False
        overdue = self._newest_s > end_s + MAX_LATE_S
        return overdue or not any(self._is_awaited(own, time_s) for own in self._windows)

    def _is_awaited(self, window: Window, time_s: float) -> bool:
        """Whether a sensor that is behind, but not silent, may have a frame within the lag."""
        last_s = window.frames[-1].time_s if window.frames else -np.inf
        soonest_s = last_s + (1 - _SLACK_OF_STEP) * window.step_s
        return time_s - _SILENT_S < last_s < self._newest_s and soonest_s < time_s + self._lag_s

    def _output(self, frame: Waiting) -> Due:
        first, fusion, earlier = self.rig.first, self._fusion, self._windows
        fuses = self.rig.fuses or len(fusion.names) > 1
        self._windows = [self._caught_up(k, frame, fuses) for k in range(len(earlier))]
        was_alone, self._output_s = self._output_s > -np.inf and not self._has_fused, frame.time_s
        if not fuses:
            own = self._windows[0] if self._windows else Window()
            elapsed_s = frame.time_s - own.frames[own.due - 1].time_s if own.due else 0.0
            reports = _reports_in(own.estimates[: None if elapsed_s <= CARRIED_S else 0])
            reports["sensor_bits"] = len(self.sensor_names)
            return Due(frame, reports, elapsed_s)
        if was_alone:
            next_id = int(first.engine.stream["next_id"][0])
            fusion.take_over(earlier[0].estimates["report"], next_id)
        self._has_fused = True
        estimates = [
            _numbered(window.estimates, frame.first_rows.get(sensor, 0))
            for sensor, window in enumerate(self._windows)
        ]
        asked = sum(1 << sensor for sensor in frame.first_rows)
        reports = fusion.fused(estimates, frame.time_s, first.classes, first.class_names, asked)
        return Due(frame, reports, 0.0)

    def _caught_up(self, sensor: int, frame: Waiting, fuses: bool) -> Window:
        """Give a sensor's window with its frames revised, up to the time of this one."""
        window, first = self._windows[sensor], self.rig.first
        while (time_s := window.due_s) <= frame.time_s:
            until_s = time_s + self._lag_s + self._slack_s(window)
            window = window.revised(until_s, self._reviser, first.engine.rules, first.classes)
            if fuses or self.sensor_names:
                given = window.frames[window.due - 1].given
                self._fusion.note(sensor, time_s, given, frame.pose, len(first.classes))
        return window


def _reports_in(estimates: np.ndarray) -> np.ndarray:
    return typed(estimates["report"].compress(estimates["is_output"]), REPORT)


def _numbered(estimates: np.ndarray, first_row: int) -> np.ndarray:
    """A copy whose sources count from `first_row`."""
    estimates = typed(bytearray(estimates.tobytes()), ESTIMATE)
    sources = estimates["report"]["source"]
    sources += first_row * (sources >= 0)
    return estimates
