"""The small parts that both encoders and the association use.

A module holds weights, and its `prepare` returns the function that they compute. That function
has neighbouring linear layers multiplied together, and none of a module's cost per call, which
exceeds the arithmetic on a frame's few boxes. Training prepares in every step, and tracking once.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

Function = Callable[[Tensor], Tensor]
Fuse = Callable[[Tensor, Tensor], Tensor]
Finish = Callable[[Tensor, Tensor | None], Tensor]

# Work goes through in pieces of about this many numbers a tensor: memory then stays bounded
# whatever the size of the graph, and the pieces stay in the CPU's cache.
CHUNK_NUMBERS = {"cpu": 2**18}
GPU_CHUNK_NUMBERS = 2**25


def chunk_rows(numbers_per_row: int, device: torch.device) -> int:
    return max(CHUNK_NUMBERS.get(device.type, GPU_CHUNK_NUMBERS) // numbers_per_row, 1)


def joined(pieces: list[Tensor]) -> Tensor:
    return pieces[0] if len(pieces) == 1 else torch.cat(pieces)


class Affine(NamedTuple):
    """A linear layer as plain tensors."""

    weight: Tensor  # (inputs, outputs), the faster layout
    bias: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.weight)

    def then(self, other: "Affine") -> "Affine":
        return Affine(self.weight @ other.weight, other(self.bias[None])[0])

    def times(self, factor: float) -> "Affine":
        return Affine(self.weight * factor, self.bias * factor)


def affine(layer: nn.Linear) -> Affine:
    return Affine(layer.weight.T.contiguous(), layer.bias)


def side_by_side(*parts: Affine) -> Affine:
    """One layer whose outputs are those of several on the same input."""
    return Affine(torch.cat([p.weight for p in parts], 1), torch.cat([p.bias for p in parts]))


def normalised(layer: nn.LayerNorm) -> Function:
    arguments = layer.normalized_shape, layer.weight, layer.bias, layer.eps
    return lambda x: torch.layer_norm(x, *arguments)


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

    def prepare(self, following: Affine | None = None) -> Function:
        first, second = affine(self.first), affine(self.second)
        last = second if following is None else second.then(following)
        return lambda x: last(first(x).relu_())


class Head(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width)
        )

    def prepare(self) -> Function:
        first, norm, _, second = self.children()
        before, normalise, after = affine(first), normalised(norm), affine(second)  # type: ignore[arg-type]
        return lambda x: after(normalise(before(x)).relu_())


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

    def prepare(self, mlp: MLP) -> Fuse:
        """The function (edges (E, *), d (E,)) → DFFL(mlp(edges), d), at a tenth of the cost.

        γ and β are piecewise linear in d, with a knot for each unit of c, so they are looked up
        in a table of lines.
        """
        project = mlp.prepare(affine(self.project))
        rate, start = self.condition.weight[:, 0], self.condition.bias
        knots, order = (-start / rate).detach().nan_to_num(torch.inf).sort()
        steps = torch.arange(len(knots) + 1, device=knots.device)
        active = (steps[:, None] > order.argsort()) == (rate >= 0)
        both = side_by_side(affine(self.gamma), affine(self.beta))
        slopes, intercepts = (active * rate) @ both.weight, both(active * start)

        def fuse(edges: Tensor, d: Tensor) -> Tensor:
            line = torch.bucketize(d, knots)
            found = intercepts.index_select(0, line)
            gamma, beta = found.addcmul_(slopes.index_select(0, line), d[:, None]).chunk(2, dim=1)
            return torch.addcmul(beta, gamma, project(edges))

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

    def prepare(self) -> Finish:
        """The function (x, attended) → the block's output. It overwrites `attended`."""
        first_norm, second_norm = normalised(self.first_norm), normalised(self.second_norm)
        first, second = affine(self.mlp.first), affine(self.mlp.second)
        share = self.dropout * self.training

        def drop(x: Tensor) -> Tensor:
            # Several times faster on the CPU than F.dropout, which draws one number at a time.
            return x * torch.rand_like(x).ge_(share).div_(1 - share) if share else x

        def finish(x: Tensor, attended: Tensor | None) -> Tensor:
            x = first_norm(x if attended is None else drop(attended).add_(x))
            return second_norm(drop(second(drop(first(x).relu_()))).add_(x))

        return finish
