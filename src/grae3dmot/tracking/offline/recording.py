"""What holds for a whole recording: its times, its ego, and its detector's statistics."""

import numpy as np

from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex, yaw_of
from grae3dmot.tracking.engine.state import LARGE_M, LENGTH, rules_row
from grae3dmot.tracking.offline.passes import Observations
from grae3dmot.tracking.tracker import Tracker

Features = dict[str, np.ndarray | float]


class Recording:
    """`features` are those of the whole recording, which every network may read."""

    def __init__(self, scene: Scene, seen: Observations, tracker: Tracker) -> None:
        """`tracker` has just made the passes."""
        method, learned = tracker.settings, tracker.learns_confidence
        self.rules, self.roles = rules_row(method, learned), np.array(tracker.class_roles)
        self.times_s, self.has_ego = scene.times_s, scene.poses is not None
        self.step_s = float(np.median(np.diff(self.times_s))) if len(scene) > 1 else 0.1
        self.merge_classes = method.merge_classes
        self.ego, self._unturn = np.zeros(len(scene), complex), np.ones(len(scene), complex)
        if scene.poses is not None:
            self.ego = as_complex(scene.poses[:, :2, 3])
            self._unturn = np.exp(-1j * yaw_of(scene.poses))

        local = self._in_ego_frame(seen.centres, seen.frames)
        large = seen.sizes[:, LENGTH] > LARGE_M
        self.reach_m = np.array([abs(local[large == k]).max(initial=0) for k in (False, True)])
        self._corners = (
            complex(local.real.min(), local.imag.min()),
            complex(local.real.max(), local.imag.max()),
        )

        weights = seen.confidences**2 + 1e-9

        def usual(values: np.ndarray, most: float) -> float:
            return float(np.minimum(abs(values), most) @ weights / weights.sum())

        velocity = seen.tracked_velocities.mean(1)
        surprise = np.nan_to_num(seen.velocities - velocity)
        # In a moving sensor's frame, things go other than forwards.
        drift = 0 if self.has_ego else usual(velocity - abs(velocity) * seen.headings, 20)
        self.features: Features = {
            "has_ego": self.has_ego,
            "log_step": np.log(np.clip(self.step_s, 0.05, 1.0) * 4),
            "learned_confidence": learned,
            "trusted_scores": method.trust_scores,
            "merged_classes": method.merge_classes,
            "equal_scores": np.ptp(seen.scores) == 0,
            "usual_worth": seen.confidences.mean() * 4 - 2,
            "usual_offset": np.log(usual(np.diff(seen.tracked_centres)[:, 0], 2) + 0.01) + 1.5,
            "usual_velocity_error": np.arcsinh(usual(surprise, 10) * 2),
            "drift": np.arcsinh(drift),
        }

    def rays(self, centres: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Give the vectors in metres from the ego to complex `centres`, or zero without an ego."""
        return (centres - self.ego[frames]) * self.has_ego

    def beyond_m(self, centres: np.ndarray, frames: np.ndarray, large: np.ndarray) -> np.ndarray:
        """Measure how far outside the region of all detections each place lies; inside it is
        negative."""
        local = self._in_ego_frame(centres, frames)
        low, high = self._corners[0] - local, local - self._corners[1]
        beyond = np.maximum.reduce([low.real, low.imag, high.real, high.imag])
        if self.has_ego:
            return np.maximum(beyond, abs(local) - self.reach_m[large.astype(int)])
        return beyond

    def _in_ego_frame(self, centres: np.ndarray, frames: np.ndarray) -> np.ndarray:
        return (centres - self.ego[frames]) * self._unturn[frames]


def squashed(name: str, vectors: np.ndarray, scale: float) -> Features:
    """Make two features of complex vectors: linear near zero, logarithmic far beyond `scale`."""
    parts = np.arcsinh(abs(np.array([vectors.real, vectors.imag], np.float32)) / scale) / 2
    return {f"{name}_along": parts[0], f"{name}_across": parts[1]}


def half_logit(shares: np.ndarray) -> np.ndarray:
    """Take the logit of shares, bounded and halved to suit a network's inputs."""
    shares = shares.clip(1e-3, 1 - 1e-3)
    return np.log(shares / (1 - shares)) / 2


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale complex vectors to length 1. A zero vector gives 1."""
    vectors = vectors + (vectors == 0)
    return vectors / abs(vectors)
