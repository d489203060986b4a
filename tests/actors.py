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


def frames_of(actors, ids=None):
    """The arguments of `update` for each frame."""
    for frame, now in enumerate(actors[0].times):
        seen = [k for k, one in enumerate(actors) if one.seen[frame]]
        yield {
            "boxes": np.reshape([actors[k].boxes[frame] for k in seen], (-1, 7)),
            "scores": [actors[k].scores[frame] for k in seen],
            "classes": [actors[k].classes[frame] for k in seen],
            "timestamp": now,
        } | ({} if ids is None else {"ids": [ids[k][frame] for k in seen]})


def odd_frames(rng):
    """Likewise, with extreme times, sizes, places and speeds."""
    frames, now = [], 0.0
    places = rng.choice([0, 9e7]) + rng.normal(0, rng.choice([0.1, 30]), (6, 3))
    sizes, steps = np.exp(rng.uniform(-5, 6, (6, 3))), rng.choice([0.0011, 0.1, 3, 1e4], 3)
    for index in range(60):
        seen = rng.random(6) < rng.choice([0, 0.5, 1])
        moved = places + rng.normal(0, rng.choice([0, 0.05]), (6, 3))
        frames.append(
            {
                "boxes": np.column_stack([moved, sizes, rng.normal(0, 3, 6)])[seen],
                "scores": rng.choice([0, 0.5, 1], 6)[seen],
                "classes": rng.integers(2, size=6)[seen],
                "velocities": rng.choice([np.nan, 0, 900], (6, 2))[seen],
                "timestamp": now,
            }
        )
        now += rng.choice(steps) if index else 0.1
    return frames
