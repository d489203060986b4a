"""What each frame shows: the tracks, their trails and their errors, and in which colours."""

import colorsys
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from grae3dmot.core.boxes import IGNORED, NO_POINTS, Boxes
from grae3dmot.core.geometry import yaw_of
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.nuscenes_matching import Matcher

Colour = tuple[int, int, int]
EGO_COLOUR = (255, 255, 255)
ERROR_COLOURS = {
    "miss": (255, 72, 72),
    "false track": (255, 176, 32),
    "identity switch": (255, 64, 255),
}
_TRAIL_S = 3.0


def colour_of(identity: int) -> Colour:
    """Greens and blues, which leaves the warm colours to errors."""
    hue = 0.22 + 0.4 * (identity * 0.618034 % 1)
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.35 + 0.2 * (identity % 3), 1.0)
    return int(red * 255), int(green * 255), int(blue * 255)


@dataclass
class Moment:
    time_s: float
    ego: np.ndarray  # (0 or 1, 7)
    tracks: Boxes
    trails: dict[int, list[np.ndarray]]
    errors: dict[str, Boxes]


def moments(scene: Scene, tracks: Boxes) -> Iterator[Moment]:
    errors = {
        name: boxes.by_frame(len(scene)) for name, boxes in find_errors(scene, tracks).items()
    }
    past: dict[int, deque[tuple[float, np.ndarray]]] = defaultdict(deque)
    for frame, (time, boxes) in enumerate(
        zip(scene.times_s, tracks.by_frame(len(scene)), strict=True)
    ):
        for identity, centre in zip(boxes.ids.tolist(), boxes.geometry[:, :3], strict=True):
            past[identity].append((time, centre))
            while past[identity][0][0] < time - _TRAIL_S:
                past[identity].popleft()
        ego = np.zeros((0, 7))
        if scene.poses is not None:
            pose = scene.poses[frame]
            ego = np.array([[*pose[:3, 3], 4.6, 1.9, 1.6, yaw_of(pose)]])
        trails = {i: [centre for _, centre in past[i]] for i in boxes.ids.tolist()}
        yield Moment(
            time, ego, boxes, trails, {name: parts[frame] for name, parts in errors.items()}
        )


def find_errors(scene: Scene, tracks: Boxes) -> dict[str, Boxes]:
    """By centres within 2 m, whatever the data set. Empty without labels."""
    if scene.labels is None:
        return {}
    matcher = Matcher([scene.labels], [tracks], len(scene.class_names))
    (matched,), (switched,) = matcher.match(np.full((1, matcher.group_count), -np.inf))
    false = np.ones(len(tracks), bool)
    false[matcher.track[matched[matched >= 0]]] = False
    missed = (matched < 0) & ~matcher.labels.flagged(NO_POINTS | IGNORED)
    found = matcher.labels[missed], matcher.tracks[false], matcher.labels[switched]
    return {name: boxes.in_frame_order() for name, boxes in zip(ERROR_COLOURS, found, strict=True)}
