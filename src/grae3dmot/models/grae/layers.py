"""The small parts that both encoders and the association use."""

import torch
from torch import Tensor, nn

from grae3dmot.models.dropout import Dropout


def xavier(module: nn.Module) -> None:
    """Give each linear layer in `module` Xavier's uniform weights and no bias, in place."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)


class MLP(nn.Module):
    """Linear, ReLU, Linear."""

    def __init__(
        self, inputs: int, hidden: int, outputs: int, dropout: float = 0.0, use_xavier: bool = True
    ) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, hidden)
        self.dropout = Dropout(dropout)
        self.second = nn.Linear(hidden, outputs)
        if use_xavier:
            xavier(self)

    def forward(self, x: Tensor) -> Tensor:
        """Map (*, inputs) to (*, outputs)."""
        return self.second(self.hidden(x))

    def hidden(self, x: Tensor) -> Tensor:
        """Give the input of the second layer."""
        return self.dropout(self.first(x).relu())


class Head(nn.Sequential):
    """Linear, LayerNorm, ReLU, Linear, all of width C."""

    def __init__(self, width: int) -> None:
        super().__init__(
            nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width)
        )


class DistanceFusion(nn.Module):
    """The distance-aware feature fusion layer, which starts as a plain linear one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, width)
        self.condition = nn.Linear(1, width)
        self.gamma = nn.Linear(width, width)
        self.beta = nn.Linear(width, width)
        for layer, constant in ((self.gamma, 1.0), (self.beta, 0.0)):
            nn.init.zeros_(layer.weight)
            nn.init.constant_(layer.bias, constant)

    def forward(self, mlp: MLP, edges: Tensor, d: Tensor) -> Tensor:
        """γ(c) ⊙ Linear(MLP(edge)) + β(c), with c = ReLU(Linear(d)); d is (E, 1)."""
        x, c = mlp(edges), self.condition(d).relu()
        return self.gamma(c) * self.project(x) + self.beta(c)


class AttentionBlock(nn.Module):
    """The layers of an attention block. A subclass attends on its own kind of graph."""

    def __init__(self, width: int, heads: int, dropout: float, attends: bool = True) -> None:
        super().__init__()
        self.width, self.by_head = width, (heads, width // heads)
        self.scale = (width // heads) ** -0.5
        # (H, C) each head's channels. On few channels, a product with it is faster than a reshape.
        self.channels: Tensor
        channels = torch.eye(heads).repeat_interleave(width // heads, 1)
        self.register_buffer("channels", channels, persistent=False)
        if attends:
            self.query = nn.Linear(width, width)
            self.key = nn.Linear(width, width)
            self.value = nn.Linear(width, width)
            self.output = nn.Linear(width, width)
        self.dropout = Dropout(dropout)
        self.first_norm = nn.LayerNorm(width)
        self.mlp = MLP(width, width // 4, width, dropout)
        self.second_norm = nn.LayerNorm(width)
        xavier(self)

    def finish(self, x: Tensor) -> Tensor:
        """What follows the attention's residual: LayerNorm, the MLP's residual, LayerNorm."""
        x = self.first_norm(x)
        return self.second_norm(x + self.dropout(self.mlp(x)))
