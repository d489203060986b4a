"""The spatiotemporal relation-aware encoder and the rounds of association."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grae3dmot.core.settings import ModelSettings
from grae3dmot.core.state import Pairs
from grae3dmot.model.layers import MLP, AttentionBlock, DistanceFusion, chunk_rows, head
from grae3dmot.model.segments import Segments

# Beyond this many numbers, a chunk's earlier rounds are computed again instead of being kept.
KEPT_NUMBERS = 2**27


@dataclass
class Associated:
    logits: list[Tensor]  # (E,) per round
    attention: list[Tensor]  # (E,) per round, averaged over heads; empty without track features
    features: Tensor  # (N, C) m_i
    pair_features: Tensor | None  # (E, C) the last round's z_ij, if asked for


@dataclass
class _Chunk:
    """Whole tracks with their pairs, and the pairs' state between rounds."""

    pairs: slice
    tracks: slice
    track: Tensor  # (E,) counted from the chunk's first track
    detection: Tensor
    degree: int  # pairs per track when that is the same for all, or else 0
    z: Tensor | None = None
    context: Tensor | None = None  # t_ij's share of the merging MLP, the same in every round
    logits: Tensor | None = None


class SpatiotemporalEncoder(nn.Module):
    def __init__(self, settings: ModelSettings, pair_width: int) -> None:
        super().__init__()
        width = settings.width
        # The object frame's edge has too many numbers to pass through C / 4 units.
        self.edge = MLP(pair_width, width // 4 if settings.geometry == "map" else width, width)
        self.fusion = DistanceFusion(width)
        self.query = nn.Linear(width, width)

    def prepare(self) -> Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]:
        """The function (edges, distances, r_i per pair) → t_ij, z_ij."""
        fuse = self.fusion.after(self.edge)

        def encode(edges: Tensor, distance: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
            t = fuse(edges, distance.sqrt())
            return t, self.query(relations + t)

        return encode


class Association(nn.Module):
    def __init__(self, settings: ModelSettings, pair_width: int) -> None:
        super().__init__()
        width, self.attends = settings.width, settings.track_feature
        self.encoder = SpatiotemporalEncoder(settings, pair_width)
        self.blocks = nn.ModuleList(
            AttentionBlock(width, settings.heads, settings.dropout, self.attends)
            for _ in range(settings.rounds)
        )
        self.merge = MLP(2 * width, width, width)
        self.logit = MLP(width, width // 2, 1, use_xavier=False)
        self.message = MLP(width, width // 4, width)
        self.head = head(width)
        if self.attends:
            self.temperature = nn.Linear(width, settings.heads)
        self.segments = Segments()

    def forward(
        self,
        relations: Tensor,
        track_features: Tensor,
        pairs: Pairs,
        edges: Tensor,
        distance: Tensor,
        keep_pairs: bool,
    ) -> Associated:
        """From r_i (N, C), h_j (M, C), and the edges (E, *) and distances (E,) of `pairs`."""
        count, width = relations.shape
        chunks = _chunks(pairs, chunk_rows(width, relations.device), relations.device)
        encode = self.encoder.prepare()
        own, shared = self.merge.first.weight.chunk(2, dim=1)
        temperatures: list[Tensor] = []

        def run(chunk: _Chunk, round_: int) -> Tensor | None:
            if chunk.z is None or chunk.context is None:
                per_pair = relations.index_select(0, chunk.detection)
                t, chunk.z = encode(edges[chunk.pairs], distance[chunk.pairs], per_pair)
                chunk.context, chunk.logits = F.linear(t, shared, self.merge.first.bias), None
            block, attended, weights = self.blocks[round_], None, None
            if self.attends:
                bias = None
                if chunk.logits is not None:
                    bias = temperatures[round_ - 1].index_select(0, chunk.detection) * chunk.logits
                attended, weights = self._attend(block, chunk, track_features[chunk.tracks], bias)
            merged = torch.addmm(chunk.context, block(chunk.z, attended), own.T)
            chunk.z = self.merge.second(merged.relu_())
            chunk.logits = self.logit(chunk.z)
            return weights

        out = Associated([], [], relations, None)
        partners = np.bincount(pairs.detections, minlength=count)[:, None]
        bias_sum = relations.new_tensor(partners) * self.message.second.bias
        for round_ in range(len(self.blocks)):
            logits, attention = [], []
            messages = relations.new_zeros(count, self.message.first.out_features)
            for chunk in chunks:
                for earlier in range(round_ if chunk.z is None else 0):
                    run(chunk, earlier)
                if (weights := run(chunk, round_)) is not None:
                    attention.append(weights.mean(1))
                assert chunk.z is not None and chunk.logits is not None
                logits.append(chunk.logits[:, 0])
                hidden = self.message.hidden(chunk.z)
                messages = messages + self.segments.sum(hidden, chunk.detection, count)
                if chunk.pairs.stop * width * 2 > KEPT_NUMBERS and not keep_pairs:
                    chunk.z = chunk.context = None
            # The message's last layer is linear, so it runs once on the sum.
            summed = F.linear(messages, self.message.second.weight) + bias_sum
            out.features = self.head(relations + summed)
            out.logits.append(torch.cat(logits))
            if self.attends:
                out.attention.append(torch.cat(attention))
                if round_ + 1 < len(self.blocks):
                    temperatures.append(self.temperature(out.features))
        if keep_pairs:
            out.pair_features = torch.cat([c.z for c in chunks if c.z is not None])
        return out

    def _attend(
        self, block: nn.Module, chunk: _Chunk, features: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Each track's detections compete for its one key: the output (E, C) and weights (E, H)."""
        assert isinstance(block, AttentionBlock) and chunk.z is not None
        split = (block.heads, features.shape[1] // block.heads)
        key = (block.key(features) * block.scale).unflatten(1, split)
        value = block.value(features).unflatten(1, split)
        if chunk.degree > block.heads:
            # With many pairs a track, fold the query and output layers into its key and value.
            # The query's bias is the same for all of a track's pairs, so the softmax drops it.
            key = torch.einsum("mhd,hdc->mch", key, block.query.weight.unflatten(0, split))
            value = torch.einsum("mhd,chd->mhc", value, block.output.weight.unflatten(1, split))
            scores = chunk.z.unflatten(0, (-1, chunk.degree)) @ key
            weights = (scores if bias is None else scores - bias.view_as(scores)).softmax(1)
            attended = torch.baddbmm(block.output.bias, weights, value)
            return attended.flatten(0, 1), weights.flatten(0, 1)
        query = block.query(chunk.z).unflatten(1, split)
        scores = (query * key.index_select(0, chunk.track)).sum(2)
        scores = scores if bias is None else scores - bias
        weights = self.segments.softmax(scores, chunk.track, len(features))
        attended = weights[..., None] * value.index_select(0, chunk.track)
        return block.output(attended.flatten(1)), weights


def _chunks(pairs: Pairs, size: int, device: torch.device) -> list[_Chunk]:
    starts = sorted({0, *pairs.tracks.searchsorted(pairs.tracks[::size]).tolist()})
    chunks = []
    for start, stop in zip(starts, [*starts[1:], len(pairs)], strict=True):
        first = int(pairs.tracks[start]) if stop else 0
        track = pairs.tracks[start:stop] - first
        degrees = np.bincount(track)
        chunks.append(
            _Chunk(
                slice(start, stop),
                slice(first, first + len(degrees)),
                torch.as_tensor(track, device=device),
                torch.as_tensor(pairs.detections[start:stop], device=device),
                int(degrees[0]) if stop and (degrees == degrees[0]).all() else 0,
            )
        )
    return chunks
