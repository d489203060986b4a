"""The smoother: the paths with the least weighted penalties on position, velocity and acceleration.

A path x is a complex number for each row. Penalty k asks that its derivative D_k x be the target
t_k, with the weight w_k along a unit vector u_k and w'_k across it:

    r_k = (D_k x − t_k) / u_k        x = argmin Σ_rows Σ_k  w_k Re(r_k)² + w'_k Im(r_k)²

With W_k the 2 × 2 matrix that has these weights on these axes, the minimum solves

    A x = b        A = Σ_k D_kᵀ W_k D_k        b = Σ_k D_kᵀ W_k t_k

That is a Kalman smoother as one banded linear system, which is solved for all tracks at once.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from grae3dmot.core.compiled import kernel
from grae3dmot.core.spatial.geometry import as_complex, as_xy
from grae3dmot.tracking.offline.spans import Spans

POSITION, VELOCITY, ACCELERATION = range(3)
_FINE_S = 0.05  # shorter steps would make the system too stiff to solve exactly


class Penalties(NamedTuple):
    """K penalties for each of N rows."""

    orders: np.ndarray  # (K,) of D: POSITION, VELOCITY or ACCELERATION
    axes: np.ndarray  # (N, K) u
    targets: np.ndarray  # (N, K) t
    weights: np.ndarray  # (N, K, 2) w and w'


def differences(spans: Spans, times_s: np.ndarray) -> np.ndarray:
    """Give D as (N, 3, 3): for each order, the factors of the row before, the row and the next.

    A track's end rows have a one-sided velocity and no acceleration.
    """
    return _differences(spans.tracks, np.ascontiguousarray(times_s, float))


@kernel
def _differences(tracks: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    stencils, after = np.zeros((len(tracks), 3, 3)), 0.0
    for row, stencil in enumerate(stencils):
        before = after  # the rates towards the row before, and towards the next
        goes_on = row + 1 < len(tracks) and tracks[row + 1] == tracks[row]
        after = 1 / (times_s[row + 1] - times_s[row]) if goes_on else 0.0
        sides = 2 if before and after else 1
        bend = 2 * before * after / (before + after + 1e-300)
        if _FINE_S * bend > 1:
            bend *= (_FINE_S * bend) ** -1.5
        stencil[POSITION, 1] = 1
        for column, factor in enumerate((-before, before - after, after)):
            stencil[VELOCITY, column] = factor / sides
        for column, factor in enumerate((before, -before - after, after)):
            stencil[ACCELERATION, column] = factor * bend
    return stencils


def derivative(path: Any, stencils: Any, order: int) -> Any:
    """Give D x (N,) of one order, for arrays or tensors."""
    rows, (before, own, after) = np.arange(len(path)), stencils[:, order].T
    return before * path[rows - 1] + own * path + after * path[(rows + 1) % len(path)]


class NormalEquations:
    """A x = b, with A factorised."""

    def __init__(self, penalties: Penalties, stencils: np.ndarray) -> None:
        a, self.b = _assembled(*map(np.ascontiguousarray, (*penalties, stencils)))
        self._factor = cholesky_banded(a.T, overwrite_ab=True, lower=True, check_finite=False)

    def solve(self, b: np.ndarray) -> np.ndarray:
        """Give A⁻¹ b for any complex b (N,)."""
        flat = cho_solve_banded((self._factor, True), as_xy(b).ravel(), check_finite=False)
        return as_complex(flat.reshape(-1, 2))


def smoothed(penalties: Penalties, stencils: np.ndarray) -> np.ndarray:
    """Give the path x = A⁻¹ b, as (N,) complex numbers."""
    equations = NormalEquations(penalties, stencils)
    return equations.solve(equations.b)


@kernel
def _assembled(
    orders: np.ndarray,
    axes: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    stencils: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Give A's lower band by column, over the unknowns Re x₀, Im x₀, Re x₁, Im x₁ …, and b."""
    a, b = np.zeros((2 * len(axes), 6)), np.zeros(len(axes), np.complex128)
    for row in range(len(axes)):
        for k, order in enumerate(orders):
            u, along, across = axes[row, k], weights[row, k, 0], weights[row, k, 1]
            w_xx = along * u.real**2 + across * u.imag**2
            w_xy, w_yy = (along - across) * u.real * u.imag, along + across - w_xx
            t = targets[row, k] * u.conjugate()
            w_t, d = complex(along * t.real, across * t.imag) * u, stencils[row, order]
            for i in range(3):
                if not d[i]:
                    continue
                b[row + i - 1] += d[i] * w_t  # Dᵀ W t
                for j in range(i, 3):  # Dᵀ W D, in blocks of 2 × 2
                    column, down = 2 * (row + i - 1), 2 * (j - i)
                    a[column, down] += d[i] * d[j] * w_xx
                    a[column, down + 1] += d[i] * d[j] * w_xy
                    a[column + 1, down] += d[i] * d[j] * w_yy
                    if down:
                        a[column + 1, down - 1] += d[i] * d[j] * w_xy
    return a, b
