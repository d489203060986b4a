"""The spatial relation-aware encoder, over the detections of one frame."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from grae3dmot.core.settings import ModelSettings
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

_SHORT_ROW = 16  # torch's softmax is several times slower along a last axis below this length


class SpatialEncoder(nn.Module):
    def __init__(self, settings: ModelSettings, node_width: int, edge_width: int) -> None:
        super().__init__()
        width, self.edge_type = settings.width, settings.edge
        edge_width = {"g_i": node_width, "g_j-g_i": edge_width}.get(settings.edge, width)
        self.node = MLP(node_width, width // 4, width)
        self.edge = MLP(edge_width + 1, width // 4, width)
        self.fusion = DistanceFusion(width)
        self.importance = nn.Linear(width, 1)
        nn.init.zeros_(self.importance.weight)
        self.pooled = nn.Linear(width, width)
        self.relation = nn.Linear(width, width)
        self.block = AttentionBlock(width, settings.heads, settings.dropout)
        self.head = Head(width)

    def prepare(self) -> Callable[[Tensor, Tensor, Tensor, Tensor, Tensor | None], Tensor]:
        block, heads = self.block, self.block.heads
        node, fuse, head = self.node.prepare(), self.fusion.prepare(self.edge), self.head.prepare()
        importance, output, finish = affine(self.importance), affine(block.output), block.prepare()
        # The weights of 2 r̃_i − r̃_j sum to one, so linear layers can run on nodes, not pairs.
        u = affine(self.pooled).then(affine(self.relation))
        qkv = affine(block.query).times(block.scale), affine(block.key), affine(block.value)
        project = side_by_side(u, u.then(side_by_side(*qkv)))

        def encode(
            nodes: Tensor, edges: Tensor, table: Tensor, root: Tensor, mask: Tensor | None
        ) -> Tensor:
            """r_i (N, C) from g_i (N, *), g_j − g_i (N, K, *) and (N, K) neighbours j, with the
            roots of their distances. `mask` is None if all are real."""
            features = node(nodes)
            count, degree = table.shape
            if not count:
                return features
            width = features.shape[1]
            step = chunk_rows(degree * max(width, heads * degree // 2), nodes.device)
            parts = [slice(start, start + step) for start in range(0, count, step)]
            barred = None if mask is None else torch.where(mask, 0.0, -torch.inf)

            pooled = []
            for rows in parts:
                d = root[rows]
                edge = self._edges(nodes, features, edges, table, rows)
                fused = fuse(torch.cat([edge, d[..., None]], dim=2).flatten(0, 1), d.flatten())
                scores = importance(fused).view(-1, degree)
                weights = _softmax(scores if barred is None else scores + barred[rows])
                pooled.append((weights[..., None] * fused.view(-1, degree, width)).sum(1))

            projected, summed = project(joined(pooled)), []
            for rows in parts:
                others = projected.index_select(0, table[rows].flatten()).neg_()
                others = others.view(-1, degree, 4 * width).add_(projected[rows, None], alpha=2)
                by_head = others.view(-1, degree, 4, heads, width // heads).permute(2, 0, 3, 1, 4)
                query, key, value = by_head[1:].contiguous().unbind()
                scores = key @ query.mT
                if mask is not None and barred is not None:
                    scores += barred[rows, None, None, :]
                    value = value * mask[rows, None, :, None]
                attended = _softmax(scores).mT @ value  # the softmax is over the queries
                attended = output(attended.transpose(1, 2).reshape(-1, width))
                out = finish(others.view(-1, 4 * width)[:, :width], attended)
                out = out.view(-1, degree, width)
                summed.append((out if mask is None else out * mask[rows, :, None]).sum(1))
            return head(joined(summed) + features)

        return encode

    def _edges(
        self, nodes: Tensor, features: Tensor, edges: Tensor, table: Tensor, rows: slice
    ) -> Tensor:
        if self.edge_type == "g_j-g_i":
            return edges[rows]
        if self.edge_type == "f_j-f_i":
            others = features.index_select(0, table[rows].flatten())
            return others.unflatten(0, (-1, table.shape[1])) - features[rows, None]
        own = nodes if self.edge_type == "g_i" else features
        return own[rows, None].expand(-1, table.shape[1], -1)


def _softmax(scores: Tensor) -> Tensor:
    """Along the last axis."""
    if scores.shape[-1] >= _SHORT_ROW:
        return scores.softmax(-1)
    return scores.movedim(-1, 0).softmax(0).movedim(0, -1)
