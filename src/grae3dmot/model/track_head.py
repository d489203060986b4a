"""After assignment: each track's confidence, and corrections to its motion filter."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from grae3dmot.core.geometry import as_xy
from grae3dmot.core.state import Frame, Tracks, Update
from grae3dmot.model.layers import MLP, Affine, Function, affine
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
        )
        self.passed_over = nn.Linear(width, width // 2)
        self.record = nn.Linear(record_width, width)
        self.evidence = nn.Linear(2 * width + width // 2, width, bias=False)
        self.hidden = nn.Linear(width, width)
        self.output = nn.Linear(width, 16)
        # Training starts from the plain filter.
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def prepare_confidence(self) -> Function:
        first, _, mlp = self.confidence
        assert isinstance(first, nn.Linear) and isinstance(mlp, MLP)
        before, after = affine(first), mlp.prepare()
        return lambda own_record: after(before(own_record).relu_()).view(-1).float()

    def prepare(self) -> Callable[[list[Tensor], Tensor], Judged]:
        confidence = self.prepare_confidence()
        hidden, output = affine(self.hidden), affine(self.output)
        read = Affine(torch.cat([self.record.weight.T, self.evidence.weight.T]), self.record.bias)

        def judge(inputs: list[Tensor], basis: Tensor) -> Judged:
            """From (M, *) records, h_j, m_i and unmatched pairs; and `correction_basis`."""
            own_record = inputs[0][:, CONTEXT_WIDTH:]
            x = read(torch.cat(inputs, dim=1)).relu_()
            out = output(x + hidden(x).relu_()).float()
            # Columns come in twos: the hint and the size's weight, then a gain for each basis.
            gains, shares = out.tanh().view(-1, 8, 2), out.sigmoid().view(-1, 8, 2)
            terms = (gains[:, 1:] * basis).unbind(1)
            push, surprise = terms[2] + terms[3], basis[:, 4]
            return Judged(
                own_record,
                confidence(own_record),
                out[:, 0],
                terms[0] + terms[1] + terms[6],
                torch.lerp(push, surprise, shares[:, 5] * (surprise != 0)),
                -shares[:, 6] * basis[:, 5],
                shares[:, 0, 1],
            )

        return judge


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
