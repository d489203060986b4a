"""Counts from parts of the scenes, which workers read and which are never all in memory.

A threshold that depends on every scene needs the parts read twice: to find it, and to count at it.
Counts are added in the parts' order, whatever the workers.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene

Reader = Callable[[], tuple[list[Scene], list[Boxes]]]  # picklable; gives scenes and their tracks
Map = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]


@dataclass
class Part:
    """The first reading of some scenes. The first axis of its arrays goes by its own `classes`."""

    read: Reader
    classes: list[str]
    labels: np.ndarray  # (classes,) how many there are
    counts: Any  # what its benchmark adds up
    motion: np.ndarray  # as `motion_sums` gives them
    detections: Any  # as `trust.marked_detections` gives them, or None


@dataclass
class Pool:
    """All parts of one score, and the `map` that reads them again."""

    parts: list[Part]
    map_: Map

    @cached_property
    def class_names(self) -> list[str]:
        """The classes of all parts, where those of one name are one class."""
        names = self.parts[0].classes
        if all(part.classes == names for part in self.parts):
            return names
        return sorted({name for part in self.parts for name in part.classes})

    def classes_of(self, part: Part) -> list[int]:
        """Find each of a part's classes in `class_names`."""
        return list(map(self.class_names.index, part.classes))

    def added(self, arrays: Iterable[np.ndarray]) -> np.ndarray:
        """Sum a (part's classes, ...) array for each part into a (class_names, ...) one."""
        total = np.zeros(0)
        for part, array in zip(self.parts, arrays, strict=True):
            if not total.size:
                total = np.zeros((len(self.class_names), *array.shape[1:]))
            np.add.at(total, self.classes_of(part), array)
        return total

    def recount(self, count: Callable[..., Any], thresholds: list[Any]) -> Iterable[Any]:
        """Read each part again, and give `count(scenes, tracks, its threshold)`."""
        tasks = zip((part.read for part in self.parts), thresholds, strict=True)
        return self.map_(partial(_recount, count), list(tasks))


def _recount(count: Callable[..., Any], task: tuple[Reader, Any]) -> Any:
    read, threshold = task
    return count(*read(), threshold)
