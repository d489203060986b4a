"""One spelling for a class, where sensors have different words for it."""

from typing import Any

import numpy as np

from grae3dmot.core.names import canonical_class, plain_class


def spellings_of(names: list[Any], used: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """For each class, the synonym that came first, unless some sensor tells the two apart.

    `used` is (sensors, classes). `turns` is the order in which the classes came, or 0.
    """

    def precedence(index: int) -> tuple[float, bool]:
        return turns[index] or np.inf, plain_class(names[index]) != canonical_class(names[index])

    spellings, earlier = np.arange(len(names)), dict[str, list[int]]()
    for index in sorted(range(len(names)), key=precedence):
        synonyms = earlier.setdefault(canonical_class(names[index]), [])
        alike = (k for k in synonyms if turns[k] and not (used[:, k] & used[:, index]).any())
        spellings[index] = spellings[next(alike, index)]
        synonyms.append(index)
    return spellings


def stated_reach_m(names: list[Any], stated: list[str] | None) -> list[float]:
    """A sensor's reach for each class by its settings: NaN where that is left to its boxes."""
    known = set(map(canonical_class, stated or ()))
    reach = (np.inf if canonical_class(name) in known else 0.0 for name in names)
    return [np.nan] * len(names) if stated is None else list(reach)
