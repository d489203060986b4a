"""The loss that all families share."""

import torch
import torch.nn.functional as F
from torch import Tensor


def focal_loss(logits: Tensor, positive: Tensor, gamma: float) -> Tensor:
    """Give the focal loss of each logit, without α. With `gamma` 0 it is the cross-entropy."""
    surprise = F.binary_cross_entropy_with_logits(
        logits.float(), positive.float(), reduction="none"
    )
    return surprise * (1 - torch.exp(-surprise)).clamp_min(1e-12) ** gamma if gamma else surprise
