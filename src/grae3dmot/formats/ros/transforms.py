"""The recent past of /tf and /tf_static, and the pose of one frame in another at a given time.

The rules are those of tf2's `BufferCore`: a frame has one parent at a time, and a static transform
replaces what went before. Unlike tf2, it does not interpolate across a hole in the samples.
"""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.spatial.geometry import make_poses
from grae3dmot.formats.ros.objects import frame_name, stamp_ns, wxyz, xyz

SECOND = 10**9
LONGEST_GAP_NS = 10 * SECOND  # between two samples; tf2 keeps no more either
REACH_NS = SECOND // 5  # how far the motion is carried on beyond the first and last sample
_KEPT_NS = 3 * LONGEST_GAP_NS  # by arrival: a message's wait in a bag, a pause, and as much again
_HOLE_NS = SECOND  # braking at 4 m/s², interpolation across it is 0.5 m off
_HOLE_STEPS = 3  # usual steps of a link; a slow publisher may skip a sample or two
_STILL = (0.2,) * 3 + (0.003,) * 4  # a change of pose that moves a box at 30 m by about 0.2 m
_NORM_TOLERANCE = 0.01  # of a quaternion's squared length, as in tf2
_JUMP_M = 1.0  # about the step at which a pedestrian's track breaks
_HARDEST_BRAKING_MPS2 = 10.0  # what tyres allow
_WORLDS = ("odom", "map", "world")  # odom drifts, but the others jump, and that breaks tracks

# Called with what happened, as the end of a sentence that starts with "3 messages", and a detail.
Note = Callable[[str, str], object]
_Pose = tuple[float, ...]  # x, y, z and the quaternion's w, x, y, z


class NoTransform(GraeError):
    """A frame cannot be placed at some time, though its transform may yet arrive."""


class LookupTime(NamedTuple):
    """A message's stamp, and its arrival by `Transforms.tick`, in ns. By default, the latest."""

    stamp: int = 2**63
    arrival: int = 2**63


_LATEST = LookupTime()


class _StampedPose(NamedTuple):
    stamp: int
    arrival: int
    parent: str
    pose: _Pose


_stamp_of = attrgetter("stamp")


@dataclass
class _Link:
    """A frame's poses in its parent, from the arrival `since` until another link replaces it."""

    child: str
    moves: bool
    since: int
    samples: list[_StampedPose] = field(default_factory=list)  # by rising stamp
    jumps: deque[tuple[int, float]] = field(default_factory=lambda: deque(maxlen=100))  # stamp, m
    just_jumped: bool = False  # then the last two samples tell no speed

    def add(self, sample: _StampedPose) -> None:
        samples = self.samples
        if len(samples) > 1 and sample.stamp > samples[-1].stamp:
            metres = 0.0 if self.just_jumped else _jump_m(samples[-2], samples[-1], sample)
            self.just_jumped = metres > 0
            if self.just_jumped:
                self.jumps.append((sample.stamp, metres))
        start = bisect_left(samples, sample.stamp, key=_stamp_of)
        samples[start : bisect_right(samples, sample.stamp, start, key=_stamp_of)] = [sample]
        while len(samples) > 2 and samples[1].arrival < sample.arrival - _KEPT_NS:
            del samples[0]

    def last_until(self, stamp: int) -> _StampedPose:
        return self.samples[max(bisect_right(self.samples, stamp, key=_stamp_of) - 1, 0)]

    def at(self, stamp: int, reach_ns: int | None) -> _Pose:
        samples, held = self.samples, self.last_until(stamp)
        if not self.moves:
            return held.pose
        nearest = min(max(stamp, samples[0].stamp), samples[-1].stamp)
        if reach_ns is None:
            stamp = nearest
        elif abs(stamp - nearest) > reach_ns:
            end = "starts" if stamp < nearest else "ends"
            raise self._missing(stamp, f"it {end} at {seconds(nearest)}")
        # Beyond an end, by the motion over an equally long time within it.
        low, high = sorted((nearest, 2 * nearest - stamp))
        before = self.last_until(low)
        after = samples[min(bisect_left(samples, high, key=_stamp_of), len(samples) - 1)]
        gap = after.stamp - before.stamp
        if reach_ns is not None and self._is_hole(before, after):
            raise self._missing(stamp, f"it has a gap of {gap / SECOND:.1f} s there")
        if not gap or before.parent != after.parent:
            return held.pose
        return _between(before.pose, after.pose, (stamp - before.stamp) / gap)

    def _is_hole(self, before: _StampedPose, after: _StampedPose) -> bool:
        """Whether samples are missing between these two, while the frame moved."""
        gap = after.stamp - before.stamp
        if gap <= _HOLE_NS or (abs(np.subtract(before.pose, after.pose)) < _STILL).all():
            return gap > LONGEST_GAP_NS
        usual = median_low(b.stamp - a.stamp for a, b in pairwise(self.samples))
        return gap > min(_HOLE_STEPS * usual, LONGEST_GAP_NS)

    def _missing(self, stamp: int, cause: str) -> NoTransform:
        return NoTransform(
            f"/tf has no transform between '{self.last_until(stamp).parent}' and '{self.child}' "
            f"at {seconds(stamp)}: {cause}"
        )


