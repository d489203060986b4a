"""The interface that GRAE, the baselines and a user's own class all meet."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.tracking.engine.gating import gated_pairs
from grae3dmot.tracking.engine.state import Frame, Pairs


class Associator:
    """Says how well tracks and detections fit. The engine does the rest. Override `associate`."""

    rules: Mapping[str, Any] = {}  # changes to the engine's defaults
    classes: Sequence[str] = ()  # a detection's `kind` is its index in these
    refines = False  # whether `refine` sets the confidence and weighs detected velocities

    def associate(self, frame: Frame, tracks: np.ndarray) -> Pairs:
        """Score pairs of this frame's detections and the live tracks, moved to the present."""
        raise NotImplementedError

    def refine(self, frame: Frame, tracks: np.ndarray) -> None:
        """Adjust the tracks in place after the assignment. New ones follow the earlier rows."""

    def reset(self) -> None:
        """Forget the sequence."""

    def get_state(self) -> dict[str, np.ndarray]:
        """What it remembers of the sequence, as arrays of real numbers, for `Tracker.save`."""
        # An attribute may be a setting or a memory, and a memory must not be lost unnoticed.
        if vars(self).keys() - vars(Associator).keys() or type(self).reset is not Associator.reset:
            raise GraeError(
                f"{type(self).__name__} has attributes or a reset() of its own, so to be saved it "
                "needs get_state() and set_state(). If it remembers nothing, get_state() returns {}"
            )
        return {}

    def set_state(self, state: dict[str, np.ndarray], tracks: np.ndarray) -> None:
        """Take back what `get_state` gave. `tracks` are those that were saved with it."""
        if state:
            raise GraeError(f"{type(self).__name__} has no set_state() to take its state back")


def candidates(frame: Frame, tracks: np.ndarray, count: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Rows of tracks and of detections: for each track, the nearest within its gate."""
    return gated_pairs(frame.detections, tracks, frame.rules, count, 0)
