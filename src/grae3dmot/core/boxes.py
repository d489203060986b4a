"""Boxes in our one convention: world frame, metres, seconds, centre, length-width-height, yaw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from grae3dmot.core.errors import GraeError

MAX_BOXES_PER_FRAME = 10_000
MAX_SENSORS = 32
MAX_COORDINATE_M = 1e8
MAX_SIZE_M = 1e3
MAX_SPEED_MPS = 1e3
MAX_YAW_RAD = 1e6  # weeks of circling; beyond it, float32 cannot tell headings 4° apart
WEAK_SCORE = 0.3

# Bits of `Boxes.flags`.
NO_POINTS = 1  # a label without sensor returns
HARD = 2  # a label of Waymo's LEVEL_2
IGNORED = 4  # a box that the benchmark counts as neither right nor wrong
NO_HEIGHT = 8  # a label whose z and height are not to be learned from
LOCKED = 16  # a box that a person made, which offline tracks keep as it is


class Columns:
    """Base of dataclasses whose fields are arrays with a row an item."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        if isinstance(rows, slice):
            return type(self)(**{name: column[rows] for name, column in vars(self).items()})
        if rows.dtype == bool:
            rows = np.flatnonzero(rows)
        return type(self)(**{name: column.take(rows, 0) for name, column in vars(self).items()})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the rows of one or more parts, column by column."""
        names = vars(parts[0])
        return cls(**{n: np.concatenate([getattr(part, n) for part in parts]) for n in names})

    def with_(self, **columns: np.ndarray) -> Self:
        """Return a copy with these columns replaced; it shares the others."""
        return type(self)(**vars(self) | columns)


@dataclass
class Boxes(Columns):
    """Detections, labels or tracks, a row a box, in metres, seconds and radians."""

    geometry: np.ndarray  # (N, 7) x, y, z, length, width, height, yaw
    classes: np.ndarray  # (N,) index into a list of class names
    scores: np.ndarray  # (N,) in [0, 1]
    velocities: np.ndarray  # (N, 2) m/s; NaN where unknown
    ids: np.ndarray  # (N,) identity; -1 for none
    frames: np.ndarray  # (N,) index of the box's frame
    flags: np.ndarray  # (N,) NO_POINTS | HARD | IGNORED | NO_HEIGHT | LOCKED
    sources: np.ndarray  # (N,) the input row that this box came from; -1 for none
    # (N,) bit k is the scene's k-th sensor: a detection's own, or those that saw a track last
    sensor_bits: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64), kw_only=True)

    def __post_init__(self) -> None:
        if not len(self.sensor_bits):
            self.sensor_bits = np.zeros(len(self.geometry), np.int64)

    @classmethod
    def of(
        cls,
        geometry: Any = (),
        classes: Any = 0,
        scores: Any = 1.0,
        velocities: Any = np.nan,
        ids: Any = -1,
        frames: Any = 0,
        flags: Any = 0,
        sources: Any = None,
    ) -> Self:
        """Build from anything array-like; a scalar fills its column."""
        geometry = np.array(geometry, dtype=np.float64).reshape(-1, 7)
        count = len(geometry)

        def column(values: Any, dtype: type, *width: int) -> np.ndarray:
            filled: np.ndarray = np.empty((count, *width), dtype)
            if count:
                filled[:] = values
            return filled

        return cls(
            geometry,
            column(classes, np.int64),
            column(scores, np.float64),
            column(velocities, np.float64, 2),
            column(ids, np.int64),
            column(frames, np.int64),
            column(flags, np.uint8),
            np.arange(count) if sources is None else column(sources, np.int64),
        )

    @property
    def xy(self) -> np.ndarray:
        """The (N, 2) centres on the ground in metres, as a view."""
        return self.geometry[:, :2]

    def flagged(self, flag: int) -> np.ndarray:
        """Return an (N,) mask of the boxes that have any of these bits."""
        return (self.flags & flag) != 0

    def in_frame_order(self) -> Self:
        """Sort the boxes by frame, keeping their order within each."""
        return self[np.argsort(self.frames, kind="stable")]

    def by_frame(self, frame_count: int) -> list[Self]:
        """Split boxes that are in frame order."""
        bounds = np.searchsorted(self.frames, np.arange(frame_count + 1)).tolist()
        return [self[start:stop] for start, stop in zip(bounds, bounds[1:], strict=False)]


def check_count(count: int, place: str) -> None:
    """Refuse a frame with more boxes than the limit; `place` names it in the message."""
    if count > MAX_BOXES_PER_FRAME:
        raise GraeError(
            f"{place}: {count} boxes in one frame; the limit is {MAX_BOXES_PER_FRAME}. "
            "Filter them by score first"
        )


def check_boxes(boxes: Boxes, place: Callable[[int], str], any_score: bool = False) -> None:
    """Refuse boxes that cannot be right. `place` describes a row for the message."""
    for bad, cause in _faults(boxes, any_score):
        if bad.any():
            raise GraeError(f"{place(int(np.nonzero(bad)[0][0]))}: {cause}")


def without_weak_broken(boxes: Boxes, place: Callable[[int], str]) -> tuple[Boxes, int]:
    """Leave out and count broken detections with a weak score, and refuse a confident one.

    A detector's least sure boxes now and then have a negative size or a NaN. `place` describes a
    row of `boxes` as given, and the boxes that remain keep their `sources`.
    """
    if not (broken := is_broken(boxes)).any():
        return boxes, 0
    kept = np.flatnonzero(~(broken & is_weak(boxes.scores)))
    check_boxes(boxes[kept], lambda row: place(int(kept[row])))
    return boxes[kept], len(boxes) - len(kept)


def is_broken(boxes: Boxes, any_score: bool = False) -> np.ndarray:
    """Return an (N,) mask of the boxes that `check_boxes` would refuse."""
    broken = np.zeros(len(boxes), bool)
    for bad, _ in _faults(boxes, any_score):
        if np.count_nonzero(bad):
            broken[np.nonzero(bad)[0]] = True
    return broken


def is_weak(scores: np.ndarray) -> np.ndarray:
    """A score that is missing or below zero is on another scale, and so not weak."""
    return (scores >= 0) & (scores < WEAK_SCORE)


def _faults(boxes: Boxes, any_score: bool) -> tuple[tuple[np.ndarray, str], ...]:
    sizes, scores = boxes.geometry[:, 3:6], boxes.scores
    return (
        (~np.isfinite(boxes.geometry), "the box has a missing, NaN or infinite value"),
        (sizes <= 0, "length, width and height must be above zero"),
        (sizes > MAX_SIZE_M, f"the box is over {MAX_SIZE_M:g} m in size; use metres"),
        (abs(boxes.geometry[:, :3]) > MAX_COORDINATE_M, "a coordinate is beyond 1e8 m; use metres"),
        (
            abs(boxes.geometry[:, 6]) > MAX_YAW_RAD,
            "the yaw is too large for an angle: over 1e6",
        ),
        (~np.isfinite(scores), "the score is missing, NaN or infinite"),
        (
            ((scores < 0) | (scores > 1)) & (not any_score),
            "the score is outside [0, 1]; for logits or percentages, set the score scale",
        ),
        (abs(boxes.velocities) > MAX_SPEED_MPS, "the velocity is infinite or over 1000 m/s"),
    )


def check_frames(boxes: Boxes, place: Callable[[int], str]) -> None:
    """Refuse a frame with too many boxes, or with one identity twice."""
    if not len(boxes):
        return
    counts = np.bincount(boxes.frames)
    check_count(int(counts.max()), place(int(np.argmax(boxes.frames == counts.argmax()))))
    named = np.flatnonzero(boxes.ids >= 0)
    order = named[np.lexsort((boxes.ids[named], boxes.frames[named]))]
    repeated = (np.diff(boxes.ids[order]) == 0) & (np.diff(boxes.frames[order]) == 0)
    if repeated.any():
        raise GraeError(f"{place(int(order[repeated.argmax() + 1]))}: one id twice in a frame")


def sensors_in(bits: int, names: Sequence[Any]) -> tuple[Any, ...]:
    """Name the sensors whose bits are set."""
    return tuple(name for index, name in enumerate(names) if bits >> index & 1)


def number(names: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
    """Number names in order of first appearance: the numbers, and the name of each."""
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(n, len(numbers)) for n in names], np.int64), list(numbers)
