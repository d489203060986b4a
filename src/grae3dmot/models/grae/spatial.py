"""The spatial relation-aware encoder, over the detections of one frame."""

import torch
from torch import Tensor, nn

from grae3dmot.models.grae.layers import (
    DENSE_PIECES,
    MLP,
    AttentionBlock,
    DistanceFusion,
    Head,
    joined,
)
from grae3dmot.models.settings import ModelSettings


def _rows(x: Tensor) -> Tensor:
    """(N, K, C) as (N K, C), on which an exported layer is one operation instead of three."""
    return x.reshape(-1, int(x.shape[2]))


class RowAttention(AttentionBlock):
    """Attention within each detection's own neighbours."""

    def forward(self, u: Tensor, mask: Tensor, barred: Tensor, degree: int) -> Tensor:
        """Self-attention among each detection's K = `degree` rows of u (N K, C). The softmax runs
        over the queries.

        `mask` (N K, 1) is 1 for a real neighbour and 0 otherwise, and `barred` is its logarithm.
        """
        shape = -1, degree, *self.by_head
        query = self.query(u).reshape(shape).permute(0, 2, 3, 1)
        key = self.key(u).reshape(shape).transpose(1, 2)
        value = (self.value(u) * mask).reshape(shape).permute(0, 2, 3, 1)
        weights = (key @ query * self.scale + barred.reshape(-1, 1, 1, degree)).softmax(3)
        attended = (value @ weights).permute(0, 3, 1, 2).reshape(-1, self.width)
        return self.finish(u + self.dropout(self.output(attended)))


class SpatialEncoder(nn.Module):
    """Encodes each detection together with its nearest neighbours."""

    def __init__(self, settings: ModelSettings, node_width: int, edge_width: int) -> None:
        super().__init__()
        self.width = width = settings.width
        self.edge_type, self.degree = settings.edge, settings.neighbours
        edge_width = {"g_i": node_width, "g_j-g_i": edge_width}.get(settings.edge, width)
        self.node = MLP(node_width, width // 4, width)
        self.edge = MLP(edge_width + 1, width // 4, width)
        self.fusion = DistanceFusion(width)
        self.importance = nn.Linear(width, 1)
        nn.init.zeros_(self.importance.weight)
        self.pooled = nn.Linear(width, width)
        self.relation = nn.Linear(width, width)
        self.block = RowAttention(width, settings.heads, settings.dropout)
        self.head = Head(width)

    def forward(
        self, nodes: Tensor, edges: Tensor, neighbours: Tensor, distances: Tensor, mask: Tensor
    ) -> Tensor:
        """r_i (N, C), from g_i (N, *), g_j − g_i (N, K, *) and the neighbours j (N, K).

        `distances` (N, K, 1) holds d_ij, and `mask` (N, K, 1) is 1 for a real neighbour.

            p_ij = DFFL(MLP([edge, d_ij]), d_ij)
            r̃_i = Linear(Σ_j softmax_j(Linear(p_ij)) p_ij)
            s_i = Σ_j Attention(Linear(2 r̃_i − r̃_j))
            r_i = Head(s_i + f_i), with f_i = MLP(g_i)
        """
        f, barred, degree = self.node(nodes), mask.log(), self.degree or neighbours.shape[1]
        pieces = 1 if self.degree or self.training else DENSE_PIECES

        def split(*tensors: Tensor) -> list[tuple[Tensor, ...]]:
            if pieces == 1:
                return [tensors]
            bounds = [f.shape[0] * piece // pieces for piece in range(pieces + 1)]
            ends = zip(bounds, bounds[1:], strict=False)
            return [tuple(tensor[start:stop] for tensor in tensors) for start, stop in ends]

        pooled = []
        for edge, d, bar in split(self._edges(nodes, f, edges, neighbours), distances, barred):
            p = self.fusion(self.edge(_rows(torch.cat([edge, d], 2))), _rows(d))
            weights = (self.importance(p) + _rows(bar)).reshape(-1, 1, degree).softmax(2)
            pooled.append(_rows(weights @ p.reshape(-1, degree, self.width)))
        # The weights of 2 r̃_i − r̃_j sum to one, so the linear layer can run on nodes, not pairs.
        related, s = self.relation(self.pooled(joined(pooled))), []
        for own, others, real, bar in split(related, neighbours, mask, barred):
            u = 2 * own[:, None] - nn.functional.embedding(others, related)
            attended = self.block(_rows(u), _rows(real), bar, degree)
            s.append(_rows(real.reshape(-1, 1, degree) @ attended.reshape(-1, degree, self.width)))
        return self.head(joined(s) + f)

    def _edges(self, g: Tensor, f: Tensor, differences: Tensor, neighbours: Tensor) -> Tensor:
        """The paper's four choices of edge."""
        if self.edge_type == "g_j-g_i":
            return differences
        if self.edge_type == "f_j-f_i":
            return nn.functional.embedding(neighbours, f) - f[:, None]
        return (g if self.edge_type == "g_i" else f)[:, None].expand(-1, neighbours.shape[1], -1)
