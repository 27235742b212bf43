"""Pooling over any number of spatial axes. Padding never counts: not in an extreme, nor in an average."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import accumulator_dtype, identity
from tenfold.frontend.eager import eagerly
from tenfold.frontend.registry import interceptable
from tenfold.frontend.tracer import asarray
from tenfold.nn.images import channels_last, geometry_over, in_format
from tenfold.numpy.typing import ArrayLike, Padding, ShapeLike
from tenfold.prims.geometry import WindowGeometry, per_axis


def _pool(formula: Callable[[Value, WindowGeometry], Value]) -> Callable[..., Any]:
    """Give a formula on values with their channels last the calling convention of a pool."""

    def pool(
        inputs: ArrayLike,
        pool_size: ShapeLike,
        strides: ShapeLike | None = None,
        padding: Padding = "valid",
        data_format: str | None = None,
        *,
        dilation_rate: ShapeLike = 1,
    ) -> Any:
        x = channels_last(asarray(inputs).read(), data_format)
        sizes = per_axis("pool_size", pool_size, x.ndim - 2)
        geometry = geometry_over(x, sizes, sizes if strides is None else strides, padding, dilation_rate)
        return in_format(formula(x, geometry), data_format)

    pool.__name__ = pool.__qualname__ = formula.__name__
    pool.__doc__ = formula.__doc__
    return interceptable(eagerly(pool))


def _reduced(x: Value, geometry: WindowGeometry, combine: str) -> Value:
    windows = geometry.windows(x, 1, x.builder.constant(identity(combine, x.dtype)))
    return windows.reduce(combine, range(x.ndim, windows.ndim))


@_pool
def max_pool(x: Value, geometry: WindowGeometry) -> Value:
    """The largest element of each window. `strides` defaults to `pool_size`, as in all the pools."""
    return _reduced(x, geometry, "maximum")


@_pool
def min_pool(x: Value, geometry: WindowGeometry) -> Value:
    """The smallest element of each window."""
    return _reduced(x, geometry, "minimum")


@_pool
def sum_pool(x: Value, geometry: WindowGeometry) -> Value:
    """The sum of each window, in the dtype that `np.sum` gives."""
    return _reduced(x.cast(np.zeros(1, x.dtype).sum().dtype), geometry, "add")


@_pool
def average_pool(x: Value, geometry: WindowGeometry) -> Value:
    """The mean of each window's elements, without the padding."""
    dtype = x.dtype if accumulator_dtype(x.dtype).kind in "fc" else np.dtype(np.float64)
    total = _reduced(x.cast(accumulator_dtype(dtype)), geometry, "add")
    if all(max(pad) <= 0 for pad in geometry.pads):
        return (total / math.prod(geometry.sizes)).cast(dtype)
    return (total / _reduced(total.like(1).broadcast((1, *geometry.extents, 1)), geometry, "add")).cast(dtype)


@_pool
def concat_pool(x: Value, geometry: WindowGeometry) -> Value:
    """Put each window into the channels, one position's channels after another. The padding is zeros."""
    windows, channels = geometry.windows(x, 1, 0), x.ndim - 1
    by_position = windows.transpose((*range(channels), *range(x.ndim, windows.ndim), channels))
    return by_position.reshape((*windows.shape[:channels], math.prod(windows.shape[channels:])))
