"""The worlds that scenes are set in: towns, highways, crowds and streets.

A place on a road is a complex number: metres along the road, plus i times metres to its left.
"""

from dataclasses import dataclass

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.geometry import as_xy, wrap
from grae3dmot.simulation.traffic import NUSCENES_KINDS, Rng, wander

LANE_M = 3.5
ALOFT_M = 4.5  # a box whose centre is higher than this is on a bridge
MIN_SPACING_M = 12.0
_SIZES_M = NUSCENES_KINDS.sizes_m
_MOTOR_TRAFFIC = {"car": 0.7, "truck": 0.13, "bus": 0.06, "trailer": 0.05, "motorcycle": 0.06}
_PARKED = (
    {"car": 1.0},
    {"car": 0.8, "truck": 0.15, "motorcycle": 0.05},
    {"truck": 0.5, "trailer": 0.35, "bus": 0.15},
    {"bicycle": 1.0},
    {"motorcycle": 1.0},
)
_PARKED_SHARES, _MIXED_PARKED_SHARES = (
    (0.56, 0.28, 0.09, 0.035, 0.035),
    (0.3, 0.2, 0.26, 0.12, 0.12),
)
_TRAFFIC = {**_MOTOR_TRAFFIC, "car": 0.74, "trailer": 0.02, "motorcycle": 0.03, "bicycle": 0.02}
_MIXED_TRAFFIC = {"car": 0.4} | dict.fromkeys(
    ("truck", "bus", "trailer", "motorcycle", "bicycle"), 0.12
)


@dataclass(frozen=True)
class Setting:
    """What is settled about a scene before its world is built."""

    times: np.ndarray  # (F,) seconds, from zero
    tidy: bool  # as if written by hand: straight, at constant speeds, one size for a class
    ego_moves: bool
    range_m: float  # infinite if every object is seen throughout
    top_speed_mps: float
    closest_m: float = 0.45  # between people who walk together
    cycling: float = 0.1  # the share of groups that ride
    mixed: bool = False  # the rare classes are common in town


@dataclass
class World:
    """The ego's way and every object's boxes, on flat ground, before anything is cut by range."""

    ego: np.ndarray  # (F,) complex
    ego_yaw: np.ndarray  # (F,)
    parts: list[Boxes]  # lanes, rows and groups: each object's F boxes, one object after another


