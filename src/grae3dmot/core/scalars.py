"""Small functions of single numbers, for the kernels."""

import math

import numpy as np

from grae3dmot.core.compiled import step

_TINY, _HUGE = 1e-37, 1e18  # single precision still holds the one, and the square of the other


@step
def clip(value: float, low: float, high: float) -> float:
    """The nearest value from `low` to `high`."""
    return min(max(value, low), high)


@step
def squared(vector: complex) -> float:
    """The square of a ground-plane vector's length."""
    return vector.real**2 + vector.imag**2


@step
def norm(vector: complex) -> float:
    """A vector's length, several times as fast as `abs`, which guards against overflow."""
    return math.sqrt(squared(vector))


@step
def is_known(vector: complex) -> bool:
    """Whether neither part is NaN."""
    return not (math.isnan(vector.real) or math.isnan(vector.imag))


@step
def log32(value: float) -> float:
    """The logarithm in single precision, which is all that a network's input keeps, and faster."""
    return math.log(np.float32(clip(value, _TINY, 1 / _TINY)))


@step
def exp32(value: float) -> float:
    """The exponential in single precision."""
    return math.exp(np.float32(value))


@step
def arcsinh(value: float) -> float:
    """Linear near zero and logarithmic far out, in single precision. This form is the fastest."""
    size = np.float32(min(abs(value), _HUGE))
    return math.copysign(math.log(size + math.sqrt(size * size + np.float32(1))), value)


@step
def unit(angle: float) -> complex:
    """The unit vector at this angle: exp(i angle)."""
    return complex(math.cos(angle), math.sin(angle))


@step
def sigmoid(logit: float) -> float:
    """The probability with these log odds."""
    return 1 / (1 + math.exp(-logit))


@step
def half_logit(share: float) -> float:
    """The log odds, bounded, and halved to suit a network's inputs."""
    share = clip(share, 1e-3, 1 - 1e-4)
    return log32(share / (1 - share)) / 2


@step
def wrap(angle: float, period: float) -> float:
    """The equal angle within half a period of zero."""
    return angle - period * round(angle / period)
