"""Differences, integrals, interpolation, polynomials and one-dimensional convolution."""

import math
import operator
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import is_exactly, possibly
from tenfold.dialects.dtypes import IS_NUMPY_2_6
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.frontend import layout, views
from tenfold.frontend.layout import replaced
from tenfold.frontend.promotion import as_operand, convert, result_type
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.numpy.conventions import (
    OMITTED,
    along,
    axis_index,
    axis_tuple,
    builder,
    is_numpy_inexact,
    join,
    positions,
    provides,
    require_all,
    require_castable,
    require_choice,
)
from tenfold.numpy.creation import zeros_like
from tenfold.numpy.elementwise import where
from tenfold.numpy.joining import concatenate
from tenfold.numpy.shapes import atleast_1d
from tenfold.numpy.sorting import argsort, insertion_points
from tenfold.numpy.typing import ArrayLike, Axes, Axis, Int
from tenfold.numpy.versions import is_at_least

__all__ = [
    "convolve", "correlate", "diff", "ediff1d", "gradient", "interp", "polyval", "trapezoid", "unwrap",
    "vander",
]  # fmt: skip

_FLOAT64 = np.dtype(np.float64)


def _neighbours(x: Tracer, axis: int) -> tuple[Tracer, Tracer]:
    """Each element that has a successor, and those successors."""
    return along(x, axis, slice(-1)), along(x, axis, slice(1, None))


def _lying_along(vector: Tracer, axis: int, ndim: int) -> Tracer:
    return views.reshape(vector, replaced((1,) * ndim, axis, vector.size))


@provides(np.diff)
def diff(
    a: ArrayLike, n: Int = 1, axis: Axis = -1, prepend: ArrayLike = OMITTED, append: ArrayLike = OMITTED
) -> Any:
    if (n := operator.index(n)) == 0:
        return a
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    a = asarray(a)
    if not a.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = axis_index(axis, a.ndim)
    pieces = [asarray(piece) for piece in (prepend, a, append) if piece is not OMITTED]
    if len(pieces) > 1:
        edge = replaced(a.shape, axis, 1)
        a = concatenate([piece if piece.ndim else views.broadcast_to(piece, edge) for piece in pieces], axis)
    for _ in range(n):
        earlier, later = _neighbours(a, axis)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@provides(np.ediff1d)
def ediff1d(ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None) -> Tracer:
    earlier, later = _neighbours(views.reshape(asarray(ary), -1), 0)
    pieces = [piece for piece in (to_begin, later - earlier, to_end) if piece is not None]
    return concatenate([asarray(piece) for piece in pieces], None, dtype=later.dtype)


def _even_slopes(f: Tracer, axis: int, step: Any, edge_order: int) -> list[Tracer]:
    """The derivative at the first point, the inner points and the last."""

    def at(index: int) -> Tracer:
        return along(f, axis, slice(index, index + 1 or None))

    inner = (along(f, axis, slice(2, None)) - along(f, axis, slice(-2))) / (2.0 * step)
    if edge_order == 1:
        return [(at(1) - at(0)) / step, inner, (at(-1) - at(-2)) / step]
    first = -1.5 / step * at(0) + 2.0 / step * at(1) + -0.5 / step * at(2)
    return [first, inner, 0.5 / step * at(-3) + -2.0 / step * at(-2) + 1.5 / step * at(-1)]


def _uneven_slopes(f: Tracer, axis: int, steps: Tracer, edge_order: int) -> list[Tracer]:
    """As `_even_slopes`, from the parabola through each three neighbouring points."""
    left, right = _neighbours(steps, axis)
    both = left + right
    points = [along(f, axis, part) for part in (slice(-2), slice(1, -1), slice(2, None))]

    def blend(*weights: Tracer) -> Tracer:
        return weights[0] * points[0] + weights[1] * points[1] + weights[2] * points[2]

    inner = blend(-right / (left * both), (right - left) / (left * right), left / (right * both))
    if edge_order == 1:
        earlier, later = _neighbours(f, axis)
        first = last = (later - earlier) / steps
    else:
        first = blend(-(2.0 * left + right) / (left * both), both / (left * right), -left / (right * both))
        last = blend(right / (left * both), -both / (left * right), (2.0 * right + left) / (right * both))
    return [along(first, axis, slice(1)), inner, along(last, axis, slice(-1, None))]


