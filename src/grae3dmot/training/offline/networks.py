"""Fitting one small network, and merging several."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from grae3dmot.models.perceptron import Perceptron
from grae3dmot.tracking.offline.refiner import Layers
from grae3dmot.training.settings import cosine_rate

Rng = np.random.Generator
_ROWS_PER_STEP = 1024


def classifier(
    x: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    width: int,
    decay: float,
    steps: int,
    rng: Rng,
    unread: list[bool] | bool = False,
    noise: np.ndarray | float = 0.0,
) -> Layers:
    """Fit a network to probabilities, (N,) or (N, outputs). Rows are drawn by their weights, and
    `noise` scales one normal number a row into each feature."""
    drawn, targets = drawn_rows(weights, steps, rng), targets.reshape(len(x), -1)
    sample, spread = tensor(x[:: len(x) // 50_000 + 1]), tensor(np.asarray(noise))
    network = Perceptron(sample, width, torch.zeros(targets.shape[1]), torch.as_tensor(unread))

    def loss() -> Tensor:
        rows = next(drawn)
        logits = network(tensor(x[rows]) + spread * torch.randn(len(rows), 1))
        return binary_cross_entropy_with_logits(logits, tensor(targets[rows]))

    return trained(network, loss, steps, 3e-3, decay)


def drawn_rows(weights: np.ndarray, steps: int, rng: Rng) -> Iterator[np.ndarray]:
    """Draw each step's rows, with chances in proportion to their `weights`."""
    odds = weights.astype(float)
    return iter(rng.choice(len(odds), (steps, _ROWS_PER_STEP), p=odds / odds.sum()))


def trained(
    network: Perceptron, loss: Callable[[], Tensor], steps: int, rate: float, decay: float
) -> Layers:
    """Minimise `loss` with AdamW on a cosine schedule, and give the layers as arrays."""
    optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: cosine_rate(step, steps))
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    return network.layers()


def mean_of(members: list[Layers]) -> Layers:
    """Build one wide network whose output is the mean of the members'."""
    first, second, last = (
        [np.array(part) for part in zip(*layer, strict=True)]
        for layer in zip(*members, strict=True)
    )
    return [
        (np.concatenate(first[0]), first[1].ravel()),
        (block_diag(*second[0]), second[1].ravel()),
        (np.concatenate(last[0], 1) / len(members), last[1].mean(0)),
    ]


def tensor(values: np.ndarray) -> Tensor:
    """Convert an array to float32, which the networks read."""
    return torch.from_numpy(values).float()
