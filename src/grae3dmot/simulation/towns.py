"""A town: queues that stop and go, turns, kerbs, car parks and people, along the ego's way."""

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.simulation.worlds import (
    _MOTOR_TRAFFIC,
    _SIZES_M,
    LANE_M,
    Setting,
    World,
    _classes,
    _group,
    _objects,
    _reversing_car,
    _Road,
    _standing,
    _sway,
)

_PARKED = (
    {"car": 1.0},
    {"car": 0.8, "truck": 0.15, "motorcycle": 0.05},
    {"truck": 0.5, "trailer": 0.35, "bus": 0.15},
    {"bicycle": 1.0},
    {"motorcycle": 1.0},
)
_PARKED_SHARES = (0.56, 0.28, 0.09, 0.035, 0.035)
_TRAFFIC = {**_MOTOR_TRAFFIC, "car": 0.74, "trailer": 0.02, "motorcycle": 0.03, "bicycle": 0.02}


def town(rng: np.random.Generator, setting: Setting) -> World:
    """How busy its roads, its parking places and its pavements are is drawn for each of them."""
    times, limit_mps = setting.times, rng.uniform(5, 19)
    road = _Road(rng.normal(0, 1 / 250) * (rng.random() < 0.4))
    pace = _Pace(rng, limit_mps * setting.ego_moves)
    ego, ego_yaw = road.locate(pace.metres(times) + 0j)
    traffic, parking, people = rng.gamma([2.0, 1.3, 0.8], [0.55, 1.25, 1.8])
    parts = [_queue(rng, setting, road, pace, 0.0, traffic, with_ego=True)]
    if rng.random() < 0.25 and limit_mps < 11:
        ego, ego_yaw = _turn(rng, pace.metres(times), 0.0)
    stretches = 1 + (abs(ego[-1] - ego[0]) + setting.range_m) / 60

    def spot(left_m: float) -> _Road:
        """A piece of road beside the ego's way, or beside its continuation."""
        frame = rng.integers(len(times))
        offset = complex(rng.uniform(-1, 1) * setting.range_m, left_m)
        return _Road(0.0, ego[frame] + offset * np.exp(1j * ego_yaw[frame]), ego_yaw[frame])

    def aside(nearest_m: float, mean_m: float) -> float:
        return rng.choice([-1, 1]) * (nearest_m + rng.exponential(mean_m))

    for lane in rng.permutation([-1, 1, 2, 3])[: rng.integers(4)]:
        way, left_m = road, lane * LANE_M
        if lane > 0 and rng.random() >= 0.25:  # oncoming
            start, heading = road.locate(np.array(complex(abs(ego[-1] - ego[0]) / 2, left_m)))
            way, left_m = _Road(-road.curvature, complex(start), float(heading) + np.pi), 0.0
        parts.append(_queue(rng, setting, way, _Pace(rng, limit_mps), left_m, traffic))
    for _ in range(rng.poisson(0.35 * stretches * traffic)):
        place = spot(aside(0, 15))
        way = _Road(0.0, place.origin, place.heading + rng.choice([-1, 1]) * rng.normal(1.57, 0.2))
        parts.append(_queue(rng, setting, way, _Pace(rng, 0.7 * limit_mps), 0.0, 0.6 * traffic))
    for _ in range(rng.poisson(0.6 * stretches * traffic)):
        metres = _Pace(rng, rng.uniform(3, 9)).metres(times)
        path, yaw = _turn(rng, metres, np.pi / 2 * rng.integers(4))
        path -= path[rng.integers(len(times))]
        kind = _classes(rng, _TRAFFIC, 1)
        parts.append(_objects(rng, setting, spot(aside(0, 8)), kind, path, yaw))
    for _ in range(rng.poisson(1.5 * stretches * parking)):
        place, shares = spot(aside(3.2, 11)), _PARKED[rng.choice(5, p=_PARKED_SHARES)]
        place = _Road(0.0, place.origin, place.heading + np.pi / 2 * (rng.random() < 0.2))
        parts.append(_standing(rng, setting, place, shares, rng.choice([1, 3, 6, 12]), 0.0))
    for _ in range(rng.poisson(1.8 * stretches * people)):
        place = spot(aside(4, 8))
        heading = place.heading + np.pi / 2 * rng.choice([0, 0, 2, 2, 1, 3]) + rng.normal(0, 0.2)
        group = _group(rng, setting, place.origin, heading)
        parts.append(group[: len(times)] if rng.random() < 0.55 else group)
    if rng.random() < 0.15:
        parts.append(_reversing_car(rng, setting, spot(aside(5, 5)), 0j))
    return World(ego, ego_yaw, parts)


