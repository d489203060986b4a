"""Another format's boxes on nuScenes' samples, and in its map frame and classes."""

import re
from dataclasses import replace

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import Scene
from grae3dmot.formats import conversion
from grae3dmot.formats.conversion import (
    in_classes,
    is_beyond_range,
    nearest_frames,
    on_frames_of,
    sequence_text,
)
from grae3dmot.formats.interface import Adopter
from grae3dmot.formats.nuscenes.tables import CLASSES, UNTRACKED, read_tables
from grae3dmot.formats.source import Source

_TOKEN = re.compile(r"[0-9a-f]{32}")
_SLACK_US = 25_000  # half a turn of the lidar


def adopter(source: Source) -> Adopter:
    """Ready scenes for a results file. Those that know their sample tokens need no data set."""
    split = Split(source) if source.root or source.split else None

    def adopt(scene: Scene, boxes: Boxes) -> tuple[Scene, Boxes]:
        if split:
            scene, boxes = split.place(scene, boxes)
            scene.meta["split_tokens"] = split.tokens
        elif len(scene) and not (scene.frame_names and all(map(_TOKEN.match, scene.frame_names))):
            raise GraeError(
                f"{sequence_text(scene)}: nuScenes' results need each frame's sample token; give "
                "--root and --split, or a column sample_token. For another format, give --to"
            )
        if "detector" not in scene.meta:
            conversion.log.info("the output's 'meta' will say that only a lidar was used")
        if np.isnan(boxes.velocities).any():
            conversion.log.info("nuScenes needs a velocity, so an unknown one is written as 0")
        scene, boxes = in_classes(scene, boxes, [*CLASSES, *UNTRACKED], "nuscenes")
        if scene.meta.get("role") != "detections":
            for kind in np.unique(boxes.classes[boxes.classes >= len(CLASSES)]):
                name = scene.class_names[kind]
                conversion.log.warning("nuScenes tracks no %s, so those rows are left out", name)
            boxes = boxes[boxes.classes < len(CLASSES)]
        return replace(scene, key=scene.name), boxes

    return adopt


class Split:
    """The scenes of the source's split, in which those of another format are found."""

    def __init__(self, source: Source) -> None:
        self._source, self._taken = source, dict[str, str]()
        self._scenes = read_tables(*source.root_and_split("nuscenes"), False)
        self.tokens = [token for scene in self._scenes for token in scene.frame_names]

    def place(self, scene: Scene, boxes: Boxes) -> tuple[Scene, Boxes]:
        """Return the data set's scene of these tokens, this name or these times, with the boxes."""
        if not len(scene):
            return replace(scene, meta=scene.meta.copy()), boxes
        named = [one for one in self._scenes if one.name == scene.name]
        for recorded in named or self._scenes:
            if ((frames := _frames(scene, recorded, bool(named))) >= 0).any() or named:
                break
        else:
            raise GraeError(
                f"{sequence_text(scene)}: split '{self._source.split}' has no scene of this name, "
                f"time or sample token; it has {listing(s.name for s in self._scenes)}"
            )
        if (other := self._taken.setdefault(recorded.name, scene.name)) != scene.name:
            raise GraeError(f"sequences {other!r} and {scene.name!r} are both {recorded.name}")
        assert recorded.poses is not None
        are_in_world = self._source.settings.box_frame != "ego" or scene.poses is not None
        placed = on_frames_of(recorded, scene, boxes, frames, are_in_world)
        if is_beyond_range(placed[1].xy - recorded.poses[placed[1].frames, :2, 3]):
            raise GraeError(
                f"{sequence_text(scene)}: its boxes are far from the ego, so not in the map's "
                "frame; if they are in the ego's, give --box-frame ego"
            )
        return placed


def _frames(scene: Scene, recorded: Scene, is_named: bool) -> np.ndarray:
    """Each frame's sample, or -1. A scene that is known by its name may count its time from 0."""
    index = {token: frame for frame, token in enumerate(recorded.frame_names)}
    if not index.keys().isdisjoint(scene.frame_names):
        return np.array([index.get(name, -1) for name in scene.frame_names])
    times = recorded.timestamps_us
    if is_named and scene.timestamps_us[-1] < times[0] / 2:
        times = times - times[0]
    return nearest_frames(scene.timestamps_us, times, _SLACK_US)
