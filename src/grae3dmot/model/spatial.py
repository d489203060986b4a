"""The spatial relation-aware encoder, over the detections of one frame."""

import torch
from torch import Tensor, nn

from grae3dmot.core.settings import ModelSettings
from grae3dmot.model.layers import MLP, AttentionBlock, DistanceFusion, chunk_rows, head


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
        self.head = head(width)

    def forward(
        self, nodes: Tensor, edges: Tensor, table: Tensor, distance: Tensor, mask: Tensor
    ) -> Tensor:
        """r_i (N, C) from g_i (N, *), g_j − g_i (N, K, *) and (N, K) neighbours j."""
        features = self.node(nodes)
        count, degree = table.shape
        if not count:
            return features
        width = features.shape[1]
        step = chunk_rows(degree * max(width, self.block.heads * degree // 2), nodes.device)
        parts = [slice(start, start + step) for start in range(0, count, step)]
        fuse, root = self.fusion.after(self.edge), distance.sqrt()
        barred = torch.where(mask, 0.0, -torch.inf)

        pooled = []
        for rows in parts:
            edge = self._edges(nodes[rows], features, edges[rows], table[rows], rows)
            edge = torch.cat([edge, root[rows, :, None]], dim=2)
            fused = fuse(edge.flatten(0, 1), root[rows].flatten()).view(-1, degree, width)
            weights = (self.importance(fused) + barred[rows, :, None]).softmax(1)
            pooled.append((weights * fused).sum(1))

        # The weights of 2 r̃_i − r̃_j sum to one, so linear layers can run on nodes, not pairs.
        block, u = self.block, self.relation(self.pooled(torch.cat(pooled)))
        projected = torch.cat([u, block.query(u) * block.scale, block.key(u), block.value(u)], 1)
        summed = []
        for rows in parts:
            others = projected.index_select(0, table[rows].flatten()).view(-1, degree, 4 * width)
            row, *qkv = torch.sub(2 * projected[rows, None], others).chunk(4, dim=2)
            query, key, value = (x.unflatten(2, (block.heads, -1)).transpose(1, 2) for x in qkv)
            scores = key @ query.transpose(2, 3) + barred[rows, None, None, :]
            weights = scores.softmax(3)  # over the queries
            attended = weights.transpose(2, 3) @ (value * mask[rows, None, :, None])
            out = block(row, block.output(attended.transpose(1, 2).flatten(2)))
            summed.append((out * mask[rows, :, None]).sum(1))
        return self.head(torch.cat(summed) + features)

    def _edges(
        self, nodes: Tensor, features: Tensor, edges: Tensor, table: Tensor, rows: slice
    ) -> Tensor:
        if self.edge_type == "g_j-g_i":
            return edges
        if self.edge_type == "f_j-f_i":
            others = features.index_select(0, table.flatten()).unflatten(0, table.shape)
            return others - features[rows, None]
        own = nodes if self.edge_type == "g_i" else features[rows]
        return own[:, None].expand(-1, table.shape[1], -1)
