"""The network's inputs, and the features that a new one reads."""

from typing import NamedTuple

import numpy as np

from grae3dmot.models.settings import Features


class Inputs(NamedTuple):
    """In the order of `Network.forward`."""

    detections: np.ndarray
    detection_links: np.ndarray
    track_features: np.ndarray
    track_links: np.ndarray
    pairs: np.ndarray
    pair_links: np.ndarray


def features_for(velocities: bool) -> Features:
    """Weights that are trained without detected velocities must never be given any."""
    velocity = "velocity_x velocity_y" if velocities else "blank blank"
    return Features.of(
        node=f"x y z width length height yaw {velocity} score",
        pair="dx dy dz dwidth dlength dheight dyaw miss_x miss_y age",
        **dict.fromkeys(("edge", "track", "record", "position_terms", "velocity_terms"), ""),
    )


def regresses_velocity(features: Features) -> bool:
    """A pair reaches a detection's features only as an attention weight, so a network that reads
    no detected velocity cannot know one."""
    return "velocity_x" in features.node