class Transforms:
    """A tree of frames over time. `note` is told of ignored transforms and of jumps."""

    def __init__(self, note: Note = lambda *_: None) -> None:
        self.note = note
        self._links: dict[str, list[_Link]] = {}  # each child's, by arrival
        self._clock, self._last_ns = 0, 0
        self._ignored = ""

    def tick(self, now_ns: int) -> int:
        """Return the arrival of a message that comes now, on a rising clock that skips pauses."""
        self._clock += min(max(now_ns - self._last_ns, 1), LONGEST_GAP_NS)
        self._last_ns = max(self._last_ns, now_ns)
        return self._clock

    def add(self, message: Any, static: bool, now_ns: int) -> None:
        """Take a TFMessage that arrives at `now_ns`, but for the transforms that tf2 ignores."""
        arrival = self.tick(now_ns)
        for item in message.transforms:
            pose = *xyz(item.transform.translation), *wxyz(item.transform.rotation)
            parent, child = frame_name(item.header.frame_id), frame_name(item.child_frame_id)
            if fault := _fault(parent, child, pose):
                self._ignored = f"'{parent}' → '{child}' {fault}"
                self.note("hold a transform that is ignored, as in tf2", self._ignored)
                continue
            sample = _StampedPose(0 if static else stamp_ns(item.header), arrival, parent, pose)
            links = self._links.setdefault(child, [])
            if static or not (links and links[-1].moves):
                links.append(_Link(child, not static, arrival))
            links[-1].add(sample)
            while len(links) > 1 and links[1].since < arrival - _KEPT_NS:
                del links[0]

    def set_back(self, stamp: int) -> None:
        """Forget the motion that arrived before the clock was set back to `stamp`, in ns."""
        for child, (*_, link) in list(self._links.items()):
            if link.moves:
                end = max((s.arrival for s in link.samples if s.stamp > stamp + SECOND), default=0)
                link.samples = [sample for sample in link.samples if sample.arrival > end]
                link.jumps.clear()
            if not link.samples:
                del self._links[child]

    def preload(self, other: "Transforms") -> None:
        """Start with the static transforms that `other` has, since they may be recorded late."""
        for child, (first, *_) in other._links.items():
            if not first.moves:
                self._links[child] = [first]

    def pose(self, target: str, frame: str, time: LookupTime, reach_ns: int | None) -> np.ndarray:
        """Return the 4×4 `target` from `frame`. With no `reach_ns`, the nearest pose will do."""
        pose = np.eye(4)
        for link, down in self.route(target, frame, time):
            step = _matrix(link.at(time.stamp, reach_ns))
            pose = pose @ (step if down else np.linalg.inv(step))
            while link.jumps and link.jumps[0][0] <= time.stamp:
                stamp, metres = link.jumps.popleft()
                self.note(
                    "follow a jump of the localisation, at which tracks may change their ids",
                    f"'{link.child}' jumps by {metres:.1f} m in '{link.last_until(stamp).parent}' "
                    f"at {seconds(stamp)}; track in a frame that does not jump, such as odom",
                )
        return pose

    def route(
        self, target: str, frame: str, time: LookupTime = _LATEST
    ) -> list[tuple[_Link, bool]]:
        """Return the links from `target` to `frame`, each with whether it leads to its child."""
        if (route := self._route(target, frame, time)) is None:
            ends = (f"{self._parent(child, time)} → {child}" for child in self._links)
            raise NoTransform(
                f"no transform connects '{frame}' with '{target}'; "
                f"/tf and /tf_static hold {listing(ends, 8) or 'none'}"
                + (self._ignored and f", and {self._ignored}")
            )
        return route

    def connects(self, target: str, frame: str, time: LookupTime = _LATEST) -> bool:
        """Tell whether the two frames are in one tree."""
        return self._route(target, frame, time) is not None

    def moves(self, target: str, frame: str, time: LookupTime = _LATEST) -> bool:
        """Tell whether the two frames are connected, and not by static transforms alone."""
        return any(link.moves for link, _ in self._route(target, frame, time) or ())

    def world_of(self, frame: str) -> str:
        """Return the frame to track in, as far as is known, for boxes in this one."""
        if is_world(frame):
            return frame
        above = self._ancestry(frame, _LATEST)
        if moving := [name for name in above if self.moves(name, frame)]:
            named = moving  # an odom that is fixed to the robot is no world
        else:  # and a world that is not connected shows that a transform is missing
            named = above + [
                self._parent(c, _LATEST) for c, of in self._links.items() if of[-1].moves
            ]
        worlds = (name for world in _WORLDS for name in named if name.split("/")[-1] == world)
        return next(worlds, above[-1])

    def _link(self, child: str, time: LookupTime) -> _Link:
        links = self._links[child]
        return next((link for link in reversed(links) if link.since <= time.arrival), links[0])

    def _parent(self, child: str, time: LookupTime) -> str:
        return self._link(child, time).last_until(time.stamp).parent

    def _ancestry(self, frame: str, time: LookupTime) -> list[str]:
        """The frame, its parent and so on, up to the root or to the end of a loop."""
        names = [frame]
        while names[-1] in self._links and (parent := self._parent(names[-1], time)) not in names:
            names.append(parent)
        return names

    def _route(self, target: str, frame: str, time: LookupTime) -> list[tuple[_Link, bool]] | None:
        up, down = self._ancestry(target, time), self._ancestry(frame, time)
        if (top := next((name for name in down if name in up), None)) is None:
            return None
        return [(self._link(child, time), False) for child in up[: up.index(top)]] + [
            (self._link(child, time), True) for child in reversed(down[: down.index(top)])
        ]


