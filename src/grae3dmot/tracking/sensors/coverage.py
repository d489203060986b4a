"""Coverage: where and when a sensor could have seen an object, as its boxes or settings say."""

import cmath
import math

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import clip, is_known, norm, wrap
from grae3dmot.core.scene import MIN_STEP_S
from grae3dmot.tracking.engine.state import Row

# These are set by hand.
_BEARINGS = 72
_BRIDGED = 12  # bearings, so 60°: a sensor covers one that has its boxes this near on both sides
_EDGE_M = 5.0  # beyond a learned reach, coverage fades over this band
_REACH_S, _MIDDLE_S = 600.0, 3.0  # how long each is remembered
_FIRST_PERIOD_S, _PERIOD_GROWTH = 0.5, 1.5  # one long step is a silence, and not a slower rate
_PATIENCE = 1.25  # periods after its latest frame, from which on a sensor is overdue
_FADE_S = 1.0  # of what an overdue sensor has said

SENSOR = np.dtype(
    [
        ("time_s", float),  # of its latest frame
        ("period_s", float),  # between its frames; 0 before the first
        ("origin", complex),  # where it was then; without a pose or a mount, amid its boxes
        ("velocity", complex),  # of that origin
        ("heading", complex),  # of the ego
        ("reach_m", float, _BEARINGS),  # the range of its furthest boxes lately
        ("precedence", float),  # below 1, by its name; it breaks ties, whichever sensor came first
        # From the settings. A zero leaves it to the boxes.
        ("stated_bearing", float),  # of the middle of its view
        ("stated_half_view", float),
        ("stated_range_m", float),
        ("starts_tracks", np.bool_),
    ],
    align=True,
)


@kernel
def note_frame(
    sensors: np.ndarray,
    class_reach_m: np.ndarray,
    boxes: np.ndarray,
    now_s: float,
    origin: complex,
    heading: complex,
) -> None:
    """Take rows of DETECTION into one row of SENSOR, and into its reach for each class.

    Even a weak box shows that the sensor looks at its place, and knows its class.
    """
    sensor = sensors[0]
    step_s = abs(now_s - sensor.time_s) if sensor.period_s else np.inf
    sensor.period_s = min(step_s, _PERIOD_GROWTH * sensor.period_s) or _FIRST_PERIOD_S
    fade = math.exp(-sensor.period_s / _REACH_S)
    if not is_known(origin):
        rate = -math.expm1(-step_s / _MIDDLE_S) if sensor.reach_m.any() else 1.0
        origin = sensor.origin
        for box in boxes:
            origin += rate * (box.centre - sensor.origin) / len(boxes)
    sensor.velocity = (origin - sensor.origin) * (1 / max(step_s, MIN_STEP_S))
    sensor.time_s, sensor.origin, sensor.heading = now_s, origin, heading
    for bearing in range(_BEARINGS):
        sensor.reach_m[bearing] *= fade
    for class_id in range(len(class_reach_m)):
        class_reach_m[class_id] *= fade
    for box in boxes:
        ray = _ray(sensor, box.centre)
        bearing, range_m = _bearing(ray), norm(ray) + 1e-3
        sensor.reach_m[bearing] = max(sensor.reach_m[bearing], range_m)
        class_reach_m[box.class_id] = max(class_reach_m[box.class_id], range_m)


@step
def coverage(sensor: Row, class_reach_m: float, centre: complex) -> float:
    """From 0 where the sensor cannot see an object of this class, to 1 where it can."""
    ray, half_view = _ray(sensor, centre), sensor.stated_half_view
    if abs(wrap(cmath.phase(ray) - sensor.stated_bearing, 2 * np.pi)) > half_view > 0:
        return 0.0
    bearing, left, right = _bearing(ray), 0.0, 0.0
    for away in range(1, _BEARINGS if half_view else _BRIDGED):
        left = max(left, sensor.reach_m[(bearing + away) % _BEARINGS])
        right = max(right, sensor.reach_m[(bearing - away) % _BEARINGS])
    reach_m = min(left, right, class_reach_m)
    if sensor.stated_range_m and class_reach_m and (reach_m or half_view):
        return 1.0 * (norm(ray) <= sensor.stated_range_m)
    return clip((reach_m - norm(ray)) / _EDGE_M + 1, 0.0, 1.0) * (reach_m > 0)


@step
def beyond_m(sensor: Row, class_reach_m: float, centre: complex, now_s: float) -> float:
    """How far a place is beyond the sensor's reach by now. Within it, that is negative."""
    origin = sensor.origin + sensor.velocity * (now_s - sensor.time_s)
    return norm(centre - origin) - (sensor.stated_range_m or class_reach_m)


@step
def freshness(sensor: Row, now_s: float) -> float:
    """How far a sensor's latest frame speaks for the present: 1, and less once it is overdue."""
    overdue_s = abs(now_s - sensor.time_s) - _PATIENCE * sensor.period_s
    return math.exp(-max(overdue_s, 0.0) / _FADE_S) * (sensor.period_s > 0)


@step
def _ray(sensor: Row, centre: complex) -> complex:
    return (centre - sensor.origin) * sensor.heading.conjugate()


@step
def _bearing(ray: complex) -> int:
    return math.floor(cmath.phase(ray) / (2 * np.pi) * _BEARINGS) % _BEARINGS
