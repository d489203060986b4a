"""The rules that are searched, and their ranges."""

from collections.abc import Collection
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.distributions import FloatDistribution as Real
from optuna.distributions import IntDistribution as Whole

from grae3dmot.core.settings import merge
from grae3dmot.formats import load_format
from grae3dmot.tracking.tracker import Tracker

Space = dict[str, BaseDistribution]
Rules = dict[str, Any]

_SWITCH = CategoricalDistribution((False, True))
RANGES: Space = {
    "min_output_score": Real(0.0, 0.9, step=0.01),
    "min_score": Real(0.0, 0.5, step=0.01),
    "nms_iou": Real(0.05, 0.7, step=0.01),
    "max_track_age_s": Real(1.0, 10.0, step=0.25),  # at 2 Hz, less ends a track at its first miss
    "end_confidence": Real(0.0, 0.2, step=0.01),
    "duplicate_share": Real(0.0, 0.8, step=0.01),
    "detector_share": Real(0.0, 1.0, step=0.01),
    "output_misses": Whole(0, 8),
    "min_missed_confidence": Real(0.0, 1.0, step=0.01),
    "grace_misses": Whole(0, 8),
    "merge_classes": _SWITCH,
    "trust_scores": _SWITCH,
    "smooth_boxes": _SWITCH,
}
_NUDGE = 0.15  # of a range
_FLIP_CHANCE = 0.2


def space_for(tracker: Tracker, dataset: str, fixed: Collection[str]) -> Space:
    """Return RANGES without the `fixed` rules and those of no use with this tracker."""
    skipped = set(fixed)
    if sweeps_threshold(dataset):
        skipped |= {"min_output_score"}
    if tracker.learns_confidence:  # which then decides how long a missed track is output
        skipped |= {"output_misses"}
    else:
        skipped |= {"min_missed_confidence", "grace_misses"}
    if tracker.settings.max_track_age:
        skipped |= {"max_track_age_s"}
    return {name: values for name, values in RANGES.items() if name not in skipped}


def sweeps_threshold(dataset: str) -> bool:
    """Whether the data set's score tries every output threshold itself."""
    return load_format(dataset).rules.get("min_output_score") == 0


def with_tuned(rules: Rules, tuned: Rules, fixed: Collection[str]) -> Rules:
    """Lay `tuned` over `rules` so that no tuned threshold lies above a floor that is in use.

    The floor rises with them, unless it is `fixed`; then they stop at it.
    """
    changed, floor = merge(rules, tuned), rules["floor_score"]
    if not floor:
        return changed
    by_class = tuned.get("class_min_output_score", {})
    if "floor_score" not in fixed:
        highest = max(floor, tuned.get("min_output_score", 0), *by_class.values())
        return changed | {"floor_score": highest}
    if "min_output_score" in tuned:
        changed["min_output_score"] = min(tuned["min_output_score"], floor)
    capped = {name: min(least, floor) for name, least in by_class.items()}
    return merge(changed, {"class_min_output_score": capped})


def near(rules: Rules, space: Space, rng: np.random.Generator | None = None) -> Rules:
    """Return the point of `space` closest to `rules` or, with `rng`, a random one close by."""
    point = {}
    for name, values in space.items():
        if isinstance(values, Real | Whole) and values.step is not None:
            low, high, step = values.low, values.high, values.step
            value = rules[name] + (rng.normal(0, _NUDGE * (high - low)) if rng else 0)
            point[name] = min(low + step * round((min(max(value, low), high) - low) / step), high)
        else:
            point[name] = rules[name] != bool(rng and rng.random() < _FLIP_CHANCE)
    return point