def _fault(parent: str, child: str, pose: _Pose) -> str:
    """Why tf2 would ignore this transform; blank if it would not."""
    if not parent or not child or parent == child:
        return "does not name two frames"
    if not math.isfinite(sum(pose)):
        return "has a NaN or infinite value"
    length = math.hypot(*pose[3:])
    return f"has a quaternion of length {length:.3g}" * (
        abs(length * length - 1) >= _NORM_TOLERANCE
    )


def _jump_m(first: _StampedPose, second: _StampedPose, third: _StampedPose) -> float:
    """How far the third sample is from where the others lead, or 0 if a vehicle could do that."""
    earlier, step = (second.stamp - first.stamp) / SECOND, (third.stamp - second.stamp) / SECOND
    if first.parent != third.parent or not earlier / _HOLE_STEPS < step < earlier * _HOLE_STEPS:
        return 0.0
    ahead = [
        b + (b - a) * step / earlier for a, b in zip(first.pose[:3], second.pose[:3], strict=True)
    ]
    metres = math.dist(ahead, third.pose[:3])
    return metres * (metres > _JUMP_M + _HARDEST_BRAKING_MPS2 * step * (step + earlier) / 2)


def is_world(frame: str) -> bool:
    """Tell whether a frame is called odom, map or world, after any prefix."""
    return frame.split("/")[-1] in _WORLDS


def seconds(stamp: int) -> str:
    """Spell a stamp in ns as seconds, for a message to the user."""
    return f"{stamp / SECOND:.3f} s"


@lru_cache(64)  # a frame's boxes and its ego need the same links, and static ones never change
def _matrix(pose: _Pose) -> np.ndarray:
    return make_poses(np.array([pose[:3]]), np.array([pose[3:]]))[0]


@lru_cache(64)
def _between(first: _Pose, second: _Pose, share: float) -> _Pose:
    """At a steady speed and rate of turn, the short way round. `share` may lie outside [0, 1]."""
    start, end = np.array(first), np.array(second)
    a, b = (sample[3:] / np.linalg.norm(sample[3:]) for sample in (start, end))
    angle = max(math.acos(min(abs(a @ b), 1.0)), 1e-9)
    turn = math.sin((1 - share) * angle) * a + math.sin(share * angle) * math.copysign(1, a @ b) * b
    return *(start[:3] + share * (end[:3] - start[:3])).tolist(), *turn.tolist()
