"""Objects whose detections a test writes by hand."""

from dataclasses import dataclass

import numpy as np

SIZES = {"car": (4.5, 1.9, 1.6), "pedestrian": (0.7, 0.7, 1.8), "bus": (12.0, 2.9, 3.4)}


@dataclass
class Actor:
    """An object's detections, a row a frame. A test may edit them."""

    times: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    seen: np.ndarray
    velocity: np.ndarray


def actor(name="car", at=(0, 0, 0), speed=0.0, yaw=0.0, score=0.9, rate_hz=10, frames=20):
    """It moves along its heading, backwards if `speed` is negative. `at` is on the ground."""
    times, size = np.arange(frames) / rate_hz, SIZES[name]
    velocity = speed * np.array([np.cos(yaw), np.sin(yaw)])
    boxes = np.tile([at[0], at[1], at[2] + size[2] / 2, *size, yaw], (frames, 1))
    boxes[:, :2] += times[:, None] * velocity
    classes = np.full(frames, name, object)
    return Actor(times, boxes, np.full(frames, score), classes, np.ones(frames, bool), velocity)
