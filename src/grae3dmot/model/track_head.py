"""After assignment: each track's confidence, and corrections to its motion filter."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from grae3dmot.core.geometry import as_xy
from grae3dmot.core.state import Frame, Tracks, Update
from grae3dmot.model.layers import MLP
from grae3dmot.model.object_geometry import CONTEXT_WIDTH

_CONFIDENCE_WIDTH = 32


@dataclass
class Judged:
    own_record: Tensor  # (M, *) all that `TrackHead.confidence` reads
    prior: Tensor  # (M,) its logit that the track's box is on an object of its class
    hint: Tensor  # (M,) what the rest of the network would add to that
    shift: Tensor  # (M, 2) added to the centre, along and across the heading
    push: Tensor  # (M, 2) added to the velocity, likewise
    lag: Tensor  # (M, 2) added to the detected z and yaw
    size_weight: Tensor  # (M,) the last detection's share in the size, against the running mean


class TrackHead(nn.Module):
    def __init__(self, width: int, record_width: int) -> None:
        super().__init__()
        self.confidence = nn.Sequential(
            nn.Linear(record_width - CONTEXT_WIDTH, _CONFIDENCE_WIDTH),
            nn.ReLU(),
            MLP(_CONFIDENCE_WIDTH, _CONFIDENCE_WIDTH, 1, use_xavier=False),
            nn.Flatten(0),
        )
        self.passed_over = nn.Linear(width, width // 2)
        self.record = nn.Linear(record_width, width)
        self.evidence = nn.Linear(2 * width + width // 2, width, bias=False)
        self.hidden = nn.Linear(width, width)
        self.output = nn.Linear(width, 16)
        # Training starts from the plain filter.
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, record: Tensor, evidence: Tensor, basis: Tensor) -> Judged:
        """From (M, *) records; h_j, m_i and unmatched pairs side by side; `correction_basis`."""
        own_record = record[:, CONTEXT_WIDTH:]
        x = (self.record(record) + self.evidence(evidence)).relu_()
        out = self.output(x + self.hidden(x).relu_()).float()
        gains = out[:, 2:].unflatten(1, (7, 2))
        terms = gains[:, :4].tanh() * basis[:, :4]
        push = terms[:, 2] + terms[:, 3]
        trust = gains[:, 4].sigmoid() * (basis[:, 4] != 0)
        return Judged(
            own_record,
            self.confidence(own_record).float(),
            out[:, 0],
            terms[:, 0] + terms[:, 1] + gains[:, 6].tanh() * basis[:, 6],
            push + trust * (basis[:, 4] - push),
            -gains[:, 5].sigmoid() * basis[:, 5],
            out[:, 1].sigmoid(),
        )


def correction_basis(
    frame: Frame, tracks: Tracks, update: Update, velocity_surprise: np.ndarray, aspect: np.ndarray
) -> np.ndarray:
    """(M, 7, 2) what the head may scale and add: vectors in each track's frame, and z and yaw.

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
    turned = as_xy(np.array(vectors).T * np.exp(-1j * tracks.geometry[:, 6:]))
    # A sensor sees a box's near faces, so a box that is detected too short has its centre too near.
    lacking = (tracks.sizes[:, :2] - tracks.geometry[:, 3:5]) * (update.detections >= 0)[:, None]
    hidden = lacking * np.tanh(3 * as_xy(aspect)) / 2
    return np.concatenate([turned, update.jump[:, None], hidden[:, None]], axis=1)
