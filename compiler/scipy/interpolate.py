"""The evaluation of `scipy.interpolate`'s splines and grids. The host fits the splines."""

import itertools
import operator
from functools import reduce
from typing import Any

import numpy as np
import scipy.interpolate
from scipy.interpolate import (
    Akima1DInterpolator,
    BSpline,
    CubicHermiteSpline,
    CubicSpline,
    PchipInterpolator,
    PPoly,
)

from tenfold.scipy.lowering import attributes, floats, leave_to_the_host, lowers, lowers_method


def _interval(knots: Any, x: Any, first: Any = 0, spare: Any = 0) -> Any:
    """The last is closed, and the outer two go on for ever."""
    return np.clip(np.searchsorted(knots, x, "right") - 1, first, len(knots) - 2 - spare)


def _with_axes(x: Any, like: Any) -> Any:
    return x.reshape(x.shape + (1,) * (like.ndim - x.ndim))


def _finished(y: Any, x: Any, low: Any, high: Any, extrapolates: Any) -> Any:
    return np.asarray(y if extrapolates else np.where(_with_axes((x >= low) & (x <= high), y), y, np.nan))


@lowers_method("__call__", PPoly, CubicSpline, CubicHermiteSpline, PchipInterpolator, Akima1DInterpolator)
def _piecewise_polynomial(spline: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
    c, knots, axis, usually = attributes(spline, "c", "x", "axis", "extrapolate")
    x, extrapolate = floats(x, "fiub").astype(np.float64), usually if extrapolate is None else extrapolate
    leave_to_the_host(unless=axis == 0 and nu >= 0)
    is_rising = knots[-1] >= knots[0]
    sign, low, high = (
        np.where(is_rising, 1.0, -1.0),
        np.minimum(knots[0], knots[-1]),
        np.maximum(knots[0], knots[-1]),
    )
    if extrapolate == "periodic":
        x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
    piece = _interval(sign * knots, sign * x)
    y = np.zeros_like(c[0][piece])
    offset = _with_axes(x - knots[piece], y)
    for n in range(len(c) - nu):
        y = y * offset + c[n][piece] * reduce(operator.mul, range(len(c) - n - nu, len(c) - n), 1)
    return _finished(y, x, low, high, extrapolate)


@lowers_method("__call__", BSpline)
def _b_spline(spline: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
    """By de Boor's algorithm."""
    knots, c, degree, axis, usually = attributes(spline, "t", "c", "k", "axis", "extrapolate")
    x, extrapolate, k = (
        floats(x, "fiub").astype(np.float64),
        usually if extrapolate is None else extrapolate,
        int(degree),
    )
    leave_to_the_host(unless=axis == 0 and nu == 0)
    low, high = knots[k], knots[len(knots) - k - 1]
    if extrapolate == "periodic":
        x = low + (x - low) % (high - low)
    piece = _interval(knots, x, k, k)
    points = [c[piece - k + j] for j in list(range(k + 1))]
    for level in list(range(1, k + 1)):
        for j in list(range(k, level - 1, -1)):
            left, right = knots[piece - k + j], knots[piece + 1 + j - level]
            share = _with_axes(np.asarray((x - left) / (right - left)), points[j])
            points[j] = (1 - share) * points[j - 1] + share * points[j]
    return _finished(points[k], x, low, high, extrapolate)


@lowers_method("__call__", scipy.interpolate.interp1d)
def _line_segments(table: Any, x: Any) -> Any:
    kind, knots, y, _, is_strict, extrapolates, below, above = attributes(
        table,
        "_kind",
        "x",
        "y",
        "axis",
        "bounds_error",
        "_extrapolate",
        "_fill_value_below",
        "_fill_value_above",
    )
    leave_to_the_host(unless=kind == "linear" and y.ndim == 1 and y.dtype == knots.dtype == np.float64)
    x = floats(x, "fiub").astype(np.float64)
    if extrapolates:
        piece = np.clip(np.searchsorted(knots, x), 1, len(knots) - 1) - 1
        slope = (y[piece + 1] - y[piece]) / (knots[piece + 1] - knots[piece])
        return np.asarray(slope * (x - knots[piece]) + y[piece])
    if is_strict and ((x < knots[0]) | (x > knots[-1])).any():
        raise ValueError("A value in x_new is outside the interpolation range.")
    return np.asarray(np.interp(x, knots, y, below.reshape(()), above.reshape(())))


@lowers(scipy.interpolate.interpn)
def interpn(
    points: Any,
    values: Any,
    xi: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Any:
    values, axes = floats(values), [floats(x, "fiu").astype(np.float64) for x in points]
    leave_to_the_host(unless=method in ("linear", "nearest") and values.dtype == np.float64)
    leave_to_the_host(
        unless=all(x.ndim == 1 and len(x) == n > 1 for x, n in zip(axes, values.shape, strict=False))
    )
    leave_to_the_host(unless=0 < len(axes) <= values.ndim)
    if isinstance(xi, tuple) and len(xi) > 1:
        xi = np.stack(np.broadcast_arrays(*xi), -1)
    else:
        xi = np.asarray(xi[0] if isinstance(xi, tuple) else xi)
        xi = xi.reshape(-1, len(axes)) if xi.ndim == 1 else xi
    leave_to_the_host(unless=xi.ndim > 0 and xi.shape[-1] == len(axes))
    corners, is_inside = [], True
    for n, given in enumerate(axes):
        sign = np.where(given[-1] > given[0], 1.0, -1.0)
        knots, x = sign * given, sign * xi[..., n]
        if not (np.diff(knots) > 0).all():
            raise ValueError("The points in each dimension must be strictly ascending or descending")
        is_inside = is_inside & (x >= knots[0]) & (x <= knots[-1])
        piece = _interval(knots, x)
        share = (x - knots[piece]) / (knots[piece + 1] - knots[piece])
        is_beyond = (share > 0.5) | ((share == 0.5) & (sign < 0))
        corners.append(
            [(piece, 1 - share), (piece + 1, share)]
            if method == "linear"
            else [(piece + is_beyond, 1 + 0 * share)]
        )
    if bounds_error and not np.all(is_inside):
        raise ValueError("One of the requested xi is out of bounds")
    total: Any = 0.0
    for corner in list(itertools.product(*corners)):
        height = values[tuple([index for index, _ in corner])]
        total = total + height * _with_axes(
            np.asarray(reduce(operator.mul, [weight for _, weight in corner])), height
        )
    if bounds_error or fill_value is None:
        return np.asarray(total)
    return np.where(_with_axes(is_inside | np.isnan(xi).any(-1), total), total, fill_value)


@lowers_method("__call__", scipy.interpolate.RegularGridInterpolator)
def _regular_grid(grid: Any, xi: Any, method: Any = None) -> Any:
    points, values, usually, is_strict, fill = attributes(
        grid, "grid", "values", "method", "bounds_error", "fill_value"
    )
    return interpn(points, values, xi, method or usually, is_strict, fill)
