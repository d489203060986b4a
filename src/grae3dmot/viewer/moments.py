"""What each frame shows: the tracks, their trails and their errors, and in which colours."""

import colorsys
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from grae3dmot.core.boxes import IGNORED, NO_POINTS, Boxes, sensors_in
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import yaw_of
from grae3dmot.evaluation.metrics.clear import Matcher
from grae3dmot.evaluation.names import object_name, track_name

Colour = tuple[int, int, int]
EGO_COLOUR = (255, 255, 255)
LABEL_COLOUR = (120, 126, 138)
FOLLOWED_COLOURS = {"object": (255, 255, 255), "track": (255, 240, 0)}
ERROR_COLOURS = {
    "miss": (255, 72, 72),
    "false track": (255, 176, 32),
    "identity switch": (255, 64, 255),
}
SENSOR_COLOURS = (  # none is a track's green or blue
    (255, 150, 90),
    (185, 140, 255),
    (240, 230, 150),
    (255, 150, 200),
    (200, 200, 200),
    (170, 110, 70),
    (200, 60, 110),
    (140, 140, 60),
)
_UNNAMED = "detections"  # for those of a lone sensor
_TRAIL_S = 3.0


def colour_of(identity: int) -> Colour:
    """Greens and blues, which leaves the warm colours to errors."""
    hue = 0.22 + 0.4 * (identity * 0.618034 % 1)
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.35 + 0.2 * (identity % 3), 1.0)
    return int(red * 255), int(green * 255), int(blue * 255)


@dataclass(frozen=True)
class Focus:
    """The part of a scene to show, and the ids of what to follow in it."""

    span_s: tuple[float, float] = (0.0, np.inf)
    track: int | None = None
    object: int | None = None

    @property
    def follows(self) -> bool:
        """Whether there is a track or an object to keep in the middle."""
        return self.track is not None or self.object is not None

    def shows(self, times_s: np.ndarray) -> np.ndarray:
        """Mask the times, in seconds since the scene's first frame, that lie in the span."""
        return (self.span_s[0] <= times_s) & (times_s <= self.span_s[1])

    def followed(self, scene: Scene, tracks: Boxes) -> dict[str, tuple[str, Boxes]]:
        """The name and the boxes of the object and of the track."""
        followed = {}
        if self.object is not None and (labels := scene.labels) is not None:
            followed["object"] = object_name(scene, self.object), labels[labels.ids == self.object]
        if self.track is not None:
            followed["track"] = track_name(scene, self.track), tracks[tracks.ids == self.track]
        return followed


WHOLE = Focus()


@dataclass
class FrameView:
    """All that is drawn of one frame, in the world frame and in metres."""

    time_s: float
    ego: np.ndarray  # (0 or 1, 7)
    tracks: Boxes
    names: list[str]  # of the tracks
    trails: dict[int, list[np.ndarray]]
    errors: dict[str, Boxes]
    labels: Boxes  # only when something is followed
    followed: dict[str, tuple[str, np.ndarray]]  # its caption and (0 or 1, 7) box
    sensors: dict[str, Colour]  # the same in every frame
    detections: dict[str, np.ndarray]  # (N, 7) by sensor, if the scene has any
    seen_by: list[tuple[str, ...]]  # for each track, the sensors that saw it last


def moments(scene: Scene, tracks: Boxes, focus: Focus = WHOLE) -> Iterator[FrameView]:
    """Yield what each frame in the focus's span shows."""
    labels = ((focus.follows and scene.labels) or Boxes.of()).by_frame(len(scene))
    followed, shown = focus.followed(scene, tracks), focus.shows(scene.times_s)
    errors = {
        name: boxes.by_frame(len(scene)) for name, boxes in find_errors(scene, tracks).items()
    }
    detected = scene.detections.in_frame_order().by_frame(len(scene))
    bits = {name: 1 << index for index, name in enumerate(scene.sensor_names)}
    bits = bits or ({_UNNAMED: 0} if len(scene.detections) else {})
    of_tracks = scene.meta.get("track_sensors", [])
    sensors = dict(zip(sorted({*bits, *of_tracks}), cycle(SENSOR_COLOURS)))
    past: dict[int, deque[tuple[float, np.ndarray]]] = defaultdict(deque)
    for frame, (time, boxes) in enumerate(
        zip(scene.times_s, tracks.by_frame(len(scene)), strict=True)
    ):
        for identity, centre in zip(boxes.ids.tolist(), boxes.geometry[:, :3], strict=True):
            past[identity].append((time, centre))
            while past[identity][0][0] < time - _TRAIL_S:
                past[identity].popleft()
        if not shown[frame]:
            continue
        ego = np.zeros((0, 7))
        if scene.poses is not None:
            pose = scene.poses[frame]
            ego = np.array([[*pose[:3, 3], 4.6, 1.9, 1.6, yaw_of(pose)]])
        trails = {i: [centre for _, centre in past[i]] for i in boxes.ids.tolist()}
        # Our nuScenes ids start with their scene's name.
        names = [track_name(scene, i).removeprefix(f"{scene.name}_") for i in trails]
        marks = {}
        for what, (name, own) in followed.items():
            now = own[own.frames == frame]
            state = scene.class_names[now.classes[0]] if len(now) else "not in this frame"
            marks[what] = f"{what} {name}: {state}", now.geometry
        wrong = {name: parts[frame] for name, parts in errors.items()}
        found = detected[frame]
        by_sensor = {name: found.geometry[found.sensor_bits == bit] for name, bit in bits.items()}
        seen_by = [sensors_in(own, of_tracks) for own in boxes.sensor_bits.tolist()]
        yield FrameView(
            time,
            ego,
            boxes,
            names,
            trails,
            wrong,
            labels[frame],
            marks,
            sensors,
            by_sensor,
            seen_by,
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
