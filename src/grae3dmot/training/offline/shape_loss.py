"""The loss of the network that weighs rows, taken through the smoother."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from grae3dmot.core.spatial.geometry import as_complex, as_xy
from grae3dmot.tracking.offline import shaping
from grae3dmot.tracking.offline.runs import Runs
from grae3dmot.tracking.offline.shaping import Evidence
from grae3dmot.tracking.offline.smoother import VELOCITY, System, Wishes, derivative, differences
from grae3dmot.training.offline.targets import Truth


class Smooth(torch.autograd.Function):
    """x = A⁻¹ b. With λ = A⁻¹ ∂L/∂x, a weight's gradient is minus its wish's residual times λ's."""

    @staticmethod
    def forward(
        ctx: Any,
        weights: Tensor,
        targets: Tensor,
        orders: np.ndarray,
        axes: np.ndarray,
        taps: np.ndarray,
    ) -> Tensor:
        wishes = Wishes(orders, axes, targets.numpy(), weights.numpy())
        system = System(wishes, taps)
        path = system.solve(system.pull)
        ctx.kept = wishes, taps, system, path
        return torch.from_numpy(path.copy())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        wishes, taps, system, path = ctx.kept

        def by_wish(x: np.ndarray) -> np.ndarray:
            return np.column_stack([derivative(x, taps, k) for k in range(3)])[:, wishes.orders]

        unturn = wishes.axes.conj()
        pulls = as_xy(by_wish(system.solve(gradient.resolve_conj().numpy())) * unturn)
        residuals = as_xy((by_wish(path) - wishes.targets) * unturn)
        gradients = -pulls * residuals, as_complex(pulls * wishes.weights) * wishes.axes
        return *map(torch.from_numpy, gradients), None, None, None


def shape_loss(
    outputs: Tensor, evidence: Evidence, truth: Truth, runs: Runs, importance: np.ndarray
) -> Tensor:
    outputs, of = outputs.double(), torch.from_numpy
    weights = (shaping.LOG_LIMIT * (outputs / shaping.LOG_LIMIT).tanh()).exp()
    scales, taps = of(evidence.scales[..., None]), differences(runs, evidence.times_s)
    moves = (of(evidence.corrections) * outputs[:, shaping.GAINS]) @ of(shaping.CORRECTED)
    centres = Smooth.apply(
        weights[:, shaping.CENTRE_WEIGHTS].view(-1, 4, 2) * scales,
        of(evidence.centre_targets) + moves,
        *(shaping.CENTRE_ORDERS, evidence.centre_axes, taps),
    )
    attitudes = Smooth.apply(
        weights[:, shaping.ATTITUDE_WEIGHTS].view(-1, 4, 2) * scales,
        of(evidence.attitude_targets),
        *(shaping.ATTITUDE_ORDERS, np.ones_like(evidence.centre_axes), taps),
    )
    before, own, after = of(taps[:, VELOCITY].T)
    velocities = before * centres.roll(1) + own * centres + after * centres.roll(-1)
    size_weights, tracks = weights[:, shaping.SIZE_WEIGHTS] * scales[:, 0], of(runs.tracks)
    zero = size_weights.new_zeros(len(runs), 3)
    sizes = zero.index_add(0, tracks, size_weights * of(evidence.log_sizes))
    sizes = (sizes / zero.index_add(0, tracks, size_weights))[tracks]

    counted = importance * truth.known
    moving = counted * ~np.isnan(truth.velocities)

    def mean(errors: Tensor, weights: np.ndarray, bend: float) -> Tensor:
        """Linear in an error up to about `bend`, and logarithmic beyond."""
        size = (errors.abs() ** 2 + (0.01 * bend) ** 2).sqrt()
        return (bend * (size / bend).log1p()) @ of(weights / counted.sum())

    attitude_errors = attitudes - of(truth.attitudes)
    return (
        mean(centres - of(truth.centres), counted, 2.0)
        + 0.5 * mean(velocities - of(np.nan_to_num(truth.velocities)), moving, 2.0)
        + 0.5 * mean(attitude_errors.real, counted, 0.5)
        + mean(attitude_errors.imag, counted, 0.3)
        + mean((sizes - of(truth.log_sizes)).abs().sum(1), counted, 0.5)
    )
