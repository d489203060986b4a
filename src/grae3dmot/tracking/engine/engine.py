"""The one state update that tracking and training run, with any associator."""

import numpy as np

from grae3dmot.tracking.calibration.residuals import JITTER, STEADINESS
from grae3dmot.tracking.calibration.scores import ENTRY
from grae3dmot.tracking.engine.lifecycle import begin_frame, take_pairs
from grae3dmot.tracking.engine.output import output_tracks
from grae3dmot.tracking.engine.report import REPORT
from grae3dmot.tracking.engine.state import DETECTION, STREAM, TRACK, Frame, Pairs, rules_row
from grae3dmot.tracking.settings import Method

_STATE = ("tracks", "stream", "_detections", "_ledger", "_steadiness", "_jitter")


class Engine:
    """One stream's tracks. A frame is `begin`, then `take` with an associator's pairs."""

    def __init__(self, method: Method, refines: bool) -> None:
        """`refines` says that the associator sets the confidence and weighs detected velocities."""
        self._rules = rules_row(method, refines)
        self.reset()

    def reset(self) -> None:
        self.tracks = np.zeros(0, TRACK)
        self.stream = np.zeros(1, STREAM)
        self.stream["lowest_score"] = np.inf
        self._detections = np.zeros(0, DETECTION)
        self._ledger = np.zeros(0, ENTRY)
        self._steadiness, self._jitter = np.zeros(0, STEADINESS), np.zeros(1, JITTER)

    def begin(self, boxes: np.ndarray, step_s: float, ego: complex) -> Frame:
        """Select the detections among `boxes`, and move `tracks` to the present."""
        state = self._detections, self.tracks, self._ledger, self.stream, self._rules
        detections, tracks, ledger = begin_frame(_typed(boxes, DETECTION), *state, step_s, ego)
        self._detections, self.tracks = _typed(detections, DETECTION), _typed(tracks, TRACK)
        self._ledger = _typed(ledger, ENTRY)
        return Frame(self._detections, self.stream, self._rules)

    def take(self, pairs: Pairs) -> None:
        """Assign, update the tracks, and start new ones after them."""
        state = self._detections, self.tracks, self._ledger, self.stream, self._rules
        self.tracks = _typed(take_pairs(*state, *pairs), TRACK)

    def output(self) -> np.ndarray:
        """Rows of REPORT. Call it after every frame or after none: it counts, and remembers."""
        state = self.tracks, self._steadiness, self._jitter, self.stream, self._rules
        reports, steadiness = output_tracks(*state)
        self._steadiness = _typed(steadiness, STEADINESS)
        return _typed(reports, REPORT)

    def get_state(self) -> dict[str, np.ndarray]:
        """The arrays that the next frame depends on; not copies."""
        return {name.lstrip("_"): getattr(self, name) for name in _STATE}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        for name in _STATE:
            setattr(self, name, state[name.lstrip("_")])


def _typed(rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A kernel's result has a copy of the dtype, which each later call would compare by field."""
    return np.frombuffer(rows, dtype)
