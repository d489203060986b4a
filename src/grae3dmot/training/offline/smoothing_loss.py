"""The loss of the network that weighs rows, taken through the smoother."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from grae3dmot.core.spatial.geometry import as_complex, as_xy
from grae3dmot.tracking.engine.state import HEIGHT
from grae3dmot.tracking.offline.smoother import (
    VELOCITY,
    NormalEquations,
    Penalties,
    derivative,
    differences,
)
from grae3dmot.tracking.offline.smoothing import SmootherInputs, weighted
from grae3dmot.tracking.offline.spans import Spans
from grae3dmot.training.offline.targets import Truth


class Smooth(torch.autograd.Function):
    """The smoother with gradients. For x = A⁻¹ b and the adjoint λ = A⁻¹ ∂L/∂x, a weight's gradient
    is minus its penalty's residual times λ's."""

    @staticmethod
    def forward(
        ctx: Any,
        weights: Tensor,
        targets: Tensor,
        orders: np.ndarray,
        axes: np.ndarray,
        stencils: np.ndarray,
    ) -> Tensor:
        """Solve for the path x (N,), from the fields of `Penalties` and D."""
        penalties = Penalties(orders, axes, targets.numpy(), weights.numpy())
        equations = NormalEquations(penalties, stencils)
        path = equations.solve(equations.b)
        ctx.kept = penalties, stencils, equations, path
        return torch.from_numpy(path.copy())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        """Give the gradients of the weights and of the targets, with one more solve."""
        penalties, stencils, equations, path = ctx.kept

        def by_penalty(x: np.ndarray) -> np.ndarray:
            return np.column_stack([derivative(x, stencils, k) for k in range(3)])[
                :, penalties.orders
            ]

        unturn = penalties.axes.conj()
        adjoint = as_xy(by_penalty(equations.solve(gradient.resolve_conj().numpy())) * unturn)
        residuals = as_xy((by_penalty(path) - penalties.targets) * unturn)
        gradients = -adjoint * residuals, as_complex(adjoint * penalties.weights) * penalties.axes
        return *map(torch.from_numpy, gradients), None, None, None


def robust_size(errors: Tensor, bend: float) -> Tensor:
    """Measure errors linearly up to about `bend`, and logarithmically beyond."""
    size = (errors.abs() ** 2 + (0.01 * bend) ** 2).sqrt()
    return bend * (size / bend).log1p()


def smoothing_loss(
    outputs: Tensor, inputs: SmootherInputs, truth: Truth, spans: Spans, importance: np.ndarray
) -> Tensor:
    """Sum the robust mean errors of the smoothed centres, velocities, heights, yaws and sizes.
    `outputs` (N, 23) are the network's, and `importance` (N,) weighs each row."""
    of, stencils = torch.from_numpy, differences(spans, inputs.times_s)
    *paths, size_weights = weighted(inputs, outputs.double(), of, torch.tanh, torch.exp)
    centres, attitudes = (
        Smooth.apply(p.weights, p.targets, p.orders, p.axes, stencils) for p in paths
    )
    velocities, tracks = derivative(centres, of(stencils), VELOCITY), of(spans.tracks)
    zero = size_weights.new_zeros(len(spans), 3)
    sizes = zero.index_add(0, tracks, size_weights * of(inputs.log_sizes))
    sizes = (sizes / zero.index_add(0, tracks, size_weights))[tracks]

    counted = importance * truth.known
    moving = counted * ~np.isnan(truth.velocities)

    def mean(errors: Tensor, weights: np.ndarray, bend: float) -> Tensor:
        return robust_size(errors, bend) @ of(weights / counted.sum())

    attitude_errors = attitudes - of(truth.attitudes)
    size_errors = (sizes - of(truth.log_sizes)).abs()
    size_errors = size_errors * of(truth.has_height[:, None] | (np.arange(3) != HEIGHT))
    return (
        mean(centres - of(truth.centres), counted, 2.0)
        + 0.5 * mean(velocities - of(np.nan_to_num(truth.velocities)), moving, 2.0)
        + 0.5 * mean(attitude_errors.real, counted * truth.has_height, 0.5)
        + mean(attitude_errors.imag, counted, 0.3)
        + mean(size_errors.sum(1), counted, 0.5)
    )
