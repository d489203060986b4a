"""Tracks with what a planner also needs: their uncertainty, their past and how they turn."""

from dataclasses import dataclass

import numpy as np

from grae3dmot.core.boxes import Boxes


@dataclass
class DetailedBoxes(Boxes):
    """Track rows with their uncertainty in metres and m/s, their age and their turn rate."""

    covariances: np.ndarray  # (N, 4, 4) of x, y, vx, vy, in the frame that the boxes are in
    ages_s: np.ndarray  # (N,) since the track's first detection
    hits: np.ndarray  # (N,) its detections so far
    unseen_s: np.ndarray  # (N,) since its last detection
    yaw_rates: np.ndarray  # (N,) rad/s over the ground, anticlockwise
    vertical_velocities: np.ndarray  # (N,) m/s upwards
    class_probabilities: np.ndarray  # (N, C) of the scene's classes, if the object is real


def turned_covariances(covariances: np.ndarray, turn: np.ndarray | float) -> np.ndarray:
    """Turn (N, 4, 4) covariances of x, y, vx, vy anticlockwise, by radians for each or all."""
    rotation = np.zeros((len(covariances), 4, 4))
    for x, y in ((0, 1), (2, 3)):
        rotation[:, x, x] = rotation[:, y, y] = np.cos(turn)
        rotation[:, y, x], rotation[:, x, y] = np.sin(turn), -np.sin(turn)
    turned = rotation @ covariances @ rotation.transpose(0, 2, 1)
    return (turned + turned.transpose(0, 2, 1)) / 2
