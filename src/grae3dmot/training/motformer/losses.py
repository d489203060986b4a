"""3DMOTFormer's two losses."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from grae3dmot.core.spatial.geometry import as_xy
from grae3dmot.training.losses import focal_loss

_AHEAD_S = 0.5


def affinity_loss(logits: Tensor, positive: Tensor, gamma: float) -> Tensor:
    """The mean over the pairs, or 0 without any."""
    return focal_loss(logits, positive, gamma).sum() / max(len(logits), 1)


def velocity_targets(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(N, 2) the velocity that takes each detection to where its label will soon be, or NaN."""
    ahead = labels["centre"] + labels["velocity"] * _AHEAD_S
    by_id = dict(zip(labels["id"].tolist(), ahead.tolist(), strict=True))
    unknown = complex(np.nan, np.nan)
    goals = np.array([by_id.get(source, unknown) for source in boxes["source"].tolist()], complex)
    return as_xy((goals - boxes["centre"]) / _AHEAD_S).astype(np.float32)


def velocity_loss(velocities: Tensor, wanted: Tensor) -> Tensor:
    """Smooth L1. Detections without a target count as zero in the mean."""
    known = ~wanted.isnan()
    total = F.smooth_l1_loss(velocities[known].float(), wanted[known], reduction="sum")
    return total / max(wanted.numel(), 1)
