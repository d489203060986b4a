"""The small parts that both encoders and the association use."""

from collections.abc import Callable
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Fuse = Callable[[Tensor, Tensor], Tensor]

# Work goes through in pieces of about this many numbers a tensor: memory then stays bounded
# whatever the size of the graph, and the pieces stay in the CPU's cache.
CHUNK_NUMBERS = {"cpu": 2**18}
GPU_CHUNK_NUMBERS = 2**25


def chunk_rows(numbers_per_row: int, device: torch.device) -> int:
    return max(CHUNK_NUMBERS.get(device.type, GPU_CHUNK_NUMBERS) // numbers_per_row, 1)


def xavier(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)


class MLP(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int, use_xavier: bool = True) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, hidden)
        self.second = nn.Linear(hidden, outputs)
        if use_xavier:
            xavier(self)

    def hidden(self, x: Tensor) -> Tensor:
        return self.first(x).relu_()

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.hidden(x))


def head(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width)
    )


class DistanceFusion(nn.Module):
    """DFFL(x, d) = γ(c) ⊙ Linear(x) + β(c), with c = ReLU(Linear(d))."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, width)
        self.condition = nn.Linear(1, width)
        self.gamma = nn.Linear(width, width)
        self.beta = nn.Linear(width, width)
        for layer, constant in ((self.gamma, 1.0), (self.beta, 0.0)):
            nn.init.zeros_(layer.weight)
            nn.init.constant_(layer.bias, constant)
        self._folded: tuple[list[tuple[int, int]], Fuse] | None = None

    def train(self, mode: bool = True) -> Self:
        self._folded = None
        return super().train(mode)

    def after(self, mlp: MLP) -> Fuse:
        """`_fold`, which tracking does again only when a weight has changed or moved."""
        if self.training or not torch.is_inference_mode_enabled():
            return self._fold(mlp)
        layers = self.project, self.condition, self.gamma, self.beta, mlp.second
        stamp = [(p.data_ptr(), p._version) for layer in layers for p in (layer.weight, layer.bias)]
        if self._folded is None or self._folded[0] != stamp:
            self._folded = stamp, self._fold(mlp)
        return self._folded[1]

    def _fold(self, mlp: MLP) -> Fuse:
        """The function (edges (E, *), d (E,)) → DFFL(mlp(edges), d), at a tenth of the cost.

        The MLP's last layer and the projection are one linear map. γ and β are piecewise linear
        in d, with a knot for each unit of c, so they are looked up in a table of lines.
        """
        weight, bias = self.project.weight @ mlp.second.weight, self.project(mlp.second.bias)
        rate, start = self.condition.weight[:, 0], self.condition.bias
        knots, order = (-start / rate).detach().nan_to_num(torch.inf).sort()
        steps = torch.arange(len(knots) + 1, device=knots.device)
        active = (steps[:, None] > order.argsort()) == (rate >= 0)
        both = torch.cat([self.gamma.weight, self.beta.weight])
        slopes = F.linear(active * rate, both)
        intercepts = F.linear(active * start, both, torch.cat([self.gamma.bias, self.beta.bias]))

        def fuse(edges: Tensor, d: Tensor) -> Tensor:
            line = torch.searchsorted(knots, d)
            gamma, beta = torch.addcmul(
                intercepts.index_select(0, line), slopes.index_select(0, line), d[:, None]
            ).chunk(2, dim=1)
            return torch.addcmul(beta, gamma, F.linear(mlp.hidden(edges), weight, bias))

        return fuse


class AttentionBlock(nn.Module):
    """The block's weights and its second half. Callers attend, each on its own graph."""

    def __init__(self, width: int, heads: int, dropout: float, attends: bool = True) -> None:
        super().__init__()
        self.heads, self.scale, self.dropout = heads, (width // heads) ** -0.5, dropout
        if attends:
            self.query = nn.Linear(width, width)
            self.key = nn.Linear(width, width)
            self.value = nn.Linear(width, width)
            self.output = nn.Linear(width, width)
        self.first_norm = nn.LayerNorm(width)
        self.mlp = MLP(width, width // 4, width)
        self.second_norm = nn.LayerNorm(width)
        xavier(self)

    def forward(self, x: Tensor, attended: Tensor | None) -> Tensor:
        x = self.first_norm(x if attended is None else x + self._drop(attended))
        return self.second_norm(x + self._drop(self.mlp.second(self._drop(self.mlp.hidden(x)))))

    def _drop(self, x: Tensor) -> Tensor:
        if not (self.training and self.dropout):
            return x
        # Several times faster on the CPU than F.dropout, which draws its mask one number at a time.
        return x * (torch.rand_like(x).ge_(self.dropout).div_(1 - self.dropout))
