"""Means, variances and covariances."""

import math
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import Size, greatest
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape
from tenfold.frontend import views
from tenfold.frontend.promotion import result_type
from tenfold.frontend.registry import interceptable, resolve
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Scalar, Tracer, asarray, finish
from tenfold.numpy import reductions
from tenfold.numpy.conventions import OMITTED, axis_tuple, builder, is_numpy_inexact, provides, require_all
from tenfold.numpy.diagonals import diagonal
from tenfold.numpy.elementwise import clip
from tenfold.numpy.joining import concatenate
from tenfold.numpy.products import dot
from tenfold.numpy.shapes import atleast_2d, squeeze
from tenfold.numpy.typing import ArrayLike, Axes, DTypeLike, Int, Writable

__all__ = ["average", "corrcoef", "cov", "mean", "std", "var"]


def overwritten(result: Tracer, value: Value) -> Tracer:
    """`result` with new contents, in its own dtype and layout, and still `out` if it was."""
    if isinstance(result, Scalar):
        return finish(value.cast(result.dtype))
    result.write(value.cast(result.dtype))
    return result


def quotient(total: Value, count: Value | float) -> Value:
    """`total / count`, in double precision as NumPy computes it."""
    if type(count) is Size:
        # A single holds every count up to 2**24. Beyond, its rounding is less than that of the sum.
        count = total.builder.constant(count)
        if total.dtype == np.float32:
            return total / count.cast(total.dtype)
    # Rounding a quotient of singles twice is harmless, so this gives the same bits at twice the speed.
    if not isinstance(count, Value) and total.dtype == np.float32 and float(np.float32(count)) == count:
        return total / count
    wide = np.promote_types(total.dtype, np.float64)
    return total.cast(wide) / (count.cast(wide) if isinstance(count, Value) else count)


def _count(a: Tracer, axis: Axes | None, keepdims: bool, where: ArrayLike, ddof: float = 0) -> Value | float:
    """How many elements each result covers, less `ddof`."""
    if where is True:
        count = math.prod(a.shape[axis] for axis in axis_tuple(axis, a.ndim)) - ddof
        if isinstance(count, Tracer):
            return np.maximum(count, 0).read()
        return greatest(count, 0) if type(count) is Size else max(count, 0)
    mask = views.broadcast_to(asarray(where), a.shape)
    return np.maximum(reductions.sum(mask, axis, INDEX, keepdims=keepdims) - ddof, 0).read()


def _sum_dtype(a: Tracer, dtype: DTypeLike | None) -> DTypeLike | None:
    return np.dtype(np.float64) if dtype is None and a.dtype.kind in "biu" else dtype


@interceptable
def averaged(
    a: Tracer,
    axis: Axes | None,
    dtype: DTypeLike | None,
    out: Writable | None,
    keepdims: bool,
    where: ArrayLike,
    ddof: float = 0,
) -> Tracer:
    total = reductions.sum(a, axis, dtype, out, keepdims, where=where)
    return overwritten(total, quotient(total.read(), _count(a, axis, keepdims, where, ddof)))


@provides(np.mean)
def mean(
    a: ArrayLike,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tracer:
    a = asarray(a)
    if dtype is None and a.dtype == np.float16:
        single = averaged(a, axis, np.float32, out, keepdims, where)
        return single.astype(a.dtype) if out is None else single
    return averaged(a, axis, _sum_dtype(a, dtype), out, keepdims, where)


def degrees_lost(ddof: float, correction: float) -> Any:
    if correction is not OMITTED and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    return concrete(ddof if correction is OMITTED else correction)


def squared_magnitude(x: Tracer) -> Tracer:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


@provides(np.var)
def var(
    a: ArrayLike,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float = OMITTED,
) -> Tracer:
    a = asarray(a)
    dtype = _sum_dtype(a, dtype)
    centre = averaged(a, axis, dtype, None, True, where) if mean is None else mean
    squares = squared_magnitude(a - centre)
    return averaged(squares, axis, dtype, out, keepdims, where, degrees_lost(ddof, correction))


def root_in_place(variance: Tracer) -> Tracer:
    sqrt = resolve(np.sqrt)
    if isinstance(variance, Scalar):
        return overwritten(variance, sqrt(variance).read())
    return sqrt(variance, out=variance)


@provides(np.std)
def std(
    a: ArrayLike,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float = OMITTED,
) -> Tracer:
    return root_in_place(
        var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction)
    )


