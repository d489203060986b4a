"""Simulated velocities for real detections that have none: label motion plus noise."""

from typing import Literal

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.label_motion import label_velocities
from grae3dmot.core.spatial.geometry import as_xy

Quality = Literal["good", "noisy", "reversed", "rotated", "random"]
BAD: tuple[Quality, ...] = ("noisy", "reversed", "rotated", "random")


def stand_in_velocities(
    detections: Boxes,
    label_rows: np.ndarray,
    labels: Boxes,
    times_s: np.ndarray,
    quality: Quality,
    rng: np.random.Generator,
) -> np.ndarray:
    """(N, 2). `label_rows` gives each detection's label, or -1.

    "good" errs by about 0.3 m/s on average, more for fast and faint objects, and now and then
    takes a moving object to be still. False boxes mostly stand and sometimes move along their
    heading, with the same noise, so a velocity doesn't give away which boxes are real.
    """
    count = len(detections)

    def noise(scale: np.ndarray | float) -> np.ndarray:
        return scale * (rng.standard_t(4, count) + 1j * rng.standard_t(4, count))

    heading = np.exp(1j * detections.geometry[:, 6])
    typical = np.where(detections.geometry[:, 3] < 1.2, 1.2, 4.0)
    moving = rng.random(count) < np.where(detections.geometry[:, 3] < 1.2, 0.55, 0.25)
    invented = heading * typical * rng.gamma(3, 1 / 3, count) * moving
    true = np.append(label_velocities(labels, times_s), np.nan)[label_rows]
    velocities = np.where(np.isnan(true), invented, true)
    faint = 1 - detections.scores
    velocities *= np.where(rng.random(count) < 0.15 * faint**2, rng.random(count), 1)
    velocities += noise((0.08 + 0.07 * abs(velocities)) * (0.6 + faint))
    if quality == "noisy":
        velocities += noise(rng.uniform(1, 3))
    elif quality == "reversed":
        velocities = -velocities
    elif quality == "rotated":  # as when they are left in the sensor's frame
        velocities *= np.exp(1j * rng.uniform(0.5, 2 * np.pi - 0.5))
    elif quality == "random":
        velocities = rng.permutation(velocities) + noise(0.5)
    return as_xy(velocities).clip(-60, 60)