def _derivative(f: Tracer, axis: int, spacing: Any, edge_order: int) -> Tracer:
    def joined(slopes: list[Tracer]) -> Value:
        return join(
            [convert(part, f.dtype if is_numpy_inexact(f.dtype) else _FLOAT64) for part in slopes], axis
        )

    def require_points() -> None:
        if f.shape[axis] <= edge_order:
            raise ValueError("at least (edge_order + 1) elements are required to calculate a gradient")

    if not getattr(spacing, "ndim", 0):
        require_points()
        return Tracer.fresh(joined(_even_slopes(f, axis, spacing, edge_order)), [f], "K")
    if spacing.shape != (f.shape[axis],):
        raise ValueError("distances must be scalars, or 1d with the length of the corresponding dimension")
    steps = diff(asarray(spacing, result_type(spacing, 1.0)))
    first = steps[0]  # NumPy raises this IndexError before it counts the points.
    require_points()
    # Coordinates that turn out to be evenly spaced get the formula for a constant step.
    even = joined(_even_slopes(f, axis, first, edge_order))
    uneven = joined(_uneven_slopes(f, axis, _lying_along(steps, axis, f.ndim), edge_order))
    return Tracer.fresh((steps == first).all().read().select(even, uneven), [f], "K")


@provides(np.gradient)
def gradient(f: ArrayLike, *varargs: Any, axis: Axes | None = None, edge_order: Int = 1) -> Any:
    f, edge_order = asarray(f), concrete(edge_order)
    f = asarray(f, _FLOAT64) if f.dtype.kind in "iu" else f
    axes, spacings = axis_tuple(axis, f.ndim), [as_operand(spacing) for spacing in varargs or (1.0,)]
    if len(spacings) == 1 and not getattr(spacings[0], "ndim", 0):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    require_choice("edge_order", edge_order, (1, 2))
    slopes = [_derivative(f, axis, step, edge_order) for axis, step in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@provides(np.trapezoid)
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: Axis = -1) -> Tracer:
    y = asarray(y)
    own_axis = axis_index(axis, y.ndim)
    if x is not None:
        x = asarray(x)
        dx = _lying_along(diff(x), own_axis, y.ndim) if x.ndim == 1 else diff(x, axis=axis)
    earlier, later = _neighbours(y, own_axis)
    return ((later + earlier) * dx / 2.0).sum(axis)


@provides(np.unwrap)
def unwrap(
    p: ArrayLike, discont: float | None = None, axis: Axis = -1, *, period: float = 2 * math.pi
) -> Tracer:
    p = asarray(p)
    jumps = diff(p, axis=axis)
    dtype = result_type(jumps, period)
    half = period / 2 if is_numpy_inexact(dtype) else period // 2
    wrapped = (jumps - -half) % period + -half
    # A jump of exactly half a period keeps its direction.
    is_tied = (wrapped == -half) & (jumps > 0) & (is_numpy_inexact(dtype) or period % 2 == 0)
    is_small = abs(jumps) < (period / 2 if discont is None else discont)
    corrections = where(is_small, 0, where(is_tied, half, wrapped) - jumps)
    result, axis = views.astype(p, dtype), axis_index(axis, p.ndim)
    if IS_NUMPY_2_6:
        # It is a gufunc, whose core axis lies innermost.
        others = (each for each in layout.axis_order(p.ndim, "K", [p]) if each != axis)
        result = Tracer.fresh(result.read(), order=(*others, axis))
    along(result, axis, slice(1, None))[...] = along(p, axis, slice(1, None)) + corrections.cumsum(axis)
    return result


def _on_segments(x: Value, knots: Value, heights: Value, segment: Value, by_reciprocal: bool) -> Value:
    x0, x1, y0, y1 = (table.gather(index) for table in (knots, heights) for index in (segment, segment + 1))
    slope = (y1 - y0) * (1 / (x1 - x0)) if by_reciprocal else (y1 - y0) / (x1 - x0)
    # An infinite height spoils the line from one end, but maybe not from the other.
    forward, backward = slope * (x - x0) + y0, slope * (x - x1) + y1
    rescued = (backward.apply("isnan") & y0.equal(y1)).select(y0, backward)
    return x.equal(x0).select(y0, forward.apply("isnan").select(rescued, forward))


