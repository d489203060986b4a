"""The same layers on complete graphs, as the paper has them, with work moved from pairs to nodes.

Each class has its parent's weights and results. As in torch's own transformer, a hook on any layer
within turns the shortcut off, so that the hook sees what the equations say.
"""

import torch
from torch import Tensor, nn

from grae3dmot.models.grae.association import Associated, Association, TrackAttention
from grae3dmot.models.grae.layers import MLP, DistanceFusion
from grae3dmot.models.grae.spatial import RowAttention, SpatialEncoder


def _is_hooked(*modules: nn.Module) -> bool:
    layers = (layer for module in modules for layer in module.modules())
    return any(m._forward_hooks or m._forward_pre_hooks or m._backward_hooks for m in layers)


def _folded(outer: nn.Linear, inner: nn.Linear, x: Tensor) -> Tensor:
    """outer(inner(x)), with one product for each row of x."""
    # Not outer(inner.bias): torch's FLOP counter fails on a module whose input is a parameter.
    bias = nn.functional.linear(inner.bias, outer.weight, outer.bias)
    return nn.functional.linear(x, outer.weight @ inner.weight, bias)


class DenseFusion(DistanceFusion):
    """γ and β are piecewise linear in d, with a knot wherever a unit of c turns on or off."""

    def forward(self, mlp: MLP, edges: Tensor, d: Tensor) -> Tensor:
        """Look up the line that each d (E, 1) lies on, instead of multiplying its c."""
        if _is_hooked(self, mlp):
            return super().forward(mlp, edges, d)
        slope, offset = self.condition.weight[:, 0], self.condition.bias
        knots = (-offset / slope.masked_fill(slope == 0, 1e-30)).detach()
        passed = knots.argsort().argsort() < torch.arange(len(knots) + 1, device=d.device)[:, None]
        is_on = (passed == (slope >= 0)).to(slope.dtype)  # for each of C + 1 pieces, each unit
        piece = (d - knots).sign_().relu_().sum(1).long()

        def on_line(layer: nn.Linear) -> Tensor:
            start, rise = layer(is_on * offset), (is_on * slope) @ layer.weight.t()
            return start.index_select(0, piece).addcmul(rise.index_select(0, piece), d)

        x = _folded(self.project, mlp.second, mlp.hidden(edges))
        return on_line(self.beta).addcmul(on_line(self.gamma), x)


class DenseRowAttention(RowAttention):
    """The query, key and value layers run on the nodes' a, since they are linear.

    Query j of row i then scores (2 q_i − q_j) · (2 k_i − k_l) on key l. The softmax over j ignores
    the terms without j, which leaves G_lj − 2 G_ij, with the one table G_lj = k_l · q_j.
    """

    def attend(self, a: Tensor, u: Tensor, mask: Tensor, barred: Tensor, degree: int) -> Tensor:
        """Go a head at a time, so that its N³ weights stay in the cache."""
        if _is_hooked(self):
            return super().attend(a, u, mask, barred, degree)
        count = a.shape[0]
        q, k, v = (
            layer(a).reshape(-1, *self.by_head).permute(1, 2, 0).contiguous()
            for layer in (self.query, self.key, self.value)
        )
        tables = k.transpose(1, 2) @ (q * self.scale)  # (H, N, N)
        of_rows = barred[:, :count, 0] - 2 * tables
        values = (2 * v.transpose(1, 2)[..., None] - v[:, None]) * mask[:, None, :count, 0]
        attended = [
            value @ (of_row[:, None] + table).softmax(2)
            for table, of_row, value in zip(tables, of_rows, values, strict=True)
        ]
        return torch.cat(attended, 1).transpose(1, 2).reshape(-1, self.width)


class DenseSpatialEncoder(SpatialEncoder):
    """For one frame, in which every detection is a neighbour of every other."""

    fusion_type, block_type = DenseFusion, DenseRowAttention


class DenseTrackAttention(TrackAttention):
    """A track has one key and one value, so they take the query's and the output's weights."""

    def on_grid(self, z: Tensor, h: Tensor, penalty: Tensor | None) -> tuple[Tensor, Tensor]:
        """As `forward`, with z (M, N, C), the penalty (M, H, N) and the weights (M, N, H)."""
        key, value = (
            layer(h).reshape(-1, *self.by_head).transpose(0, 1) for layer in (self.key, self.value)
        )
        # Both become (H, M, C). The softmax ignores the query's bias.
        key = (key * self.scale) @ self.query.weight.reshape(*self.by_head, -1)
        value = value @ self.output.weight.t().reshape(*self.by_head, -1)
        scores = key.transpose(0, 1) @ z.transpose(1, 2)
        weights = (scores if penalty is None else scores - penalty).softmax(2).transpose(1, 2)
        attended = self.output.bias.baddbmm(weights, value.transpose(0, 1))
        return self.finish(z + self.dropout(attended)), weights


class DenseAssociation(Association):
    """For one frame, in which every track is paired with every detection."""

    fusion_type, block_type = DenseFusion, DenseTrackAttention

    def forward(
        self, r: Tensor, h: Tensor, edges: Tensor, d: Tensor, track: Tensor, detection: Tensor
    ) -> Associated:
        """As its parent, with the paper's rule for a first frame: without tracks, m_i is r_i."""
        count = torch.ones_like(h[:, 0]).sum()
        if self.settings.track_head or _is_hooked(*self.children()):
            found = super().forward(r, h, edges, d, track, detection)
        else:
            t, z = self.encoder(edges, d, r.index_select(0, detection))
            found = self._on_grid(r, h, t, z, count)
        return found._replace(detection_features=found.detection_features.where(count > 0, r))

    def _on_grid(self, r: Tensor, h: Tensor, t: Tensor, z: Tensor, count: Tensor) -> Associated:
        """The rounds share the merge's product with t_ij, the layers after the merge are folded
        into its second, and the message's second runs after the sum. The last z_ij is not made."""
        grid, width, merge = (h.shape[0], r.shape[0]), self.settings.width, self.merge
        of_t = nn.functional.linear(t, merge.first.weight[:, width:], merge.first.bias)
        m, logits, attention = r, list[Tensor](), []
        for block in self.blocks:
            if isinstance(block, DenseTrackAttention):
                tau = self.temperature(m).t() if logits else None
                penalty = None if tau is None else tau * logits[-1].view(grid)[:, None]
                z, weights = block.on_grid(z.view(*grid, width), h, penalty)
                attention.append(weights.reshape(-1, self.settings.heads))
            else:
                z = block(z)
            hidden = of_t.addmm(z.reshape(-1, width), merge.first.weight[:, :width].t()).relu_()
            logit, message = (
                _folded(mlp.first, merge.second, hidden).relu_()
                for mlp in (self.logit, self.message)
            )
            logits.append(self.logit.second(logit))
            mean = message.view(*grid, width // 4).sum(0) / count.clamp_min(1)
            m = self.head(r + count * self.message.second(mean))
            z = hidden[:0] if block is self.blocks[-1] else merge.second(hidden)
        return Associated(logits, attention, m, z)
