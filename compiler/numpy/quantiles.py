"""Medians and quantiles, from the order statistics of rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX, kind
from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape
from tenfold.frontend.promotion import is_weak, result_type
from tenfold.frontend.registry import unsupported
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.conventions import (
    axis_tuple,
    builder,
    deliver,
    is_numpy_inexact,
    join,
    provides,
    require_all,
    require_choice,
    span,
)
from tenfold.numpy.moments import mean
from tenfold.numpy.reductions import kept_shape
from tenfold.numpy.typing import ArrayLike, Axes, Writable

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]


class _Rows:
    """A matrix with one row for each result. `count` is a column: the rows' lengths."""

    def __init__(self, a: Any, axis: Axes | None, keepdims: bool, skips_nan: bool) -> None:
        a = asarray(a)
        axes = axis_tuple(axis, a.ndim)
        others = [axis for axis in range(a.ndim) if axis not in axes]
        self.shape: Shape = kept_shape(a.shape, axes) if keepdims else tuple(a.shape[i] for i in others)
        self.length = math.prod(a.shape[axis] for axis in axes)
        rows = a.read().transpose([*others, *axes]).reshape((math.prod(self.shape), self.length))
        self.rows = rows
        self.skips_nan = skips_nan and kind(a.dtype) in "fc"
        self.count = builder().full((1, 1), self.length, INDEX)
        if self.skips_nan:
            self.count = rows.equal(rows).cast(INDEX).reduce("add", [1]).reshape((rows.shape[0], 1))

    def at(self, *indices: Value) -> list[Value]:
        """What each row would hold at these indices after a sort, or at its nearest end."""
        height, width = self.rows.shape[0], indices[0].shape[1]
        index = join([x.cast(INDEX).broadcast((height, width)) for x in indices], 1)
        (found,) = builder().library("select", self.rows, index.apply("minimum", self.count - 1))
        return [span(found, 1, n * width, width) for n in range(len(indices))]

    def spoiled_by_nan(self, result: Value) -> Value:
        if self.skips_nan or kind(self.rows.dtype) not in "fc" or not self.length:
            return result
        has_nan = self.rows.apply("isnan").reduce("bitwise_or", [1]).reshape((self.rows.shape[0], 1))
        last = self.at(self.count - 1)[0].cast(result.dtype) if kind(self.rows.dtype) == "c" else np.nan
        return has_nan.select(last, result)


