"""One sensor's last few seconds of online tracks, from which each frame is revised in turn."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from grae3dmot.tracking.engine.state import ESTIMATE
from grae3dmot.tracking.lag.lives import Snapshot
from grae3dmot.tracking.lag.output import estimates_of
from grae3dmot.tracking.lag.reviser import Reviser, evidence_in
from grae3dmot.tracking.sequence import TrackedSequence

MAX_LAG_S = 5.0  # the longest in training. The online tracker ends a missed track soon after
PAST_S = 2.2  # four frames at 2 Hz; the online filter stands for what is older


def snapshot_of(sequence: TrackedSequence) -> Snapshot:
    """Take what the latest frame has left in a sequence."""
    engine, time_s = sequence.engine, sequence.latest.timestamp
    assert time_s is not None
    return Snapshot(time_s, engine.tracks, engine.stream, engine.histogram, sequence.given)


@dataclass(frozen=True)
class Window:
    """Each method gives a new window, so keeping the old one undoes it."""

    frames: tuple[Snapshot, ...] = ()
    due: int = 0  # the first frame that is still to be revised
    # Of the frame before that one: its rows of ESTIMATE, and the ids that the floor held.
    estimates: np.ndarray = field(default_factory=lambda: np.zeros(0, ESTIMATE))
    held: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    unlikely: int = 0  # detections of revised frames that have a track, and no output row

    @property
    def step_s(self) -> float:
        """The mean time between its frames; 0 without two."""
        count = len(self.frames) - 1
        return (self.frames[-1].time_s - self.frames[0].time_s) / count if count > 0 else 0.0

    @property
    def due_s(self) -> float:
        """The time of the first frame that is still to be revised; infinite if there is none."""
        return self.frames[self.due].time_s if self.due < len(self.frames) else np.inf

    def fed(self, sequence: TrackedSequence) -> Self:
        """Add the frame that the sequence has just tracked."""
        return replace(self, frames=(*self.frames, snapshot_of(sequence)))

    def up_to(self, time_s: float) -> Self:
        """Forget the frames after a time, and all that came of them."""
        frames = tuple(frame for frame in self.frames if frame.time_s <= time_s)
        if self.due > len(frames):
            return type(self)(frames, len(frames), unlikely=self.unlikely)
        return replace(self, frames=frames)

    def revised(
        self, until_s: float, reviser: Reviser, rules: np.ndarray, classes: np.ndarray
    ) -> Self:
        """Make the due frame's `estimates` from the frames up to `until_s`, and move on."""
        frame = self.frames[self.due]
        start = sum(other.time_s <= frame.time_s - PAST_S for other in self.frames)
        frames, due = self.frames[start:], self.due - start
        evidence = evidence_in([other for other in frames if other.time_s <= until_s], due, rules)
        if evidence is None:
            return type(self)(frames, due + 1, unlikely=self.unlikely)
        revision = reviser.revise(evidence)
        estimates, held = estimates_of(evidence.window, revision, frame, self.held, rules, classes)
        unlikely = int(np.sum((estimates["report"]["unseen_s"] == 0) > estimates["is_output"]))
        return type(self)(frames, due + 1, estimates, held, self.unlikely + int(unlikely))
