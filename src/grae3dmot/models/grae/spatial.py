"""The spatial relation-aware encoder, over the detections of one frame."""

import torch
from torch import Tensor, nn

from grae3dmot.models.grae.layers import MLP, AttentionBlock, DistanceFusion, Head
from grae3dmot.models.settings import ModelSettings


def _rows(x: Tensor) -> Tensor:
    """(N, K, C) as (N K, C), on which an exported layer is one operation instead of three."""
    return x.reshape(-1, int(x.shape[2]))


class RowAttention(AttentionBlock):
    """Attention within each detection's own neighbours."""

    def forward(
        self, a: Tensor, neighbours: Tensor, mask: Tensor, barred: Tensor, degree: int
    ) -> Tensor:
        """s_i (N, C): the sum over row i of u_ij = 2 a_i − a_j, after self-attention within it.

        `mask` (N, K, 1) is 1 for a real neighbour and 0 otherwise, `barred` is its logarithm, and
        `degree` is K.
        """
        u = _rows(2 * a[:, None] - nn.functional.embedding(neighbours, a))
        u = self.finish(u + self.dropout(self.output(self.attend(a, u, mask, barred, degree))))
        return _rows(mask.reshape(-1, 1, degree) @ u.reshape(-1, degree, self.width))

    def attend(self, a: Tensor, u: Tensor, mask: Tensor, barred: Tensor, degree: int) -> Tensor:
        """Give the values that each u_ij (N K, C) receives. The softmax runs over the queries.

        Each key and value has a row for each head, with zeros in the other heads' channels.
        """
        by_head = -1, degree * self.by_head[0], self.width
        query = self.query(u).reshape(-1, degree, self.width)
        key = (self.key(u)[:, None] * self.channels).reshape(by_head)
        value = (self.value(u)[:, None] * self.channels).reshape(-1, self.by_head[0] * self.width)
        value = (value * _rows(mask)).reshape(by_head)
        scores = key @ query.transpose(1, 2) * self.scale + barred.reshape(-1, 1, degree)
        return _rows(scores.softmax(2).transpose(1, 2) @ value)


class SpatialEncoder(nn.Module):
    """Encodes each detection together with its nearest neighbours."""

    fusion_type, block_type = DistanceFusion, RowAttention

    def __init__(self, settings: ModelSettings, node_width: int, edge_width: int) -> None:
        super().__init__()
        self.width = width = settings.width
        self.edge_type, self.degree = settings.edge, settings.neighbours
        edge_width = {"g_i": node_width, "g_j-g_i": edge_width}.get(settings.edge, width)
        self.node = MLP(node_width, width // 4, width)
        self.edge = MLP(edge_width + 1, width // 4, width)
        self.fusion = self.fusion_type(width)
        self.importance = nn.Linear(width, 1)
        nn.init.zeros_(self.importance.weight)
        self.pooled = nn.Linear(width, width)
        self.relation = nn.Linear(width, width)
        self.block = self.block_type(width, settings.heads, settings.dropout)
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
        edges = torch.cat([self._edges(nodes, f, edges, neighbours), distances], 2)
        p = self.fusion(self.edge, _rows(edges), _rows(distances))
        scores = self.importance(p).reshape(-1, 1, degree)
        weights = (scores + barred.reshape(-1, 1, degree)).softmax(2)
        pooled = _rows(weights @ p.reshape(-1, degree, self.width))
        # The weights of 2 r̃_i − r̃_j sum to one, so the linear layer can run on nodes, not pairs.
        s = self.block(self.relation(self.pooled(pooled)), neighbours, mask, barred, degree)
        return self.head(s + f)

    def _edges(self, g: Tensor, f: Tensor, differences: Tensor, neighbours: Tensor) -> Tensor:
        """The paper's four choices of edge."""
        if self.edge_type == "g_j-g_i":
            return differences
        if self.edge_type == "f_j-f_i":
            return nn.functional.embedding(neighbours, f) - f[:, None]
        return (g if self.edge_type == "g_i" else f)[:, None].expand(-1, neighbours.shape[1], -1)
