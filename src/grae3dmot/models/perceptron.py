"""The network that each part of the offline mode's refiner is."""

import numpy as np
import torch
from torch import Tensor, nn


class Perceptron(nn.Module):
    """Standardise, Linear, ReLU, Linear, ReLU, Linear."""

    def __init__(
        self, sample: Tensor, width: int, start: Tensor, unread: Tensor | bool = False
    ) -> None:
        """`sample` holds some inputs, `start` is the first output, and `unread` marks features."""
        super().__init__()
        self.mean = nn.Buffer(sample.mean(0))
        self.scale = nn.Buffer(~torch.as_tensor(unread) / (sample.std(0, correction=0) + 0.1))
        self.first = nn.Linear(sample.shape[1], width)
        self.second = nn.Linear(width, width // 2)
        self.last = nn.Linear(width // 2, len(start))
        with torch.no_grad():
            self.last.weight *= 0.1
            self.last.bias.copy_(start)

    def forward(self, x: Tensor) -> Tensor:
        """Map raw features (N, F) to outputs (N, O)."""
        return self.last(self.second(self.first((x - self.mean) * self.scale).relu()).relu())

    @torch.no_grad()
    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Weights and biases, with the standardising folded into the first."""
        weight = self.first.weight * self.scale
        pairs = [(weight, self.first.bias - weight @ self.mean)]
        pairs += [(layer.weight, layer.bias) for layer in (self.second, self.last)]
        return [(weight.numpy().copy(), bias.numpy().copy()) for weight, bias in pairs]