@provides(np.interp)
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: ArrayLike | None = None,
) -> Tracer:
    x, xp, fp = asarray(x), asarray(xp), asarray(fp)
    for operand in (x, xp):
        require_castable(operand.dtype, _FLOAT64, "safe")
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError("fp and xp must be 1-D sequences of the same length")
    if not xp.size:
        if x.size or not is_at_least(np, 2, 5):
            raise ValueError("array of sample points is empty")
        return x.astype(result_type(fp, _FLOAT64))
    x, xp, fp = asarray(x, _FLOAT64), asarray(xp, _FLOAT64), asarray(fp, result_type(fp, _FLOAT64))
    if period is not None:
        period, left, right = abs(asarray(period)), None, None
        require_all(period != 0, ValueError, "period must be a non-zero value")
        order = argsort(xp % period)
        x, xp, fp = x % period, (xp % period)[order], fp[order]
        xp, fp = concatenate([xp[-1:] - period, xp, xp[:1] + period]), concatenate([fp[-1:], fp, fp[:1]])

    points, knots = x.read(), xp.read()
    segment = insertion_points(knots, points, "right") - 1
    if xp.size == 1:
        inside = fp[0].read()
    elif fp.dtype.kind == "c":
        real, imag = (_on_segments(points, knots, part.read(), segment, True) for part in (fp.real, fp.imag))
        inside = points.apply("isnan").select(points.cast(fp.dtype), real.apply("complex", imag))
    else:
        inside = _on_segments(points, knots, fp.read(), segment, False)
        inside = points.apply("isnan").select(points, inside)
    before = convert(fp[0] if left is None else left, fp.dtype)
    after = convert(fp[-1] if right is None else right, fp.dtype)
    return finish((points > xp[-1].read()).select(after, (points < xp[0].read()).select(before, inside)))


@provides(np.polyval)
def polyval(p: ArrayLike, x: ArrayLike) -> Tracer:
    x = asarray(x)
    total = zeros_like(x)
    for coefficient in asarray(p):
        total = total * x + coefficient
    return total


@provides(np.vander)
def vander(x: ArrayLike, N: Int | None = None, increasing: bool = False) -> Tracer:
    x = asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    width, column = x.size if N is None else operator.index(N), convert(x[:, None], result_type(x, np.int64))
    ones = builder().full((x.size, min(width, 1)), 1, column.dtype)
    powers = column.broadcast((x.size, max(width - 1, 0))).cumulative("multiply", 1)
    table = Tracer.fresh(join([ones, powers], 1))
    return table if increasing else views.copy(views.flip(table, [1]), "C")


def _lagged_sums(signal: Value, kernel: Value, first: int, count: int) -> Value:
    """`sum(signal[lag + j] * kernel[j])` over the `j` that are in range, for `count` lags from `first`."""
    index = positions(count, 0, 2) + positions(kernel.size, 1, 2) + first
    products = signal.gather(index) * kernel
    if possibly(first, "<", 0) or possibly(first + count + kernel.size - 1, ">", signal.size):
        products = ((index >= 0) & (index < signal.size)).select(products, 0)
    return products.reduce("add", [1])


def _slide(signal: Tracer, kernel: Tracer, mode: str) -> Tracer:
    """Correlate with a kernel that is no longer than the signal, without conjugating it."""
    require_choice("mode", mode, ("valid", "same", "full"))
    if signal.ndim != 1 or kernel.ndim != 1:
        raise ValueError("both arrays must have 1 dimension")
    if not kernel.size:
        raise ValueError("neither array may be empty")
    dtype, reach = result_type(signal, kernel), kernel.size - 1
    before, after = {"valid": (0, 0), "same": (reach - reach // 2, reach // 2), "full": (reach, reach)}[mode]
    operands = [convert(x, dtype).cast(accumulator_dtype(dtype)) for x in (signal, kernel)]
    # Only the two ends need a mask, so they are summed apart from the middle.
    middle = signal.size - reach
    runs = [(-before, before), (0, middle), (middle, after)]
    sums = [
        _lagged_sums(operands[0], operands[1], first, count)
        for first, count in runs
        if not is_exactly(count, 0)
    ]
    return Tracer.fresh(join(sums, 0).cast(dtype))


@provides(np.convolve)
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tracer:
    longer, shorter = sorted(atleast_1d(a, v), key=lambda x: x.shape[0], reverse=True)
    return _slide(longer, shorter[::-1], mode)


@provides(np.correlate)
def correlate(a: ArrayLike, v: Any, mode: str = "valid") -> Tracer:
    a, v = asarray(a), asarray(v)
    v = np.conjugate(v) if v.dtype.kind == "c" else v
    return _slide(a, v, mode) if a.size >= v.size else views.copy(_slide(v, a, mode)[::-1])
