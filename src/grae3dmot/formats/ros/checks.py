"""Mistakes that a topic's first boxes give away. ROS fixes the units, but not every node obeys."""

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.names import canonical_class
from grae3dmot.core.plausibility import in_camera_axes
from grae3dmot.core.spatial.geometry import to_ego
from grae3dmot.formats import mistakes
from grae3dmot.formats.ros.frames import PlacedFrame, Placer
from grae3dmot.formats.ros.transforms import is_world

CHECKED_BOXES = 200


def check_units(frames: list[PlacedFrame], placer: Placer, place: str) -> None:
    """Refuse frames whose boxes are plainly not in metres, or not in the frame that they name."""
    boxes = mistakes.telling_boxes(Boxes.concatenate([frame.boxes for frame in frames]))
    names = list(map(canonical_class, placer.class_names))
    car = names.index("car") if "car" in names else -1
    mistakes.check_shapes(boxes, car, place, "x along the box's heading, y across it, z up")
    if in_camera_axes(boxes.geometry):
        mistakes.refuse(
            place,
            "the boxes spread along z and hardly along y, as in an optical frame, "
            f"but z must be up in the frame '{placer.world}'",
        )
    # In a world frame, they may well be a simulator's whole town.
    seen = [
        to_ego(frame.boxes, frame.ego[None]).xy
        for frame in frames
        if frame.ego is not None and not is_world(frame.frame_id)
    ]
    if seen:
        mistakes.check_range(np.concatenate(seen), place, f"the frame '{frames[0].frame_id}'")
