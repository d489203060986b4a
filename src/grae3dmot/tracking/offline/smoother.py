"""The paths that best meet weighted wishes about position, velocity and acceleration.

A path x is a complex number for each row. Wish k is that its derivative of order d_k be t_k, with
one weight along a unit vector u_k and another across it:

    r_k = (D^d_k x − t_k) / u_k        x = argmin Σ_rows Σ_k  w_k Re(r_k)² + w'_k Im(r_k)²

That is a Kalman smoother as one banded linear system, which is solved for all tracks at once.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from grae3dmot.core.compiled import kernel
from grae3dmot.core.spatial.geometry import as_complex, as_xy
from grae3dmot.tracking.offline.runs import Runs

POSITION, VELOCITY, ACCELERATION = range(3)
_FINE_S = 0.05  # shorter steps would make the system too stiff to solve exactly


class Wishes(NamedTuple):
    orders: np.ndarray  # (K,) d
    axes: np.ndarray  # (N, K) u
    targets: np.ndarray  # (N, K) t
    weights: np.ndarray  # (N, K, 2) w and w'


def differences(runs: Runs, times_s: np.ndarray) -> np.ndarray:
    """(N, 3, 3): for each order, the factors of the row before, the row itself and the next.

    A track's end rows have a one-sided velocity and no acceleration.
    """
    rates = np.zeros((2, len(times_s)))  # towards the row before, and towards the next
    inside = np.flatnonzero(np.diff(runs.tracks) == 0)
    rates[0, inside + 1] = rates[1, inside] = 1 / (times_s[inside + 1] - times_s[inside])
    before, after = rates
    sides = np.maximum(np.count_nonzero(rates, axis=0), 1)
    bend = 2 * before * after / (before + after + 1e-300)
    bend *= np.minimum(1 / (_FINE_S * bend + 1e-300), 1) ** 1.5
    taps = np.zeros((len(times_s), 3, 3))
    taps[:, POSITION, 1] = 1
    taps[:, VELOCITY] = (np.array([-before, before - after, after]) / sides).T
    taps[:, ACCELERATION] = (np.array([before, -before - after, after]) * bend).T
    return taps


def derivative(path: np.ndarray, taps: np.ndarray, order: int) -> np.ndarray:
    before, own, after = taps[:, order].T
    return before * np.roll(path, 1) + own * path + after * np.roll(path, -1)


class System:
    """The wishes' normal equations, factorised."""

    def __init__(self, wishes: Wishes, taps: np.ndarray) -> None:
        band, self.pull = _normal_equations(*map(np.ascontiguousarray, (*wishes, taps)))
        self._factor = cholesky_banded(band.T, overwrite_ab=True, lower=True, check_finite=False)

    def solve(self, pull: np.ndarray) -> np.ndarray:
        flat = cho_solve_banded((self._factor, True), as_xy(pull).ravel(), check_finite=False)
        return as_complex(flat.reshape(-1, 2))


def smoothed(wishes: Wishes, taps: np.ndarray) -> np.ndarray:
    system = System(wishes, taps)
    return system.solve(system.pull)


@kernel
def _normal_equations(
    orders: np.ndarray, axes: np.ndarray, targets: np.ndarray, weights: np.ndarray, taps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lower band of the matrix over x₀, y₀, x₁, y₁ …, by column, and the right side."""
    count = len(axes)
    band, pull = np.zeros((2 * count, 6)), np.zeros(count, np.complex128)
    for row in range(count):
        for wish, order in enumerate(orders):
            axis, along, across = axes[row, wish], weights[row, wish, 0], weights[row, wish, 1]
            xx = along * axis.real**2 + across * axis.imag**2
            xy, yy = (along - across) * axis.real * axis.imag, along + across - xx
            local = targets[row, wish] * axis.conjugate()
            force = complex(along * local.real, across * local.imag) * axis
            for a in range(3):
                if not taps[row, order, a]:
                    continue
                pull[row + a - 1] += taps[row, order, a] * force
                x = 2 * (row + a - 1)
                for b in range(a, 3):
                    factor, down = taps[row, order, a] * taps[row, order, b], 2 * (b - a)
                    band[x, down] += factor * xx
                    band[x, down + 1] += factor * xy
                    band[x + 1, down] += factor * yy
                    if down:
                        band[x + 1, down - 1] += factor * xy
    return band, pull
