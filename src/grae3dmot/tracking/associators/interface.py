"""The interface that GRAE, the baselines and a user's own class all meet."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from grae3dmot.core.compiled import kernel
from grae3dmot.core.errors import GraeError
from grae3dmot.tracking.engine.gating import gated_pairs
from grae3dmot.tracking.engine.state import Frame, Pairs

GATED = 8  # the usual number of a track's candidates


class Associator:
    """Says how well tracks and detections fit. The engine does the rest. Override `associate`."""

    rules: Mapping[str, Any] = {}  # changes to the engine's defaults
    classes: Sequence[str] = ()  # a detection's `kind` is its index in these
    refines = False  # whether `refine` sets the confidence and weighs detected velocities
    changes_in_place = True  # if not, its attributes alone undo a frame, without `get_state`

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


def candidates(
    frame: Frame, tracks: np.ndarray, count: int = GATED
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of tracks and of detections: for each track, the nearest within its gate."""
    return gated_pairs(frame.detections, tracks, frame.rules, count, 0)


def checked_pairs(pairs: Pairs, detections: np.ndarray, tracks: np.ndarray) -> Pairs:
    """An associator's pairs as sound arrays. Kernels don't check their indices."""
    try:
        track_rows, box_rows, affinity = pairs
        # Copies, since a read-only array would have the kernels compiled again.
        rows = np.array(track_rows, np.int64).ravel(), np.array(box_rows, np.int64).ravel()
        pairs = Pairs(*rows, np.array(affinity, np.float64).ravel())
        if _are_sound(*pairs, len(tracks), len(detections)):
            return pairs
    except (TypeError, ValueError):
        pass
    raise GraeError(
        "the associator's pairs must be three arrays of one length: rows of the "
        f"{len(tracks)} tracks, rows of the {len(detections)} detections, and affinities "
        "below infinity"
    )


@kernel
def _are_sound(
    tracks: np.ndarray, boxes: np.ndarray, affinity: np.ndarray, track_count: int, box_count: int
) -> bool:
    sound = len(tracks) == len(boxes) == len(affinity)
    for pair in range(len(tracks) if sound else 0):
        sound &= 0 <= tracks[pair] < track_count and 0 <= boxes[pair] < box_count
        sound &= affinity[pair] < np.inf
    return sound


def check_tracks(tracks: np.ndarray, class_count: int) -> None:
    """Refuse tracks that an associator has left with a value that cannot be output."""
    if (row := first_unsound(tracks, class_count)) >= 0:
        names = "confidence", "centre", "velocity", "sizes", "class_id"
        raise GraeError(
            f"the associator left track {tracks['id'][row]} with "
            + ", ".join(f"{name} {tracks[name][row]}" for name in names)
            + "; the confidence must be in [0, 1], the box finite, and the class one that was given"
        )


@kernel
def first_unsound(tracks: np.ndarray, class_count: int) -> int:
    """The row of the first track that `check_tracks` would refuse, or -1."""
    for row, track in enumerate(tracks):
        shape = track.z_lag + track.yaw_lag + track.size_weight + track.last.z + track.last.yaw
        for axis in range(3):
            shape += track.sizes[axis]
        motion = track.centre + track.velocity
        finite = math.isfinite(shape + motion.real + motion.imag)
        if not (finite and 0 <= track.confidence <= 1 and 0 <= track.class_id < class_count):
            return row
    return -1
