"""Constant-velocity motion: a Kalman filter, or the paper's rule.

Both ground axes share one covariance, so the filter is a few array operations and is the same
in every orientation. Its noise follows from a box's size, so it needs no table of classes.
"""

import numpy as np

from grae3dmot.core.geometry import as_complex
from grae3dmot.core.state import Tracks

_VELOCITY_VARIANCE = 1.0  # of a detector's velocity, (m/s)²


def bulk(sizes: np.ndarray) -> np.ndarray:
    """0 for a person, rising to 1 for anything as long as a motorcycle."""
    return (sizes[:, 0] - 1.0).clip(0, 1)


def position_variance(sizes: np.ndarray) -> np.ndarray:
    return (0.15 + 0.04 * sizes[:, 0]) ** 2


def start(tracks: Tracks) -> None:
    tracks.covariance[:, 0] = position_variance(tracks.sizes)
    tracks.covariance[:, 2] = (1.5 + 5.5 * bulk(tracks.sizes)) ** 2


def predict(tracks: Tracks, step_s: np.ndarray) -> None:
    tracks.centres += tracks.velocities * step_s
    position, cross, velocity = tracks.covariance.T
    noise = (0.3 + 1.2 * bulk(tracks.sizes)) * step_s  # white acceleration
    position += step_s * (2 * cross + step_s * (velocity + noise / 3))
    cross += step_s * (velocity + noise / 2)
    velocity += noise


def correct(tracks: Tracks, rows: np.ndarray, innovation: np.ndarray) -> np.ndarray:
    """Take in detected centres. Returns the (rows, 2) gains for position and velocity."""
    covariance = tracks.covariance[rows]
    gains = covariance[:, :2] / (covariance[:, 0] + position_variance(tracks.sizes[rows]))[:, None]
    tracks.centres[rows] += gains[:, 0] * innovation
    tracks.velocities[rows] += gains[:, 1] * innovation
    tracks.covariance[rows] = covariance - gains[:, [0, 0, 1]] * covariance[:, [0, 1, 1]]
    return gains


def correct_velocity(tracks: Tracks, rows: np.ndarray, detected: np.ndarray) -> None:
    covariance, innovation = tracks.covariance[rows], detected - tracks.velocities[rows]
    gains = covariance[:, 1:] / (covariance[:, 2:] + _VELOCITY_VARIANCE)
    tracks.centres[rows] += gains[:, 0] * innovation
    tracks.velocities[rows] += gains[:, 1] * innovation
    tracks.covariance[rows] = covariance - gains[:, [0, 0, 1]] * covariance[:, [1, 1, 2]]


def displacement_velocity(tracks: Tracks, rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Blend in the displacement since the last detection, over the time that it took."""
    measured = (centres - as_complex(tracks.geometry[rows])) / tracks.unseen_s[rows]
    weight = np.maximum(1 / tracks.hits[rows], 0.6)
    return (1 - weight) * tracks.velocities[rows] + weight * measured
