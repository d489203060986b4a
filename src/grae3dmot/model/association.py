"""The spatiotemporal relation-aware encoder and the rounds of association."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from grae3dmot.core.settings import ModelSettings
from grae3dmot.core.state import Pairs
from grae3dmot.model.layers import (
    MLP,
    AttentionBlock,
    DistanceFusion,
    Head,
    affine,
    chunk_rows,
    joined,
    side_by_side,
)
from grae3dmot.model.segments import Segments

# Beyond this many numbers, a chunk's earlier rounds are computed again instead of being kept.
KEPT_NUMBERS = 2**27


@dataclass
class Associated:
    logits: list[Tensor]  # (E,) per round
    attention: list[Tensor]  # (E, H) per round; empty without track features
    features: Tensor  # (N, C) m_i
    merged: Tensor | None  # (E, C) the last round's z_ij ahead of `merge.second`, if asked for


@dataclass
class _Chunk:
    """Whole tracks with their pairs, and the pairs' state between rounds."""

    pairs: slice
    tracks: slice
    track: Tensor  # (E,) counted from the chunk's first track
    detection: Tensor
    degree: int  # pairs per track when that is the same for all, or else 0
    state: tuple[Tensor, Tensor, Tensor] | None = None  # t_ij's share of the merge, merged, logits


class SpatiotemporalEncoder(nn.Module):
    def __init__(self, settings: ModelSettings, pair_width: int) -> None:
        super().__init__()
        width = settings.width
        # The object frame's edge has too many numbers to pass through C / 4 units.
        self.edge = MLP(pair_width, width // 4 if settings.geometry == "map" else width, width)
        self.fusion = DistanceFusion(width)
        self.query = nn.Linear(width, width)

    def prepare(self) -> Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]:
        """The function (edges, roots of distances, r_i per pair) → t_ij, z_ij."""
        fuse, query = self.fusion.prepare(self.edge), affine(self.query)

        def encode(edges: Tensor, root: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
            t = fuse(edges, root)
            return t, query(relations.add_(t))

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
        self.head = Head(width)
        if self.attends:
            self.temperature = nn.Linear(width, settings.heads)

    def prepare(
        self, segments: Segments, keep_pairs: bool
    ) -> Callable[[Tensor, Tensor, Pairs, Tensor, Tensor], Associated]:
        encode, head = self.encoder.prepare(), self.head.prepare()
        blocks = [block for block in self.blocks if isinstance(block, AttentionBlock)]
        finishes = [block.prepare() for block in blocks]
        attentions = [_Attention(block, segments) for block in blocks if self.attends]
        temperature = affine(self.temperature) if self.attends else None
        merge, to_z = affine(self.merge.first), affine(self.merge.second)
        own, shared = merge.weight.chunk(2)
        to_context = merge._replace(weight=shared)
        # Both MLPs read the merge's hidden layer, so the last round needs no z_ij.
        read = to_z.then(side_by_side(affine(self.logit.first), affine(self.message.first)))
        logit, message = affine(self.logit.second), affine(self.message.second)
        hidden_widths = [len(logit.weight), len(message.weight)]

        def associate(
            relations: Tensor, track_features: Tensor, pairs: Pairs, edges: Tensor, root: Tensor
        ) -> Associated:
            """From r_i (N, C), h_j (M, C), and the edges (E, *) and roots of distances (E,)."""
            count, width = relations.shape
            chunks = _chunks(pairs, chunk_rows(width, relations.device), relations.device)
            temperatures: list[Tensor] = []

            def run(chunk: _Chunk, round_: int) -> tuple[Tensor, Tensor | None, Tensor]:
                """The pairs' logits, attention, and messages ahead of their last layer."""
                attended = weights = bias = None
                if chunk.state is None:
                    per_pair = relations.index_select(0, chunk.detection)
                    t, z = encode(edges[chunk.pairs], root[chunk.pairs], per_pair)
                    context = to_context(t)
                else:
                    context, merged, logits = chunk.state
                    z = to_z(merged)
                    if attentions:
                        bias = temperatures[round_ - 1].index_select(0, chunk.detection) * logits
                if attentions:
                    features = track_features[chunk.tracks]
                    attended, weights = attentions[round_](chunk, z, features, bias)
                merged = torch.addmm(context, finishes[round_](z, attended), own).relu_()
                for_logit, for_message = read(merged).relu_().split_with_sizes(hidden_widths, 1)
                logits = logit(for_logit)
                chunk.state = context, merged, logits
                return logits.view(-1), weights, for_message

            out = Associated([], [], relations, None)
            partners = relations.new_tensor(np.bincount(pairs.detections, minlength=count)[:, None])
            base = torch.addcmul(relations, partners, message.bias)
            for round_ in range(len(blocks)):
                logits, attention, messages = [], [], []
                for chunk in chunks:
                    for earlier in range(round_ if chunk.state is None else 0):
                        run(chunk, earlier)
                    found, weights, hidden = run(chunk, round_)
                    logits.append(found)
                    attention += [] if weights is None else [weights]
                    messages.append(segments.sum(hidden, chunk.detection, count))
                    if chunk.pairs.stop * width * 2 > KEPT_NUMBERS and not keep_pairs:
                        chunk.state = None
                # The message's last layer is linear, so it runs once on the sum.
                summed = sum(messages[1:], messages[0])
                out.features = head(torch.addmm(base, summed, message.weight))
                out.logits.append(joined(logits))
                if temperature is not None:
                    out.attention.append(joined(attention))
                    if round_ + 1 < len(blocks):
                        temperatures.append(temperature(out.features))
            if keep_pairs:
                out.merged = joined([chunk.state[1] for chunk in chunks if chunk.state])
            return out

        return associate


class _Attention:
    """Each track's detections compete for its one key."""

    def __init__(self, block: AttentionBlock, segments: Segments) -> None:
        self.heads, self.segments = block.heads, segments
        self.query, self.output = affine(block.query), affine(block.output)
        self.key_and_value = side_by_side(affine(block.key).times(block.scale), affine(block.value))

    def __call__(
        self, chunk: _Chunk, z: Tensor, features: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The output (E, C) and the weights (E, H)."""
        width = z.shape[1]
        split = (self.heads, width // self.heads)
        both = self.key_and_value(features).view(-1, 2, *split)
        if chunk.degree > self.heads:
            # With many pairs a track, fold the query and output layers into its key and value.
            # The query's bias is the same for all of a track's pairs, so the softmax drops it.
            key = torch.einsum("mhd,chd->mhc", both[:, 0], self.query.weight.unflatten(1, split))
            value = torch.einsum("mhd,hdc->mhc", both[:, 1], self.output.weight.unflatten(0, split))
            scores = key @ z.view(-1, chunk.degree, width).mT
            if bias is not None:
                scores = scores - bias.view(-1, chunk.degree, self.heads).mT
            weights = scores.softmax(2).mT
            attended = torch.baddbmm(self.output.bias, weights, value)
            return attended.view(-1, width), weights.flatten(0, 1)
        key, value = both.index_select(0, chunk.track).unbind(1)
        scores = (self.query(z).view(-1, *split) * key).sum(2)
        scores = scores if bias is None else scores - bias
        weights = self.segments.softmax(scores, chunk.track, len(features))
        return self.output((weights[..., None] * value).view(-1, width)), weights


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
                torch.from_numpy(track).to(device),
                torch.from_numpy(pairs.detections[start:stop]).to(device),
                int(degrees[0]) if stop and (degrees == degrees[0]).all() else 0,
            )
        )
    return chunks
