"""After the assignment: each track's confidence, and corrections to its motion filter."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from grae3dmot.models.grae.layers import MLP
from grae3dmot.models.segments import Segments
from grae3dmot.models.settings import Features, ModelSettings


class TrackHeadOutput(NamedTuple):
    """What the track head gives each track. Vectors are along and across the track's heading, in
    metres and m/s."""

    confidence_logit: Tensor  # (M, 1) that the track's box is on an object
    hint: Tensor  # (M, 1) what the deep features would add to that logit
    position_correction: Tensor  # (M, 2)
    velocity_correction: Tensor  # (M, 2)
    lag: Tensor  # (M, 2) added to the detected z and yaw
    size_weight: Tensor  # (M, 1) the last detection's share in the size, against the running mean


class TrackHead(nn.Module):
    """Gives each track a confidence, and learned gains on top of its Kalman filter's."""

    def __init__(
        self, settings: ModelSettings, features: Features, class_count: int, segments: Segments
    ) -> None:
        super().__init__()
        self.segments, self.reads_track_feature = segments, settings.track_feature
        width, hidden, small = settings.width, settings.head_width, settings.confidence_width
        self.confidence = nn.Sequential(
            nn.Linear(len(features.record) + class_count, small),
            nn.ReLU(),
            MLP(small, small, 1, use_xavier=False),
        )
        self.passed_over = nn.Linear(width, width // 2)
        self.record = nn.Linear(len(features.track) + class_count, hidden)
        self.evidence = nn.Linear(2 * width + width // 2, hidden, bias=False)
        self.hidden = nn.Linear(hidden, hidden)
        # Training starts from the plain filter.
        self.hint, self.size_weight = _from_zero(hidden, 1), _from_zero(hidden, 1)
        self.position_gains = _from_zero(hidden, len(features.position_terms))
        self.velocity_gains = _from_zero(hidden, len(features.velocity_terms))
        self.velocity_trust, self.smoothing = _from_zero(hidden, 2), _from_zero(hidden, 2)
        for name in ("position", "velocity"):  # each adds up its terms' two components
            count = len(getattr(features, f"{name}_terms")) // 2
            self.register_buffer(f"{name}_sum", torch.eye(2).repeat(count, 1), persistent=False)

    def forward(
        self,
        tracks: Tensor,
        records: Tensor,
        position_terms: Tensor,
        velocity_terms: Tensor,
        surprises: Tensor,
        jumps: Tensor,
        h: Tensor,
        taken: Tensor,
        passed: Tensor,
        m: Tensor,
        z: Tensor,
        pair_tracks: Tensor,
    ) -> TrackHeadOutput:
        """The first six are (M, *) features; `surprises` is the detected minus the filter's
        velocity, and `jumps` the same for z and yaw. A track also reads its h_j, the m_i of the
        detection that it has `taken` (M,; counted from 1, or 0), and the z_ij of the pairs that it
        has `passed` over (E, 1; 1 or 0).
        """
        own = nn.functional.pad(m, (0, 0, 1, 0)).index_select(0, taken)
        others = self.segments.sum(self.passed_over(z).relu() * passed, pair_tracks, h.shape[0])
        evidence = torch.cat([h if self.reads_track_feature else 0 * h, own, others], 1)
        x = (self.record(tracks) + self.evidence(evidence)).relu()
        x = x + self.hidden(x).relu()
        position = (self.position_gains(x).tanh() * position_terms) @ self.position_sum
        velocity = (self.velocity_gains(x).tanh() * velocity_terms) @ self.velocity_sum
        trust = self.velocity_trust(x).sigmoid() * surprises.sign().abs()
        return TrackHeadOutput(
            self.confidence(records),
            self.hint(x),
            position,
            velocity + trust * (surprises - velocity),
            -self.smoothing(x).sigmoid() * jumps,
            self.size_weight(x).sigmoid(),
        )


def _from_zero(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
