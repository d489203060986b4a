"""The recent past of /tf and /tf_static, and the pose of one frame in another at a given time."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.spatial.geometry import make_poses
from grae3dmot.formats.ros.objects import frame_name, stamp_ns, wxyz, xyz

SECOND = 10**9
LONGEST_GAP_NS = 10 * SECOND  # between two samples; tf2 keeps no more either
REACH_NS = SECOND // 5  # how far the motion is carried on beyond the first and last sample
_KEPT_NS = 3 * LONGEST_GAP_NS  # by the time of arrival
_WORLDS = ("odom", "map", "world")  # odom drifts, but the others jump, and that breaks tracks


class NoTransform(GraeError):
    """It may yet arrive."""


@dataclass
class _Link:
    """A child's pose in its parent. A sample is x, y, z and the quaternion's w, x, y, z."""

    parent: str
    child: str
    moves: bool
    stamps: list[int] = field(default_factory=list)  # rising
    samples: list[tuple[float, ...]] = field(default_factory=list)
    arrivals: list[int] = field(default_factory=list)

    def add(self, stamp: int, sample: tuple[float, ...], now_ns: int) -> None:
        same = slice(bisect_left(self.stamps, stamp), bisect_right(self.stamps, stamp))
        self.stamps[same], self.samples[same], self.arrivals[same] = [stamp], [sample], [now_ns]
        while len(self.stamps) > 2 and self.arrivals[1] < now_ns - _KEPT_NS:
            del self.stamps[0], self.samples[0], self.arrivals[0]

    def at(self, stamp: int, reach_ns: int | None) -> np.ndarray:
        stamps = self.stamps
        if not self.moves:
            return np.array(self.samples[0])
        nearest = min(max(stamp, stamps[0]), stamps[-1])
        if reach_ns is None:
            stamp = nearest
        elif abs(stamp - nearest) > reach_ns:
            end = "starts" if stamp < nearest else "ends"
            raise self._missing(stamp, f"it {end} at {seconds(nearest)}")
        # Beyond an end, by the motion over an equally long time within it.
        low, high = sorted((nearest, 2 * nearest - stamp))
        before = max(bisect_right(stamps, low) - 1, 0)
        after = min(bisect_left(stamps, high), len(stamps) - 1)
        if before == after:
            return np.array(self.samples[before])
        gap = stamps[after] - stamps[before]
        if reach_ns is not None and gap > LONGEST_GAP_NS:
            raise self._missing(stamp, f"it has a gap of {gap / SECOND:.1f} s there")
        return _between(self.samples[before], self.samples[after], (stamp - stamps[before]) / gap)

    def _missing(self, stamp: int, cause: str) -> NoTransform:
        return NoTransform(
            f"/tf has no transform between '{self.parent}' and '{self.child}' "
            f"at {seconds(stamp)}: {cause}"
        )


class Transforms:
    def __init__(self) -> None:
        self._links: dict[tuple[str, str], _Link] = {}
        self._routes: dict[str, dict[str, list[_Link]]] = {}

    def add(self, message: Any, static: bool, now_ns: int) -> None:
        """Take a TFMessage. As in tf2, a transform with a NaN or without a rotation is ignored."""
        for item in message.transforms:
            sample = *xyz(item.transform.translation), *wxyz(item.transform.rotation)
            if not (math.isfinite(sum(sample)) and any(sample[3:])):
                continue
            ends = frame_name(item.header.frame_id), frame_name(item.child_frame_id)
            if (link := self._links.get(ends)) is None or (not static and not link.moves):
                link = self._links[ends] = _Link(*ends, not static)
                self._routes.clear()
            if static != link.moves:
                link.add(0 if static else stamp_ns(item.header), sample, now_ns)

    def forget_motion(self) -> None:
        self._links = {ends: link for ends, link in self._links.items() if not link.moves}
        self._routes.clear()

    def pose(self, target: str, frame: str, stamp: int, reach_ns: int | None) -> np.ndarray:
        """4×4, `target` from `frame`. With no `reach_ns`, the nearest known pose will do."""
        pose, here = np.eye(4), target
        for link in self.route(target, frame):
            sample = link.at(stamp, reach_ns)[None]
            step = make_poses(sample[:, :3], sample[:, 3:])[0]
            down = link.parent == here
            pose = pose @ (step if down else np.linalg.inv(step))
            here = link.child if down else link.parent
        return pose

    def route(self, target: str, frame: str) -> list[_Link]:
        if (route := self._reached_from(target).get(frame)) is None:
            known = listing((f"{parent} → {child}" for parent, child in self._links), 8)
            raise NoTransform(
                f"no transform connects '{frame}' with '{target}'; "
                f"/tf and /tf_static hold {known or 'none'}"
            )
        return route

    def connects(self, target: str, frame: str) -> bool:
        return frame in self._reached_from(target)

    def moves(self, target: str, frame: str) -> bool:
        return any(link.moves for link in self._reached_from(target).get(frame, ()))

    def world_of(self, frame: str) -> str:
        """The frame to track in, as far as is known, for boxes in this one."""
        if is_world(frame):
            return frame
        above, parents = [frame], {child: parent for parent, child in self._links}
        while parents.get(above[-1], frame) not in above:
            above.append(parents[above[-1]])
        if moving := [name for name in above if self.moves(name, frame)]:
            named = moving  # an odom that is fixed to the robot is no world
        else:  # and a world that is not connected shows that a transform is missing
            named = above + [link.parent for link in self._links.values() if link.moves]
        worlds = (name for world in _WORLDS for name in named if name.split("/")[-1] == world)
        return next(worlds, above[-1])

    def _reached_from(self, start: str) -> dict[str, list[_Link]]:
        if start not in self._routes:
            routes, queue = self._routes.setdefault(start, {start: []}), [start]
            for here in queue:
                for ends, link in self._links.items():
                    if here in ends and (there := ends[ends[0] == here]) not in routes:
                        routes[there] = [*routes[here], link]
                        queue.append(there)
        return self._routes[start]


def is_world(frame: str) -> bool:
    return frame.split("/")[-1] in _WORLDS


def seconds(stamp: int) -> str:
    return f"{stamp / SECOND:.3f} s"


def _between(first: tuple[float, ...], second: tuple[float, ...], share: float) -> np.ndarray:
    """At a steady speed and rate of turn, the short way round. `share` may lie outside [0, 1]."""
    start, end = np.array(first), np.array(second)
    a, b = (sample[3:] / np.linalg.norm(sample[3:]) for sample in (start, end))
    angle = max(math.acos(min(abs(a @ b), 1.0)), 1e-9)
    turn = math.sin((1 - share) * angle) * a + math.sin(share * angle) * math.copysign(1, a @ b) * b
    return np.concatenate([start[:3] + share * (end[:3] - start[:3]), turn])
