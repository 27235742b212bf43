"""Elementwise activations. Each passes NaN on."""

import math

import numpy as np

from tenfold import special
from tenfold.frontend.eager import eagerly
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.nn.precision import floats, real, rounded, widened
from tenfold.numpy.typing import ArrayLike

# The self-normalising constants of Klambauer et al., 2017.
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@eagerly
def relu(x: ArrayLike) -> Tracer:
    """`max(x, 0)`, in the dtype of `x`. The slope at 0 is 0."""
    x = real(x)
    return rounded(np.where(x <= 0, asarray(0, x.dtype), x), x.dtype)


@eagerly
def relu6(x: ArrayLike) -> Tracer:
    """`min(max(x, 0), 6)`, in the dtype of `x`. The slope at both ends is 0."""
    x = real(x)
    return rounded(np.where(x >= 6, asarray(6, x.dtype), relu(x)), x.dtype)


@eagerly
def leaky_relu(x: ArrayLike, negative_slope: ArrayLike = 0.2) -> Tracer:
    """`x`, times `negative_slope` where it is negative."""
    x, dtype = floats(x)
    return rounded(np.where(x >= 0, x, widened(negative_slope, dtype) * x), dtype)


@eagerly
def elu(x: ArrayLike, alpha: ArrayLike = 1.0) -> Tracer:
    """`x` where it is positive, and elsewhere `alpha * (exp(x) - 1)`."""
    x, dtype = floats(x)
    # The branch that is not chosen stays finite.
    return rounded(np.where(x > 0, x, widened(alpha, dtype) * np.expm1(np.where(x > 0, 0, x))), dtype)


@eagerly
def selu(x: ArrayLike) -> Tracer:
    """`elu`, scaled to keep a mean of 0 and a variance of 1."""
    x, dtype = floats(x)
    return rounded(_SELU_SCALE * elu(x, _SELU_ALPHA), dtype)


@eagerly
def sigmoid(x: ArrayLike) -> Tracer:
    """`1 / (1 + exp(-x))`. Neither it nor its derivatives overflow."""
    x, dtype = floats(x)
    # `abs` would lose the slope at 0.
    small = np.exp(np.where(x >= 0, -x, x))
    return rounded(np.where(x >= 0, 1, small) / (1 + small), dtype)


@eagerly
def softplus(x: ArrayLike) -> Tracer:
    """`log(1 + exp(x))`, without overflow."""
    x, dtype = floats(x)
    return rounded(np.logaddexp(x, 0), dtype)


@eagerly
def swish(x: ArrayLike) -> Tracer:
    """`x * sigmoid(x)`, also known as SiLU."""
    x, dtype = floats(x)
    return rounded(x * sigmoid(x), dtype)


@eagerly
def gelu(x: ArrayLike, approximate: bool = False) -> Tracer:
    """`x` times the normal distribution function of `x`, or with `approximate` times its `tanh` estimate."""
    x, dtype = floats(x)
    if approximate:
        # (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel in the lower tail.
        return rounded(x * sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x)), dtype)
    return rounded(0.5 * x * special.erfc(x * -math.sqrt(0.5)), dtype)