class _Pace:
    """Progress along a way, with stops of several seconds and smooth changes of speed."""

    def __init__(self, rng: np.random.Generator, limit_mps: float) -> None:
        self._times = np.arange(-30, 50, 0.1)
        knots = -32 + np.cumsum(rng.uniform(2, 4, 45) + limit_mps / 6)
        phases = np.cumsum(rng.random(len(knots)) < 0.5)
        goes = (rng.random(len(knots) + 1) > rng.uniform(0, 0.6))[phases]
        speeds = np.interp(self._times, knots, limit_mps * rng.uniform(0.7, 1.1, len(knots)) * goes)
        metres = np.cumsum(np.convolve(speeds, np.full(15, 0.1 / 15), "same"))
        self._metres = metres - np.interp(0, self._times, metres)

    def metres(self, times: np.ndarray) -> np.ndarray:
        return np.interp(times, self._times, self._metres)


def _queue(
    rng: np.random.Generator,
    setting: Setting,
    road: _Road,
    pace: _Pace,
    left_m: float,
    traffic: float,
    with_ego: bool = False,
) -> Boxes:
    """Each vehicle does what the one ahead did a moment ago, and stops a short gap behind it."""
    times, count = setting.times, 1 + min(rng.poisson(3 * traffic), 12)
    classes = _classes(rng, _TRAFFIC, count + 1)
    lengths = _SIZES_M[classes, 0]
    gaps = 1.1 * (lengths + np.roll(lengths, 1)) / 2 + rng.uniform(1, 4, count + 1)
    delays, behind = np.cumsum(0.8 + rng.exponential(1.2, count + 1)), np.cumsum(gaps)
    own = rng.integers(count + 1)  # the place in the queue that `pace` describes
    along = pace.metres(times - (delays - delays[own])[:, None]) - (behind - behind[own])[:, None]
    if not with_ego:
        along += rng.uniform(-40, 40) - along[own, len(times) // 2] * rng.random()
    # A driver wanders within the lane, or changes it, only while moving.
    wander = np.sin(along / rng.uniform(12, 40, (count + 1, 1)) + rng.uniform(0, 7, (count + 1, 1)))
    change = np.tanh((along - rng.uniform(-50, 150, (count + 1, 1))) / 12)
    sides = rng.choice([-1, 0, 1], (count + 1, 1), p=[0.07, 0.86, 0.07])
    aside = 0.3 * wander + sides * LANE_M * (1 + change) / 2
    yaw = np.arctan2(np.gradient(aside, axis=1), np.gradient(along, axis=1) + 1e-6)
    places = along + _sway(rng, times, count + 1, 0.05) + 1j * (left_m + aside)
    others = np.arange(count + 1) != own
    return _objects(rng, setting, road, classes[others], places[others], yaw[others])


def _turn(
    rng: np.random.Generator, metres: np.ndarray, heading: float
) -> tuple[np.ndarray, np.ndarray]:
    """The path and the yaw of a vehicle that takes one corner on its way."""
    share = (metres - rng.uniform(-5, 0.8 * metres[-1])) / rng.uniform(12, 35)
    angle = rng.choice([-1, 1]) * rng.normal(np.pi / 2, 0.35)
    yaw = heading + angle * (1 - np.cos(np.pi * share.clip(0, 1))) / 2
    halfway = yaw - np.diff(yaw, prepend=yaw[0]) / 2
    return np.cumsum(np.diff(metres, prepend=0) * np.exp(1j * halfway)), yaw
