"""The one state update that tracking and training run, with any associator."""

import numpy as np

from grae3dmot.tracking.life_cycle import begin_frame, take_pairs
from grae3dmot.tracking.output import Output, output_tracks
from grae3dmot.tracking.scores import ENTRY
from grae3dmot.tracking.settings import Method
from grae3dmot.tracking.state import DETECTION, STREAM, TRACK, Frame, Pairs, rules_row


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

    def begin(self, boxes: np.ndarray, step_s: float, ego: complex) -> Frame:
        """Select the detections among `boxes`, and move `tracks` to the present."""
        self._detections, self.tracks, self._ledger = begin_frame(
            boxes,
            self._detections,
            self.tracks,
            self._ledger,
            self.stream,
            self._rules,
            step_s,
            ego,
        )
        return Frame(self._detections, self.stream, self._rules)

    def take(self, pairs: Pairs) -> None:
        """Assign, update the tracks, and start new ones after them."""
        self.tracks = take_pairs(
            self._detections, self.tracks, self._ledger, self.stream, self._rules, *pairs
        )

    def output(self, pose: np.ndarray) -> Output:
        return output_tracks(self.tracks, self.stream, self._rules, pose)
