"""Samples of numbers. Parameters may be traced arrays, which broadcast to the sample's shape."""

import math
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.primitive import broadcast_shapes
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.dialects.types import Shape
from tenfold.frontend.eager import eagerly
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.numpy.conventions import require_all
from tenfold.numpy.typing import ArrayLike, DTypeLike, ShapeLike
from tenfold.random import variates
from tenfold.random.keys import read_dtype, read_key, read_shape, wrapped
from tenfold.random.philox import blocks
from tenfold.random.variates import DOUBLE, FARTHEST_TAIL


def read_real(name: str, parameter: Any, dtype: DType = DOUBLE) -> Value:
    value = asarray(parameter).read()
    if value.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not {value.dtype}")
    return value.cast(dtype)


def sample_shape(shape: ShapeLike | None, *parameters: Shape) -> Shape:
    """The shape asked for, or for None that of the parameters. No two elements share their randomness."""
    needed = broadcast_shapes(*parameters)
    shape = needed if shape is None else read_shape(shape)
    if len(needed) > len(shape) or any(
        a not in (1, b) for a, b in zip(needed[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"parameters of shape {needed} do not broadcast to the sample's shape {shape}")
    return shape


@eagerly
def uniform(
    key: ArrayLike,
    shape: ShapeLike = (),
    dtype: DTypeLike = float,
    minval: ArrayLike = 0.0,
    maxval: ArrayLike = 1.0,
) -> Tracer:
    """Uniform on `[minval, maxval)`."""
    words, dtype = read_key(key), read_dtype(dtype, "f")
    working = accumulator_dtype(dtype)
    low, high = read_real("minval", minval, dtype), read_real("maxval", maxval, dtype)
    shape, width = sample_shape(shape, low.shape, high.shape), high.cast(working) - low.cast(working)
    require_all(
        (width >= 0) & (width < math.inf), ValueError, "maxval - minval must be finite and not negative"
    )
    x = (low.cast(working) + variates.fraction(blocks(words, shape), working) * width).cast(dtype)
    # Rounding may reach the excluded end. It takes from the other end just as much as it gives to that one.
    return finish((x < high).select(x, low))


@eagerly
def normal(key: ArrayLike, shape: ShapeLike = (), dtype: DTypeLike = float) -> Tracer:
    """Normal, with mean 0 and variance 1."""
    block, dtype = blocks(read_key(key), read_shape(shape)), read_dtype(dtype, "f")
    return finish(variates.gaussian(block, accumulator_dtype(dtype)).cast(dtype))


@eagerly
def truncated_normal(
    key: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = float,
) -> Tracer:
    """The standard normal, given that it lies in `[lower, upper]`. Either bound may be infinite."""
    words, dtype = read_key(key), read_dtype(dtype, "f")
    low, high = read_real("lower", lower), read_real("upper", upper)
    shape = sample_shape(shape, low.shape, high.shape)
    message = f"lower must be below upper, and the interval must come within {FARTHEST_TAIL} of 0"
    require_all((low < high) & (low <= FARTHEST_TAIL) & (high >= -FARTHEST_TAIL), ValueError, message)
    x = variates.truncated_gaussian(blocks(words, shape), low, high)
    return finish(x.apply("maximum", low).apply("minimum", high).cast(dtype))


def _integer(name: str, bound: Any) -> Any:
    """A Python int stays one, since a bound may lie just past the widest dtype."""
    if not isinstance(bound, int) and (bound := asarray(bound)).dtype.kind not in "iu":
        raise TypeError(f"{name} must be an integer, not {bound.dtype}")
    return bound


@eagerly
def randint(
    key: ArrayLike, shape: ShapeLike, minval: ArrayLike, maxval: ArrayLike, dtype: DTypeLike = int
) -> Tracer:
    """Integers, uniform on `[minval, maxval)`. `maxval` may be one more than the dtype holds."""
    words, dtype = read_key(key), read_dtype(dtype, "iu")
    minval, maxval, limits = _integer("minval", minval), _integer("maxval", maxval), np.iinfo(dtype)
    low, high = wrapped(minval), wrapped(maxval)
    shape = sample_shape(shape, low.shape, high.shape)
    require_all(asarray(minval < maxval), ValueError, "minval must be below maxval")
    fits = asarray(minval >= limits.min) & asarray(maxval <= limits.max + 1)
    require_all(fits, ValueError, f"minval or maxval is out of bounds for {dtype}")
    return finish((low + variates.up_to(blocks(words, shape), high - low - 1)).cast(dtype))


@eagerly
def bernoulli(key: ArrayLike, p: ArrayLike = 0.5, shape: ShapeLike | None = None) -> Tracer:
    """True with probability `p`: `uniform(key, shape) < p`."""
    words, chance = read_key(key), read_real("p", p)
    return finish(variates.fraction(blocks(words, sample_shape(shape, chance.shape)), DOUBLE) < chance)