def _aligned_weights(weights: Tracer, shape: Shape, axes: Shape | None) -> Tracer:
    if weights.shape == shape:
        return weights
    if axes is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    if weights.shape != tuple(shape[axis] for axis in axes):
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    in_order = views.transpose(weights, [axes.index(axis) for axis in sorted(axes)])
    return views.reshape(in_order, [size if axis in axes else 1 for axis, size in enumerate(shape)])


@provides(np.average)
def average(
    a: ArrayLike,
    axis: Axes | None = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = asarray(a)
    axes = None if axis is None else axis_tuple(axis, a.ndim)
    if weights is None:
        result = mean(a, axes, keepdims=keepdims)
        if not result.size:
            raise ZeroDivisionError("division by zero")
        count = math.prod(a.shape[axis] for axis in axis_tuple(axes, a.ndim))
        scale = finish(builder().constant(count).cast(float).cast(result.dtype))
    else:
        weights = _aligned_weights(asarray(weights), a.shape, axes)
        dtype = result_type(a, weights, *([np.float64] if a.dtype.kind in "biu" else []))
        scale = reductions.sum(weights, axes, dtype, keepdims=keepdims)
        require_all(scale != 0, ZeroDivisionError, "Weights sum to zero, can't be normalized")
        result = reductions.sum(np.multiply(a, weights, dtype=dtype), axes, keepdims=keepdims) / scale
    return (result, finish(scale.read().broadcast(result.shape))) if returned else result


def _sample_weights(name: str, weights: Any, count: int) -> Tracer:
    weights = asarray(weights)
    if name == "fweights" and is_numpy_inexact(weights.dtype):
        require_all(weights == np.rint(weights), TypeError, "fweights must be integer")
    if weights.shape != (count,):
        raise RuntimeError(f"{name} must hold one number for each of the {count} samples")
    weights = asarray(weights, float)
    require_all(~(weights < 0), ValueError, f"{name} cannot be negative")
    return weights


@provides(np.cov)
def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tracer:
    ddof = int(not bias) if ddof is None else concrete(ddof)
    if ddof != int(ddof):
        raise ValueError("ddof must be integer")
    given = [asarray(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in given):
        raise ValueError("m and y must have at most 2 dimensions")
    dtype = result_type(*given, np.float64) if dtype is None else dtype
    first, *second = (atleast_2d(asarray(x, dtype)) for x in given)
    first = first if rowvar or given[0].ndim == 1 else first.T
    if not first.shape[0]:
        return Tracer.constant(np.empty((0, 0)))
    rows = concatenate([first, *(x if rowvar or x.shape[0] == 1 else x.T for x in second)])

    samples = rows.shape[1]
    frequency = None if fweights is None else _sample_weights("fweights", fweights, samples)
    trust = None if aweights is None else _sample_weights("aweights", aweights, samples)
    weights = frequency if trust is None else trust if frequency is None else frequency * trust
    total = asarray(samples) if weights is None else weights.sum()
    freedom = total - (ddof if trust is None else ddof * (trust * weights).sum() / total)

    rows -= average(rows, 1, weights, keepdims=True)
    moments = dot(rows, np.conjugate(rows if weights is None else rows * weights).T)
    moments *= 1 / np.maximum(freedom, 0.0)
    return squeeze(moments)


@provides(np.corrcoef)
def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Tracer:
    moments = cov(x, y, rowvar, dtype=dtype)
    if not moments.ndim:
        return moments / moments
    spread = np.sqrt(diagonal(moments).real)
    result = moments / spread[:, None] / spread
    for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
        clip(part, -1, 1, out=part)
    return result
