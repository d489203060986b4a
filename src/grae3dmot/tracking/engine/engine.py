"""One stream's state, and the steps that tracking and training take it through."""

import numpy as np

from grae3dmot.core.compiled import kernel
from grae3dmot.tracking.calibration.scores import BIN
from grae3dmot.tracking.engine.assignment import assign
from grae3dmot.tracking.engine.detections import selected
from grae3dmot.tracking.engine.lifecycle import corrected, survivors
from grae3dmot.tracking.engine.output import estimated, reported
from grae3dmot.tracking.engine.state import (
    DETECTION,
    ESTIMATE,
    REPORT,
    STREAM,
    TRACK,
    Frame,
    Pairs,
    copied,
    rules_row,
    typed,
)
from grae3dmot.tracking.settings import Method

TABLES = ("tracks", "stream", "detections", "histogram")  # all that the next frame depends on


class Engine:
    """A frame calls `select`, `update` and `output`, once each.

    It never writes to the arrays of the frame before, so putting those back undoes it.
    `refines` says that the associator sets the confidence and weighs detected velocities.
    """

    def __init__(self, method: Method, refines: bool) -> None:
        self.rules = rules_row(method, refines)
        self.tracks, self.detections = np.zeros(0, TRACK), np.zeros(0, DETECTION)
        self.stream, self.histogram = np.zeros(1, STREAM), np.zeros(0, BIN)
        self.stream["lowest_score"] = np.inf

    @property
    def state(self) -> tuple[np.ndarray, ...]:
        """The tables, in the order in which the kernels below take them."""
        return self.detections, self.tracks, self.histogram, self.stream, self.rules

    @property
    def frame(self) -> Frame:
        """The present frame, once its detections are selected."""
        return Frame(self.detections, self.stream, self.rules)

    def select(self, boxes: np.ndarray, step_s: float, ego: complex) -> Frame:
        """Move the tracks `step_s` on, and select among rows of DETECTION. `ego` may be NaN."""
        self.stream = copied(self.stream)
        self.keep(*begun(typed(boxes, DETECTION), step_s, ego, *self.state))
        return self.frame

    def keep(self, detections: np.ndarray, tracks: np.ndarray, histogram: np.ndarray) -> None:
        """Take the tables that a kernel has given."""
        self.detections, self.tracks = typed(detections, DETECTION), typed(tracks, TRACK)
        self.histogram = typed(histogram, BIN)

    def update(self, pairs: Pairs) -> None:
        """Assign the detections, correct the tracks, and start new ones from the rest."""
        self.tracks = typed(updated(*pairs, *self.state), TRACK)

    def output(self, classes: np.ndarray) -> np.ndarray:
        """Give rows of REPORT, by the thresholds in rows of CLASS. Training leaves this out."""
        state = self.tracks, self.histogram, self.stream, self.rules
        return typed(reported(*state, classes), REPORT)

    def estimates(self, reports: np.ndarray) -> np.ndarray:
        """Give rows of ESTIMATE, after `output` has given these `reports`."""
        return typed(estimated(self.tracks, reports, self.stream, self.rules), ESTIMATE)


@kernel
def begun(
    given: np.ndarray,
    step_s: float,
    ego: complex,
    detections: np.ndarray,
    tracks: np.ndarray,
    histogram: np.ndarray,
    streams: np.ndarray,
    rules: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the next frame's detections, tracks and histogram, before the association."""
    tracks = survivors(tracks, streams[0], rules[0], step_s, ego)
    detections, histogram = selected(given, detections, tracks, histogram, streams[0], rules[0])
    return detections, tracks, histogram


@kernel
def updated(
    track_rows: np.ndarray,
    box_rows: np.ndarray,
    affinity: np.ndarray,
    detections: np.ndarray,
    tracks: np.ndarray,
    histogram: np.ndarray,
    streams: np.ndarray,
    rules: np.ndarray,
) -> np.ndarray:
    """Give the frame's tracks after the association, which has given these `Pairs`."""
    assign(detections, tracks, rules[0], track_rows, box_rows, affinity)
    return corrected(detections, tracks, histogram, streams[0], rules[0])
