"""One stream's state, and the steps that tracking and training take it through."""

import numpy as np

from grae3dmot.tracking.calibration.scores import BIN
from grae3dmot.tracking.engine.assignment import assign
from grae3dmot.tracking.engine.detections import selected
from grae3dmot.tracking.engine.lifecycle import survivors, updated
from grae3dmot.tracking.engine.output import estimated, reported
from grae3dmot.tracking.engine.state import (
    DETECTION,
    ESTIMATE,
    REPORT,
    STREAM,
    TRACK,
    Frame,
    Pairs,
    rules_row,
    typed,
)
from grae3dmot.tracking.settings import Method

TABLES = ("tracks", "stream", "detections", "histogram")  # all that the next frame depends on


class Engine:
    """A frame calls each step once, in the order in which they stand here.

    It never writes to the arrays of the frame before, so putting those back undoes it.
    `refines` says that the associator sets the confidence and weighs detected velocities.
    """

    def __init__(self, method: Method, refines: bool) -> None:
        self.rules = rules_row(method, refines)
        self.tracks, self.detections = np.zeros(0, TRACK), np.zeros(0, DETECTION)
        self.stream, self.histogram = np.zeros(1, STREAM), np.zeros(0, BIN)
        self.stream["lowest_score"] = np.inf

    @property
    def frame(self) -> Frame:
        """The present frame, once its detections are selected."""
        return Frame(self.detections, self.stream, self.rules)

    def predict(self, step_s: float, ego: complex) -> None:
        """End the tracks that are lost, and move the others `step_s` on. `ego` may be NaN."""
        self.stream = typed(bytearray(self.stream.tobytes()), STREAM)
        self.tracks = typed(survivors(self.tracks, self.stream, self.rules, step_s, ego), TRACK)

    def select(self, boxes: np.ndarray) -> Frame:
        """Run NMS on rows of DETECTION, and calibrate the scores of those that remain."""
        state = self.detections, self.tracks, self.histogram, self.stream, self.rules
        detections, histogram = selected(typed(boxes, DETECTION), *state)
        self.detections, self.histogram = typed(detections, DETECTION), typed(histogram, BIN)
        return self.frame

    def assign(self, pairs: Pairs) -> None:
        """Give each track at most one detection."""
        assign(self.detections, self.tracks, self.rules, *pairs)

    def update(self) -> None:
        """Correct the tracks by their detections, and start new ones after them from the rest."""
        state = self.detections, self.tracks, self.histogram, self.stream, self.rules
        self.tracks = typed(updated(*state), TRACK)

    def output(self, classes: np.ndarray) -> np.ndarray:
        """Give rows of REPORT, by the thresholds in rows of CLASS. Training leaves this out."""
        state = self.tracks, self.histogram, self.stream, self.rules
        return typed(reported(*state, classes), REPORT)

    def estimates(self, reports: np.ndarray) -> np.ndarray:
        """Give rows of ESTIMATE, after `output` has given these `reports`."""
        return typed(estimated(self.tracks, reports, self.stream, self.rules), ESTIMATE)
