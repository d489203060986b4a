"""The fusion of several sensors' tracks: what it remembers, and its steps."""

import cmath
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from grae3dmot.core.boxes import MAX_SENSORS
from grae3dmot.tracking.engine.state import ESTIMATE, REPORT, rules_row, typed
from grae3dmot.tracking.inputs import place_of
from grae3dmot.tracking.sensors.classes import spellings_of, stated_reach_m
from grae3dmot.tracking.sensors.combining import combined
from grae3dmot.tracking.sensors.confidence import judged
from grae3dmot.tracking.sensors.coverage import SENSOR, note_frame
from grae3dmot.tracking.sensors.cues import CUES, cues_of, says_of
from grae3dmot.tracking.sensors.grouping import grouped
from grae3dmot.tracking.sensors.identities import CLAIM, identified
from grae3dmot.tracking.sensors.views import VIEW, views_of
from grae3dmot.tracking.settings import Method

# What became of detections, where that differs from what their sensors alone would have output.
COUNTS = np.dtype([("time_s", float), ("unlikely", np.int64), ("fused", np.int64)])


class Fusion:
    """Its attributes are replaced and never changed in place, so a copy of them can undo a call."""

    def __init__(self, method: Method, class_map: Mapping[Any, str]) -> None:
        self._method, self._rules, self._class_map = method, rules_row(method, False), class_map
        self.names: list[Any] = []  # of the sensors, whose index is their bit
        self.sensors, self.class_reach_m = np.zeros(0, SENSOR), np.zeros((0, 0))
        self.class_turns = np.zeros(
            0, np.int64
        )  # the order in which they were first detected, from 1
        self.claims, self.next_id = np.zeros(0, CLAIM), 0
        self.counts = np.zeros(2, COUNTS)  # before the newest time, and at it
        self._spelled: tuple[Any, ...] = (
            None,
        )  # what `_by_spelling` last worked out, and from what

    def index_of(self, name: Any) -> int:
        """Give a sensor's index, and add the sensor if it is new."""
        if name in self.names:
            return self.names.index(name)
        sensor, stated = np.zeros(1, SENSOR), self._method.of_sensor(name)
        if stated.field_of_view_deg:
            sensor["stated_half_view"] = math.radians(stated.field_of_view_deg) / 2
        sensor["stated_bearing"] = math.radians(stated.bearing_deg)
        sensor["stated_range_m"], sensor["starts_tracks"] = (
            stated.range_m or 0,
            stated.starts_tracks,
        )
        self.names, self.sensors = [*self.names, name], _joined([self.sensors, sensor], SENSOR)
        self.sensors["precedence"] = (
            np.argsort(np.argsort(list(map(str, self.names)))) / MAX_SENSORS
        )
        return len(self.names) - 1

    def origin(self, index: int, pose: np.ndarray) -> complex:
        """Where a sensor is in the world at a 4×4 or empty `pose`; NaN if nothing says."""
        return place_of(pose, self._method.of_sensor(self.names[index]).position)

    def note(
        self, index: int, now_s: float, boxes: np.ndarray, pose: np.ndarray, class_count: int
    ) -> None:
        """Take in a sensor's frame, with all its boxes as rows of DETECTION."""
        self.sensors, reach = _joined([self.sensors], SENSOR), self.class_reach_m
        self.class_reach_m = np.zeros((len(self.names), max(class_count, reach.shape[1])))
        self.class_reach_m[: len(reach), : reach.shape[1]] = reach
        heading = cmath.rect(1.0, math.atan2(pose[1, 0], pose[0, 0]) if len(pose) else 0.0)
        own = self.sensors[index : index + 1], self.class_reach_m[index]
        note_frame(*own, boxes, now_s, self.origin(index, pose), heading)
        turns = np.zeros(self.class_reach_m.shape[1], np.int64)
        turns[: len(self.class_turns)] = self.class_turns
        turns[(turns == 0) & (own[1] > 0)] = turns.max(initial=0) + 1
        self.class_turns = turns

    def take_over(self, tracks: np.ndarray, next_id: int) -> None:
        """Go on with the ids that the first sensor's `tracks` had while it was alone."""
        self.claims, self.next_id = np.zeros(len(tracks), CLAIM), next_id
        self.claims["track"] = self.claims["id"] = tracks["id"]
        self.claims["since_s"] = self.sensors["time_s"][0] - tracks["age_s"]

    def fused(
        self,
        estimates: Sequence[np.ndarray],
        now_s: float,
        classes: np.ndarray,
        class_names: Iterable[Any],
        asked: int,
    ) -> np.ndarray:
        """Give rows of REPORT, from rows of ESTIMATE of the frame last noted of each sensor.

        `classes` are rows of CLASS. A report's `source` is from a sensor with an `asked` bit.
        """
        views, groups, cues = self.described(estimates, now_s, classes, class_names)
        says = says_of(cues)
        reports, shares = combined(views, groups, says, self._spelled[1], asked)
        reports = typed(reports, REPORT)
        shown = judged(reports, views, groups, cues, says, classes, self._rules)
        reports, claims, self.next_id = identified(
            reports, shown, views, groups, shares, self.sensors, self.claims, self.next_id, now_s
        )
        self.claims = typed(claims, CLAIM)
        self._count(views, groups, shown, now_s)
        return typed(reports, REPORT)

    def described(
        self,
        estimates: Sequence[np.ndarray],
        now_s: float,
        classes: np.ndarray,
        class_names: Iterable[Any],
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the rows of VIEW, and for each object and sensor its row among them and its CUES."""
        spellings, reach_m = self._by_spelling(class_names)
        alive = abs(np.subtract(self.sensors["time_s"], now_s)) <= self._method.max_track_age_s
        estimates = [own if lives else own[:0] for own, lives in zip(estimates, alive, strict=True)]
        rows, counts = _joined(estimates, ESTIMATE), np.array(list(map(len, estimates)))
        views = typed(views_of(rows, counts, self.sensors, spellings, classes, now_s), VIEW)
        groups = grouped(views, len(self.names), self._rules)
        cues = cues_of(views, groups, self.sensors, reach_m, now_s)
        return views, groups, typed(cues.reshape(-1), CUES).reshape(groups.shape)

    def recounted(self, left_out: dict[str, int]) -> dict[str, int]:
        """Correct the sensors' own counts of the detections that are in no output row."""
        unlikely = max(left_out["unlikely"] + int(self.counts["unlikely"].sum()), 0)
        return left_out | {"unlikely": unlikely, "fused": int(self.counts["fused"].sum())}

    def _count(
        self, views: np.ndarray, groups: np.ndarray, shown: np.ndarray, now_s: float
    ) -> None:
        """A time is fused again for each sensor that shares it, and only the last result counts."""
        detected = np.append(views["unseen_s"] == 0, False)
        alone = np.count_nonzero(detected[:-1] & views["estimate"]["is_output"])
        in_rows, (before, newest) = detected[groups[shown]].sum(1), self.counts.tolist()
        if newest[0] != now_s:
            before = newest[0], before[1] + newest[1], before[2] + newest[2]
        total = int(in_rows.sum())
        newest = now_s, alone - total, total - np.count_nonzero(in_rows)
        self.counts = np.array([before, newest], COUNTS)

    def _by_spelling(self, class_names: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Each class's spelling, and each sensor's reach by spelling, or what its settings say."""
        used = self.class_reach_m > 0
        if self._spelled[0] != (key := (used.shape, used.tobytes())):
            names = [self._class_map.get(name, name) for name in class_names]
            stated = (self._method.of_sensor(name).classes for name in self.names)
            limits = np.reshape([stated_reach_m(names, own) for own in stated], used.shape)
            self._spelled = key, spellings_of(names, used, self.class_turns), limits
        _, spellings, limits = self._spelled
        reach_m = np.zeros_like(limits)
        np.maximum.at(reach_m.T, spellings, self.class_reach_m.T)
        return spellings, np.where(np.isnan(limits), reach_m, limits)


def _joined(parts: Sequence[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """A copy of the rows. `np.concatenate` would compare their dtypes field by field."""
    return typed(bytearray().join(part.tobytes() for part in parts), dtype)