@dataclass(frozen=True)
class _Road:
    curvature: float = 0.0  # 1/m
    origin: complex = 0j
    heading: float = 0.0
    height_m: float = 0.0

    def locate(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the places as points in the world, and the road's direction at each."""
        turn = self.curvature * places.real
        chord = places.real * np.sinc(turn / (2 * np.pi)) * np.exp(0.5j * turn)
        points = chord + 1j * places.imag * np.exp(1j * turn)
        return self.origin + points * np.exp(1j * self.heading), self.heading + turn


def town(rng: Rng, setting: Setting) -> World:
    """Build queues that stop and go, turns, kerbs, car parks and people, along the ego's way."""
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
        kind = _classes(rng, _MIXED_TRAFFIC if setting.mixed else _TRAFFIC, 1)
        parts.append(_objects(rng, setting, spot(aside(0, 8)), kind, path, yaw))
    for _ in range(rng.poisson(1.5 * stretches * parking)):
        row = rng.choice(len(_PARKED), p=_MIXED_PARKED_SHARES if setting.mixed else _PARKED_SHARES)
        place, shares = spot(aside(3.2, 11)), _PARKED[row]
        place = _Road(0.0, place.origin, place.heading + np.pi / 2 * (rng.random() < 0.2))
        parts.append(_standing(rng, setting, place, shares, rng.choice([1, 3, 6, 12]), 0.0))
    for _ in range(rng.poisson(1.8 * stretches * people)):
        place = spot(aside(4, 8))
        heading = place.heading + np.pi / 2 * rng.choice([0, 0, 2, 2, 1, 3]) + rng.normal(0, 0.2)
        group = _group(rng, setting, place.origin, heading)
        parts.append(group[: len(times)] if rng.random() < 0.55 else group)
    if rng.random() < 0.15:
        parts.append(_reversing_car(rng, setting, spot(aside(5, 5)), 0j))
    for _ in range(rng.poisson(2.0 if setting.mixed else 0.5)):  # all but touching the ego
        frame, kind = rng.integers(len(times)), rng.integers(len(_SIZES_M), size=1)
        left_m = aside(1.3 + _SIZES_M[kind[0], 1] / 2, 0.8)
        speed_mps = NUSCENES_KINDS.all[kind[0]].speed_mps * rng.choice([0, rng.uniform(0.5, 1.3)])
        places = speed_mps * (times - times[frame]) + 1j * left_m
        beside = _Road(0.0, ego[frame], ego_yaw[frame])
        parts.append(_objects(rng, setting, beside, kind, places, np.zeros(1)))
    return World(ego, ego_yaw, parts)


def highway(rng: Rng, setting: Setting) -> World:
    """Build one to six lanes of fast traffic. Lanes of different speeds overtake each other."""
    speed = rng.uniform(10, setting.top_speed_mps)
    straight = setting.tidy or rng.random() < 0.4
    road = _Road(0.0 if straight else rng.uniform(-1, 1) * min(1 / 700, 3 / speed**2))
    lanes = int(rng.integers(1, 7))
    forward = lanes if rng.random() < 0.5 else (lanes + int(rng.integers(2))) // 2
    ego = speed * setting.times * setting.ego_moves + 0j
    if not setting.ego_moves or not forward or rng.random() < 0.3:
        ego -= 1j * LANE_M * (1 if setting.ego_moves else rng.uniform(1.5, 5))
    # Lanes built from one seed drive in formation, where every car has a twin beside it.
    formation, seed = rng.random() < 0.3, rng.integers(2**32)
    stagger_m = rng.choice([0.0, rng.uniform(0, 15)])
    parts = []
    for lane in range(lanes):
        own = speed if formation or not lane else speed * rng.uniform(0.7, 1.3)
        own = float(np.clip(own, 10, setting.top_speed_mps)) * (1 if lane < forward else -1)
        lane_rng = np.random.default_rng(seed) if formation else rng
        parts.append(_lane(lane_rng, setting, road, ego + lane * stagger_m, lane * LANE_M, own))
    return World(*road.locate(ego), parts)


def crowd(rng: Rng, setting: Setting) -> World:
    """Build couples and groups whose ways cross on one square."""
    ego = rng.uniform(0.5, 4) * setting.ego_moves * (setting.times - setting.times.mean())
    radius_m = rng.uniform(3, 14)
    parts = []
    for _ in range(rng.integers(3, 13)):
        meeting = radius_m * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
        heading = np.pi / 2 * rng.integers(4) + rng.normal(0, 0.4) * (not setting.tidy)
        parts.append(_group(rng, setting, meeting, heading))
    return World(ego - 1j * (radius_m + 4), np.zeros(len(ego)), parts)


def street(rng: Rng, setting: Setting) -> World:
    """Build parked rows, a reversing car, slow traffic, walkers and perhaps a bridge."""
    road, times = _Road(), setting.times
    ego = rng.uniform(3, 16) * setting.ego_moves * (times - times.mean()) + 0j
    parts = [
        _reversing_car(rng, setting, road, rng.uniform(-20, 20) + 1j * rng.choice([-8, 12])),
        _standing(rng, setting, road, {"bus": 0.5, "truck": 0.3, "trailer": 0.2}, 2, -14.0),
        _standing(rng, setting, road, {"car": 1.0}, 14, -3.6),
        _standing(rng, setting, road, _MOTOR_TRAFFIC, 8, 7.6),
        _lane(rng, setting, road, ego, LANE_M, rng.choice([-1, 1]) * rng.uniform(2, 17)),
    ]
    for _ in range(rng.integers(3)):
        parts.append(_group(rng, setting, rng.uniform(-25, 25) + 18j, np.pi * rng.integers(2)))
    if rng.random() < 0.5:
        bridge = _Road(0.0, rng.uniform(-15, 15), np.pi / 2 * rng.integers(2), rng.uniform(5, 9))
        parts.append(_lane(rng, setting, bridge, 0 * ego, LANE_M, rng.uniform(3, 25)))
        # The hardest case: objects that stay right above others.
        twins = parts[rng.integers(2, 5)]
        shift = np.zeros(7)
        shift[:3] = *rng.normal(0, 0.7, 2) * (rng.random() < 0.5), bridge.height_m
        parts.append(twins.with_(geometry=twins.geometry + shift))
    return World(*road.locate(ego), parts)


def _lane(
    rng: Rng,
    setting: Setting,
    road: _Road,
    ego: np.ndarray,
    left_m: float,
    velocity_mps: float,
) -> Boxes:
    """A convoy that passes the ego, or a stream that fills its range throughout."""
    times, speed, direction = setting.times, abs(velocity_mps), np.sign(velocity_mps)
    spacing = np.exp(rng.uniform(np.log(MIN_SPACING_M), np.log(120)))
    if rng.random() < 0.35:  # near a frame's travel, where the nearest box is another car's
        spacing = max(speed * times[1] * rng.uniform(0.5, 2.5), MIN_SPACING_M)
    passing = direction * ego.real - speed * times  # the ego's place as the traffic sees it
    if np.isfinite(setting.range_m) and rng.random() < 0.45:
        count = int((np.ptp(passing) + 2 * setting.range_m) / spacing) + 1
        middle = passing.mean()
    else:
        count = int(rng.integers(1, 9))
        middle = passing[rng.integers(len(times)) if np.isfinite(setting.range_m) else 0]
    classes = _classes(rng, _MOTOR_TRAFFIC if rng.random() < 0.5 else {"car": 1.0}, count)
    lengths = _SIZES_M[classes, 0]
    touching = (lengths + np.roll(lengths, 1)) / 2
    uneven = rng.lognormal(0, rng.choice([0.0, 0.1, 0.45]), count)
    gaps = np.maximum(spacing * uneven, np.maximum(touching + 5, MIN_SPACING_M))
    starts = -np.cumsum(gaps)  # the leader first
    starts += middle - starts.mean() + spacing * rng.uniform(-0.5, 0.5)
    along, aside = starts[:, None] + speed * times, np.zeros((count, len(times)))
    if not setting.tidy:
        room = (gaps - touching).min()
        along += _sway(rng, times, count, min(0.15 * room, 0.25 * speed, 4.0))
        aside += _sway(rng, times, count, min(0.25, 0.02 * speed))
        if rng.random() < 0.3:
            along -= _braking(rng, times, count, speed, 0.5 * room)
        changes = rng.choice([-1, 0, 1], (count, 1), p=[0.06, 0.88, 0.06]) * (speed > 8)
        phase = (times - rng.uniform(-2, times[-1], (count, 1))) / rng.uniform(2.5, 6, (count, 1))
        aside += changes * LANE_M * (1 - np.cos(np.pi * phase.clip(0, 1))) / 2
    # The floor keeps a vehicle that has stopped from turning on the spot.
    forward = np.maximum(np.gradient(along, times, axis=1), 4.0)
    yaw = np.arctan2(np.gradient(aside, times, axis=1), direction * forward)
    return _objects(rng, setting, road, classes, direction * along + 1j * (left_m + aside), yaw)


def _braking(rng: Rng, times: np.ndarray, count: int, speed: float, room_m: float) -> np.ndarray:
    """(count, F) metres lost by braking. Each follower reacts later, but within its room."""
    drop, deceleration = speed * rng.uniform(0.2, 0.9), rng.uniform(1.5, 7)
    delays = (np.arange(count)[:, None] - count // 2) * min(room_m / drop, 1.0)
    since = np.maximum(times - rng.uniform(0, 0.8 * times[-1]) - delays, 0)
    slowing = np.minimum(since, drop / deceleration)
    return deceleration * slowing**2 / 2 + drop * (since - slowing)


def _sway(rng: Rng, times: np.ndarray, count: int, most_m: float) -> np.ndarray:
    amplitude, pace, phase = rng.random((3, count, 1))
    return most_m * amplitude * np.sin((0.2 + 0.5 * pace) * times + 2 * np.pi * phase)


def _group(rng: Rng, setting: Setting, meeting: complex, heading: float) -> Boxes:
    """People who keep together, and pass `meeting` at some time. A few ride bicycles."""
    times, count = setting.times, rng.choice([1, 2, 3, 4, 5], p=[0.2, 0.45, 0.2, 0.1, 0.05])
    name = "bicycle" if rng.random() < setting.cycling else "pedestrian"
    kind = NUSCENES_KINDS.all[NUSCENES_KINDS.names.index(name)]
    speed = kind.speed_mps * rng.choice([0, 1, 2.2], p=[0.15, 0.77, 0.08])
    if setting.tidy:
        path = speed * rng.uniform(0.6, 1.4) * times * np.exp(1j * heading)
        yaw = np.full(len(times), heading)
    else:
        path, yaw = wander(rng, times, speed, heading)
    gaps = rng.uniform(setting.closest_m, setting.closest_m + 0.55, count)
    offsets = 1j * np.cumsum(gaps + 0.4 * (name == "bicycle"))
    if name == "pedestrian" and rng.random() < 0.3:  # in file, or at a slant
        offsets *= np.exp(1j * rng.choice([np.pi / 2, rng.uniform(-1, 1)]))
    offsets = (offsets - offsets.mean())[:, None]
    if not setting.tidy:
        offsets = offsets + _sway(rng, times, count, 0.1)
    places = meeting + path - path[rng.integers(len(times))] + offsets * np.exp(1j * yaw)
    return _objects(rng, setting, _Road(), _classes(rng, {name: 1.0}, count), places, yaw)


def _standing(
    rng: Rng,
    setting: Setting,
    road: _Road,
    shares: dict[str, float],
    most: int,
    left_m: float,
) -> Boxes:
    """A parked row: nose to tail or, if all are cars, perhaps side by side."""
    count = int(rng.integers(1, most + 1))
    classes = _classes(rng, shares, count)
    abreast = len(shares) == 1 and rng.random() < 0.35
    untidy = rng.random(count) * (not setting.tidy)
    slots = _SIZES_M[classes, int(abreast)] * 1.1 + rng.uniform(0.4, 1.5) + 6 * untidy**6
    along = np.cumsum(slots) - slots / 2 - slots.sum() / 2 + rng.uniform(-25, 25)
    yaw = np.pi * (abreast / 2 + (rng.random(count) < rng.choice([0, 0.3, 1]))) + 0.06 * untidy
    return _objects(rng, setting, road, classes, (along + 1j * left_m)[:, None], yaw[:, None])


def _reversing_car(rng: Rng, setting: Setting, road: _Road, start: complex) -> Boxes:
    """It backs throughout, or pulls away backwards from rest or from driving forwards."""
    times, speed = setting.times, -rng.uniform(0.7, 5)
    speeds, curvature = np.full(len(times), speed), 0.0
    if not setting.tidy:
        since = times - rng.uniform(-2, 0.6 * times[-1])
        speeds = np.interp(since, [-2, 0, 0.5, 3], [rng.choice([0, 3]), 0, 0, speed])
        curvature = rng.normal(0, 0.04)
    travelled = np.cumsum(speeds * np.diff(times, prepend=0))
    way = _Road(curvature, start, np.pi * rng.integers(2))
    places, yaw = way.locate(travelled[None] + 0j)
    return _objects(rng, setting, road, _classes(rng, {"car": 1.0}, 1), places, yaw)


def _classes(rng: Rng, shares: dict[str, float], count: int) -> np.ndarray:
    return rng.choice(
        [NUSCENES_KINDS.names.index(name) for name in shares], count, p=list(shares.values())
    )


def _objects(
    rng: Rng,
    setting: Setting,
    road: _Road,
    classes: np.ndarray,
    places: np.ndarray,
    yaw: np.ndarray,
) -> Boxes:
    """Boxes from places and yaws on the road, which broadcast to (objects, frames)."""
    count, frames = len(classes), len(setting.times)
    points, direction = road.locate(np.broadcast_to(places, (count, frames)))
    sizes = _SIZES_M[classes] * rng.lognormal(0, 0.07, (1 if setting.tidy else count, 3))
    geometry = np.empty((count, frames, 7))
    geometry[..., :2] = as_xy(points)
    geometry[..., 2] = road.height_m + sizes[:, 2:] / 2
    geometry[..., 3:6] = sizes[:, None]
    geometry[..., 6] = wrap(direction + yaw)
    return Boxes.of(
        geometry,
        np.repeat(classes, frames),
        velocities=as_xy(np.gradient(points, setting.times, axis=1).ravel()),
        frames=np.tile(np.arange(frames), count),
    )


class _Pace:
    """Progress along a way, with stops of several seconds and smooth changes of speed."""

    def __init__(self, rng: Rng, limit_mps: float) -> None:
        self._times = np.arange(-30, 50, 0.1)
        knots = -32 + np.cumsum(rng.uniform(2, 4, 45) + limit_mps / 6)
        phases = np.cumsum(rng.random(len(knots)) < 0.5)
        goes = (rng.random(len(knots) + 1) > rng.uniform(0, 0.6))[phases]
        speeds = np.interp(self._times, knots, limit_mps * rng.uniform(0.7, 1.1, len(knots)) * goes)
        metres = np.cumsum(np.convolve(speeds, np.full(15, 0.1 / 15), "same"))
        self._metres = metres - np.interp(0, self._times, metres)

    def metres(self, times: np.ndarray) -> np.ndarray:
        """Return the distance gone since time zero at each of the times, in seconds."""
        return np.interp(times, self._times, self._metres)


def _queue(
    rng: Rng,
    setting: Setting,
    road: _Road,
    pace: _Pace,
    left_m: float,
    traffic: float,
    with_ego: bool = False,
) -> Boxes:
    """Each vehicle does what the one ahead did a moment ago, and stops a short gap behind it."""
    times, count = setting.times, 1 + min(rng.poisson(3 * traffic), 12)
    classes = _classes(rng, _MIXED_TRAFFIC if setting.mixed else _TRAFFIC, count + 1)
    lengths = _SIZES_M[classes, 0]
    gaps = 1.1 * (lengths + np.roll(lengths, 1)) / 2 + rng.uniform(1, 4, count + 1)
    delays, behind = np.cumsum(0.8 + rng.exponential(1.2, count + 1)), np.cumsum(gaps)
    own = rng.integers(count + 1)  # the place in the queue that `pace` describes
    along = pace.metres(times - (delays - delays[own])[:, None]) - (behind - behind[own])[:, None]
    if not with_ego:
        along += rng.uniform(-40, 40) - along[own, len(times) // 2] * rng.random()
    # A driver wanders within the lane, or changes it, only while moving.
    weave = np.sin(along / rng.uniform(12, 40, (count + 1, 1)) + rng.uniform(0, 7, (count + 1, 1)))
    change = np.tanh((along - rng.uniform(-50, 150, (count + 1, 1))) / 12)
    sides = rng.choice([-1, 0, 1], (count + 1, 1), p=[0.07, 0.86, 0.07])
    aside = 0.3 * weave + sides * LANE_M * (1 + change) / 2
    yaw = np.arctan2(np.gradient(aside, axis=1), np.gradient(along, axis=1) + 1e-6)
    places = along + _sway(rng, times, count + 1, 0.05) + 1j * (left_m + aside)
    others = np.arange(count + 1) != own
    return _objects(rng, setting, road, classes[others], places[others], yaw[others])


def _turn(rng: Rng, metres: np.ndarray, heading: float) -> tuple[np.ndarray, np.ndarray]:
    """The path and the yaw of a vehicle that takes one corner on its way."""
    share = (metres - rng.uniform(-5, 0.8 * metres[-1])) / rng.uniform(12, 35)
    angle = rng.choice([-1, 1]) * rng.normal(np.pi / 2, 0.35)
    yaw = heading + angle * (1 - np.cos(np.pi * share.clip(0, 1))) / 2
    halfway = yaw - np.diff(yaw, prepend=yaw[0]) / 2
    return np.cumsum(np.diff(metres, prepend=0) * np.exp(1j * halfway)), yaw
