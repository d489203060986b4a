"""How labelled objects move."""

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.geometry import as_complex


def label_steps(labels: Boxes, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's complex velocity since its last box and until its next; NaN at the ends."""
    order = np.lexsort((labels.frames, labels.ids))
    same = np.diff(labels.ids[order]) == 0
    earlier, later = order[:-1][same], order[1:][same]
    elapsed = times_s[labels.frames[later]] - times_s[labels.frames[earlier]]
    before, after = np.full((2, len(labels)), complex(np.nan, np.nan))
    before[later] = after[earlier] = as_complex(labels.xy[later] - labels.xy[earlier]) / elapsed
    return before, after


def label_velocities(labels: Boxes, times_s: np.ndarray) -> np.ndarray:
    """Return (N,) complex m/s by central differences; NaN for an object that is labelled once."""
    before, after = label_steps(labels, times_s)
    return np.where(
        np.isnan(before), after, np.where(np.isnan(after), before, (before + after) / 2)
    )
