"""A scene's tracks laid out one after another, with the motion that their boxes show."""

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.tracking.offline.spans import Spans

_STRIDE_S = 0.5  # motion is measured over this long, so that it means the same at any rate


class Paths:
    """N rows of T tracks, at least one. A tracker's own velocities are not read."""

    def __init__(self, scene: Scene, tracks: Boxes) -> None:
        self.scene = scene
        self.boxes = boxes = tracks[np.lexsort((tracks.frames, tracks.ids))]
        self.ids, lengths = np.unique(boxes.ids, return_counts=True)
        self.spans = spans = Spans(lengths)
        self.classes = commonest(spans.tracks, boxes.classes, len(spans))
        self.step_s = float(np.median(np.diff(scene.times_s))) if len(scene) > 1 else _STRIDE_S
        self.times_s = scene.times_s[boxes.frames]
        self.centres = as_complex(boxes.geometry)
        self.headings = np.exp(1j * boxes.geometry[:, 6])
        self.stride = max(round(_STRIDE_S / self.step_s), 1)  # in rows
        self.velocities = self.velocity(self.moved(-1), self.moved(1))

    def moved(self, strides: int) -> np.ndarray:
        """Find the row so many strides after each row, or else its track's end."""
        spans = self.spans
        rows = np.arange(len(self.boxes)) + strides * self.stride
        return rows.clip(spans.first[spans.tracks], spans.last[spans.tracks])

    def velocity(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Give the mean velocity between two rows of a track, or 0 where they are one."""
        elapsed_s = self.times_s[after] - self.times_s[before]
        return (self.centres[after] - self.centres[before]) / np.maximum(elapsed_s, 1e-3)

    def peak(self, values: np.ndarray) -> np.ndarray:
        """Find each track's first row with its largest value."""
        rows = np.flatnonzero(values == self.spans.max(values)[self.spans.tracks])
        return rows[rows.searchsorted(self.spans.first)]


def commonest(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Find the commonest value in each of `count` groups, or -1 in an empty one."""
    width = values.max(initial=0) + 1
    keys, counts = np.unique(groups * width + values, return_counts=True)
    keys, found = keys[np.argsort(counts, kind="stable")], np.full(count, -1)
    found[keys // width] = keys % width
    return found
