"""Normalisations, and the statistics that go with them. Results have the dtype of the input."""

import math
from typing import Any

import numpy as np

from tenfold.dialects.ten.primitive import broadcast_shapes
from tenfold.dialects.types import Shape
from tenfold.frontend.eager import eagerly
from tenfold.frontend.tracer import Tracer
from tenfold.nn.precision import float_dtype, floats, rounded, widened
from tenfold.numpy.conventions import axis_index, axis_tuple, held_constant
from tenfold.numpy.typing import ArrayLike, Axes, Axis

_EPSILON = 1e-7
"""Keras's `config.epsilon()`."""


def _along(name: str, parameter: Any, x: Tracer, axes: Shape) -> Tracer:
    """`parameter`, ready to broadcast to `x`. It has a dimension for each of `axes`, or of `x`, or none."""
    given, axes = widened(parameter, x.dtype), tuple(sorted(axes))
    placed: Any = given
    if given.ndim == len(axes):
        placed = np.expand_dims(given, tuple(axis for axis in range(x.ndim) if axis not in axes))
    sizes = zip(placed.shape, x.shape, strict=False)
    if placed.ndim not in (0, x.ndim) or any(own not in (1, size) for own, size in sizes):
        raise ValueError(f"{name} must have the shape {tuple(x.shape[n] for n in axes)}, not {given.shape}")
    return placed


def _inverse_root(square: Any, epsilon: float | None) -> Tracer:
    return 1 / np.sqrt(square + widened(_EPSILON if epsilon is None else epsilon, square.dtype))


def _moments(x: Tracer, axes: Shape) -> tuple[Tracer, Tracer]:
    mean = x.mean(axes, keepdims=True)
    return mean, np.square(x - mean).mean(axes, keepdims=True)


@eagerly
def batch_normalization(
    x: ArrayLike,
    mean: ArrayLike,
    variance: ArrayLike,
    axis: Axis,
    offset: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    epsilon: float = 1e-3,
) -> Tracer:
    """`(x - mean) / sqrt(variance + epsilon) * scale + offset`, where these are vectors along `axis`."""
    x, dtype = floats(x)
    axes = (axis_index(axis, x.ndim),)
    factor = _inverse_root(_along("variance", variance, x, axes), epsilon)
    if scale is not None:
        factor = factor * _along("scale", scale, x, axes)
    result = (x - _along("mean", mean, x, axes)) * factor
    return rounded(result if offset is None else result + _along("offset", offset, x, axes), dtype)


@eagerly
def batch_norm_training(
    x: ArrayLike,
    axis: Axis,
    offset: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    epsilon: float = 1e-3,
) -> tuple[Tracer, Tracer, Tracer]:
    """`batch_normalization` by the mean and biased variance over all other axes, and those two vectors."""
    x, dtype = floats(x)
    axis = axis_index(axis, x.ndim)
    mean, variance = _moments(x, tuple(other for other in range(x.ndim) if other != axis))
    result = batch_normalization(x, mean, variance, axis, offset, scale, epsilon)
    return rounded(result, dtype), rounded(mean.reshape(-1), dtype), rounded(variance.reshape(-1), dtype)


@eagerly
def layer_normalization(
    x: ArrayLike,
    gamma: ArrayLike | None = None,
    beta: ArrayLike | None = None,
    axis: Axes = -1,
    epsilon: float | None = None,
) -> Tracer:
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta` over one axis or several.

    `gamma` and `beta` have the sizes of those axes, in the order of `x`. `epsilon` is 1e-7 by default.
    """
    x, dtype = floats(x)
    axes = axis_tuple(axis, x.ndim)
    mean, variance = _moments(x, axes)
    result = (x - mean) * _inverse_root(variance, epsilon)
    if gamma is not None:
        result = result * _along("gamma", gamma, x, axes)
    return rounded(result if beta is None else result + _along("beta", beta, x, axes), dtype)


@eagerly
def rms_normalization(
    x: ArrayLike, scale: ArrayLike | None = None, axis: Axes = -1, epsilon: float | None = None
) -> Tracer:
    """`x / sqrt(mean(x ** 2) + epsilon) * scale`, with arguments like those of `layer_normalization`."""
    x, dtype = floats(x)
    axes = axis_tuple(axis, x.ndim)
    result = x * _inverse_root(np.square(x).mean(axes, keepdims=True), epsilon)
    return rounded(result if scale is None else result * _along("scale", scale, x, axes), dtype)


def _near_one(x: Tracer, axes: Shape) -> Tracer:
    """`x` over its largest magnitude, so that powers neither overflow nor vanish. Zeros stay as they are."""
    peak = held_constant(abs(x).max(axes, keepdims=True, initial=0))
    return x / np.where(peak == 0, 1, peak)


@eagerly
def l2_normalize(x: ArrayLike, axis: Axes = -1) -> Tracer:
    """`x` over its Euclidean norm along one axis or several. A zero vector stays zero, with slope 1."""
    x, dtype = floats(x)
    axes = axis_tuple(axis, x.ndim)
    x = _near_one(x, axes)
    square = np.square(x).sum(axes, keepdims=True)
    return rounded(x * _inverse_root(np.where(square == 0, 1, square), 0), dtype)


@eagerly
def cosine_similarity(x: ArrayLike, y: ArrayLike, axis: Axes = -1) -> Tracer:
    """The cosine of the angle between `x` and `y` along `axis`, or 0 if either is zero. They broadcast."""
    dtype = float_dtype(x, y)
    x, y = widened(x, dtype), widened(y, dtype)
    shape = broadcast_shapes(x.shape, y.shape)
    axes = axis_tuple(axis, len(shape))

    def direction(z: Tracer) -> Tracer:
        sizes = enumerate((1,) * (len(shape) - z.ndim) + z.shape)
        return l2_normalize(np.broadcast_to(z, [shape[n] if n in axes else size for n, size in sizes]), axes)

    return rounded((direction(x) * direction(y)).sum(axes), dtype)


@eagerly
def skewness(x: ArrayLike, axis: Axes | None = None, keepdims: bool = False) -> Tracer:
    """The third central moment over the cube of the standard deviation. That of equal numbers is NaN."""
    x, dtype = floats(x)
    axes = axis_tuple(axis, x.ndim)
    # Equal numbers become exact zeros, which their rounded mean would not make them.
    x = _near_one(x - held_constant(x.max(axes, keepdims=True, initial=-math.inf)), axes)
    deviation = x - x.mean(axes, keepdims=True)
    square = np.square(deviation)
    second, third = (moment.mean(axes, keepdims=keepdims) for moment in (square, square * deviation))
    return rounded(third / (second * np.sqrt(second)), dtype)
