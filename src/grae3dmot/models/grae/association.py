"""The spatiotemporal relation-aware encoder and the rounds of association."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from grae3dmot.models.grae.layers import MLP, AttentionBlock, DistanceFusion, Head
from grae3dmot.models.segments import Segments
from grae3dmot.models.settings import ModelSettings


class Associated(NamedTuple):
    """What the rounds of association give, for the assignment, the losses and the track head."""

    logits: list[Tensor]  # (E, 1) for each round
    attention: list[Tensor]  # (E, H) for each round; none without the track feature
    detection_features: Tensor  # m_i (N, C)
    pair_features: Tensor  # the last round's z_ij (E, C), which only a track head needs


class SpatiotemporalEncoder(nn.Module):
    """Encodes each pair from its edge features, its distance and its detection."""

    def __init__(self, settings: ModelSettings, inputs: int, fusion: type[DistanceFusion]) -> None:
        super().__init__()
        width = settings.width
        # The object frame's edge has too many numbers to pass through C / 4 units.
        hidden = width // 4 if settings.geometry == "map" else settings.pair_width
        self.edge = MLP(inputs, hidden, width)
        self.fusion = fusion(width)
        self.query = nn.Linear(width, width)

    def forward(self, edges: Tensor, d: Tensor, r: Tensor) -> tuple[Tensor, Tensor]:
        """t_ij = DFFL(MLP(edge), d_ij) and z_ij = Linear(r_i + t_ij), both (E, C)."""
        t = self.fusion(self.edge, edges, d)
        return t, self.query(r + t)


class TrackAttention(AttentionBlock):
    """A track has one key, so the softmax runs over its queries: detections compete for it."""

    def __init__(self, settings: ModelSettings, segments: Segments) -> None:
        super().__init__(settings.width, settings.heads, settings.dropout)
        self.segments = segments

    def forward(
        self, z: Tensor, h: Tensor, track: Tensor, penalty: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The output (E, C) and the weights (E, H), from z_ij, h_j (M, C) and each pair's j."""
        key, value = self.key(h).index_select(0, track), self.value(h).index_select(0, track)
        scores = (self.query(z) * key) @ (self.channels.t() * self.scale)
        scores = scores if penalty is None else scores - penalty
        weights = self.segments.softmax(scores, track, h.shape[0])
        attended = (weights @ self.channels) * value
        return self.finish(z + self.dropout(self.output(attended))), weights


class WithoutAttention(AttentionBlock):
    """The block of a network without the track feature."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings.width, settings.heads, settings.dropout, attends=False)

    def forward(self, z: Tensor) -> Tensor:
        """Pass z_ij (E, C) through the block's norms and MLP alone."""
        return self.finish(z)


class Association(nn.Module):
    """Scores each pair of a track and a detection, in one or more rounds."""

    fusion_type, block_type = DistanceFusion, TrackAttention

    def __init__(self, settings: ModelSettings, pair_inputs: int, segments: Segments) -> None:
        super().__init__()
        width, self.segments = settings.width, segments
        self.settings, self.attends = settings, settings.track_feature
        self.encoder = SpatiotemporalEncoder(settings, pair_inputs, self.fusion_type)
        self.blocks = nn.ModuleList(
            self.block_type(settings, segments) if self.attends else WithoutAttention(settings)
            for _ in range(settings.rounds)
        )
        self.merge = MLP(2 * width, width, width)
        self.logit = MLP(width, width // 2, 1, use_xavier=False)
        self.message = MLP(width, width // 4, width)
        self.head = Head(width)
        if self.attends:
            self.temperature = nn.Linear(width, settings.heads)

    def forward(
        self, r: Tensor, h: Tensor, edges: Tensor, d: Tensor, track: Tensor, detection: Tensor
    ) -> Associated:
        """From r_i (N, C), h_j (M, C), and for pairs that are sorted by track: their edges (E, *),
        d_ij (E, 1), and j and i (E,). Each round does:

            z_ij = MLP([Attention(z_ij, h_j, −τ_i logit_ij), t_ij])
            logit_ij = MLP(z_ij)
            m_i = Head(r_i + Σ_j MLP(z_ij)), and τ_i = Linear(m_i)
        """
        t, z = self.encoder(edges, d, r.index_select(0, detection))
        m, logits, attention = r, list[Tensor](), []
        for block in self.blocks:
            if self.attends:
                tau = self.temperature(m).index_select(0, detection) if logits else None
                z, weights = block(z, h, track, None if tau is None else tau * logits[-1])
                attention.append(weights)
            else:
                z = block(z)
            z = self.merge(torch.cat([z, t], 1))
            logits.append(self.logit(z))
            m = self.head(r + self.segments.sum(self.message(z), detection, r.shape[0]))
        return Associated(logits, attention, m, z)