def _median(a: Any, axis: Axes | None, out: Writable | None, keepdims: bool, skips_nan: bool) -> Tracer:
    table = _Rows(a, axis, keepdims, skips_nan)
    if not table.length:
        centre = mean(Tracer.fresh(table.rows), 1, keepdims=True).read()
    else:
        low, high = table.at((table.count - 1) // 2, table.count // 2)
        alone, between = (mean(Tracer.fresh(x), 1, keepdims=True).read() for x in (low, join([low, high], 1)))
        is_odd = (table.count % 2).equal(1) | table.count.equal(0)
        centre = table.spoiled_by_nan(is_odd.select(low if table.skips_nan else alone, between))
    return deliver(centre.reshape(table.shape), out)


@provides(np.median)
def median(
    a: ArrayLike,
    axis: Axes | None = None,
    out: Writable | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tracer:
    return _median(a, axis, out, keepdims, skips_nan=False)


@provides(np.nanmedian)
def nanmedian(
    a: ArrayLike,
    axis: Axes | None = None,
    out: Writable | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tracer:
    return _median(a, axis, out, keepdims, skips_nan=True)


def _plotting_position(alpha: float, beta: float) -> Callable[[Value, Value], Value]:
    """The family of estimators in Hyndman and Fan, "Sample quantiles in statistical packages" (1996)."""
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _nearest_even_rank(n: Value, q: Value) -> Value:
    return (n * q).apply("rint") - 1


def _halfway_at_ties(n: Value, q: Value) -> Value:
    place = n * q - 1
    return place.equal(place.apply("floor")).select(place + 0.5, place.apply("ceil"))


# Where the quantile `q` lies in a sorted row of `n` elements.
_AT_AN_ELEMENT: dict[str, Callable[[Value, Value], Value]] = {
    "lower": lambda n, q: ((n - 1) * q).apply("floor"),
    "higher": lambda n, q: ((n - 1) * q).apply("ceil"),
    "nearest": lambda n, q: ((n - 1) * q).apply("rint"),
    "inverted_cdf": lambda n, q: (n * q - 1).apply("ceil"),
    "closest_observation": _nearest_even_rank,
}
_BETWEEN_ELEMENTS: dict[str, Callable[[Value, Value], Value]] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: 0.5 * (_AT_AN_ELEMENT["lower"](n, q) + _AT_AN_ELEMENT["higher"](n, q)),
    "averaged_inverted_cdf": _halfway_at_ties,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(1 / 2, 1 / 2),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


def _interpolate(table: _Rows, place: Value, precision: Any) -> Value:
    below = place.apply("floor")
    low, high = table.at(below, below + 1)
    dtype = result_type(low, precision)
    gap = (Tracer.fresh(high) - Tracer.fresh(low)).read().cast(dtype)
    weight = place - below
    # Starting from the nearer end keeps the result monotonic.
    from_low, from_high = low.cast(dtype) + gap * weight.cast(dtype), gap * (1 - weight).cast(dtype)
    return (weight >= 0.5).select(high.cast(dtype) - from_high, from_low)


def _quantile_function(original: Any, *, whole: int, skips_nan: bool) -> Callable[..., Any]:
    def function(
        a: ArrayLike,
        q: ArrayLike,
        axis: Axes | None = None,
        out: Writable | None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: ArrayLike | None = None,
    ) -> Tracer:
        if weights is not None:
            raise unsupported(f"numpy.{original.__name__} with the argument 'weights'")
        table = _Rows(a, axis, keepdims, skips_nan)
        if table.rows.dtype.kind == "c":
            raise TypeError("a must be an array of real numbers")
        require_choice("method", method, (*_BETWEEN_ELEMENTS, *_AT_AN_ELEMENT))
        fractions = asarray(q) if whole == 1 else asarray(q) / whole
        require_all((fractions >= 0) & (fractions <= 1), ValueError, f"q must be in the range [0, {whole}]")
        if not table.length:
            if skips_nan:
                return mean(a, axis, out=out, keepdims=keepdims)
            raise IndexError("cannot take a quantile of no elements")

        if method == "linear" and not is_numpy_inexact(fractions.dtype):
            method = "lower"
        dtype = result_type(fractions, 1.0)
        n, row = table.count.cast(dtype), fractions.read().cast(dtype).reshape((1, fractions.size))
        if method in _AT_AN_ELEMENT:
            (found,) = table.at(_AT_AN_ELEMENT[method](n, row))
        else:
            found = _interpolate(table, _BETWEEN_ELEMENTS[method](n, row), 1.0 if is_weak(q) else dtype)
        found = table.spoiled_by_nan(found).transpose((1, 0))
        found = found.reshape((*fractions.shape, *table.shape))
        # NumPy's NaN-skipping forms work row by row, which leaves each row's quantiles side by side.
        order = (*range(fractions.ndim, found.ndim), *range(fractions.ndim)) if skips_nan else None
        return deliver(found, out, order)

    function.__name__ = function.__qualname__ = original.__name__
    return provides(original)(function)


quantile = _quantile_function(np.quantile, whole=1, skips_nan=False)
percentile = _quantile_function(np.percentile, whole=100, skips_nan=False)
nanquantile = _quantile_function(np.nanquantile, whole=1, skips_nan=True)
nanpercentile = _quantile_function(np.nanpercentile, whole=100, skips_nan=True)
