"""After assignment: each track's confidence, and corrections to its motion filter."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from grae3dmot.core.geometry import as_xy
from grae3dmot.core.state import Frame, Tracks, Update
from grae3dmot.model.layers import MLP
from grae3dmot.model.object_geometry import CONTEXT_WIDTH

_CONFIDENCE_WIDTH = 32


@dataclass
class Judged:
    confidence: Tensor  # (M,) the logit that the track's box is on an object of its class
    shift: Tensor  # (M, 2) added to the centre, along and across the heading
    push: Tensor  # (M, 2) added to the velocity, likewise
    size_weight: Tensor  # (M,) the last detection's share in the size, against the running mean


class TrackHead(nn.Module):
    def __init__(self, width: int, record_width: int, evidence_dropout: float) -> None:
        super().__init__()
        self.evidence_dropout = evidence_dropout
        self.own_record = nn.Linear(record_width - CONTEXT_WIDTH, _CONFIDENCE_WIDTH)
        self.hint = nn.Linear(width, _CONFIDENCE_WIDTH, bias=False)
        self.confidence = MLP(_CONFIDENCE_WIDTH, _CONFIDENCE_WIDTH, 1, use_xavier=False)
        self.passed_over = nn.Linear(width, width // 2)
        self.record = nn.Linear(record_width, width)
        self.evidence = nn.Linear(2 * width + width // 2, width, bias=False)
        self.hidden = nn.Linear(width, width)
        self.output = nn.Linear(width, 11)
        # Training starts from the plain filter.
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, record: Tensor, evidence: Tensor, basis: Tensor) -> Judged:
        """From (M, *) records, h_j, m_i and unmatched pairs side by side, and `correction_basis`."""
        evidence = self.evidence(evidence)
        hint = self.hint(evidence)
        if self.training:
            hint = hint * (torch.rand_like(hint[:, :1]) >= self.evidence_dropout)
        else:  # halfway between the two readings, which beats either
            hint = hint * (1 - self.evidence_dropout)
        confidence = self.confidence((self.own_record(record[:, CONTEXT_WIDTH:]) + hint).relu_())
        x = (self.record(record) + evidence).relu_()
        out = self.output(x + self.hidden(x).relu_()).float()
        gains = out[:, 1:].unflatten(1, (5, 2))
        terms = gains[:, :4].tanh() * basis[:, :4]
        push = terms[:, 2] + terms[:, 3]
        trust = gains[:, 4].sigmoid() * (basis[:, 4] != 0)
        return Judged(
            confidence[:, 0].float() - 1,
            terms[:, 0] + terms[:, 1],
            push + trust * (basis[:, 4] - push),
            out[:, 0].sigmoid(),
        )


def correction_basis(
    frame: Frame, tracks: Tracks, update: Update, velocity_surprise: np.ndarray
) -> np.ndarray:
    """(M, 5, 2) the vectors that the head may scale and add, in each track's frame.

    Scaling measured vectors, instead of predicting offsets, keeps one detector's biases out of
    the weights and keeps the filter stable at any frame rate.
    """
    step = np.minimum(frame.steps_s[tracks.streams], 0.5) * (tracks.age_s > 0)
    vectors = [
        update.innovation * update.gains[:, 0],
        tracks.velocities * step * (1 - update.gains[:, 0]),
        update.innovation * update.gains[:, 1],
        tracks.velocities * np.sqrt(step),
        velocity_surprise,
    ]
    return as_xy(np.array(vectors).T * np.exp(-1j * tracks.geometry[:, 6:]))
