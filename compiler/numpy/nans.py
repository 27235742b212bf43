"""The reductions that pass over NaN."""

from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX
from tenfold.frontend.registry import interceptable
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy import moments, reductions
from tenfold.numpy.conventions import OMITTED, is_numpy_inexact, provides, require_all
from tenfold.numpy.typing import ArrayLike, Axes, Axis, DTypeLike, Writable

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod", "nanstd",
    "nansum", "nanvar",
]  # fmt: skip

nanmax = reductions.extremum(np.fmax, np.nanmax)
nanmin = reductions.extremum(np.fmin, np.nanmin)


@interceptable
def without_nan(a: ArrayLike, fill: float) -> Tracer:
    a = asarray(a)
    if not is_numpy_inexact(a.dtype):
        return a
    return Tracer.fresh(a.read().apply("isnan").select(fill, a.read()), [a], "K")


@provides(np.nansum)
def nansum(
    a: ArrayLike,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
    keepdims: bool = False,
    initial: ArrayLike = OMITTED,
    where: ArrayLike = True,
) -> Tracer:
    return reductions.sum(without_nan(a, 0), axis, dtype, out, keepdims, initial, where)


@provides(np.nanprod)
def nanprod(
    a: ArrayLike,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
    keepdims: bool = False,
    initial: ArrayLike = OMITTED,
    where: ArrayLike = True,
) -> Tracer:
    return reductions.prod(without_nan(a, 1), axis, dtype, out, keepdims, initial, where)


@provides(np.nancumsum)
def nancumsum(
    a: ArrayLike, axis: Axis | None = None, dtype: DTypeLike | None = None, out: Writable | None = None
) -> Tracer:
    return reductions.cumsum(without_nan(a, 0), axis, dtype, out)


@provides(np.nancumprod)
def nancumprod(
    a: ArrayLike, axis: Axis | None = None, dtype: DTypeLike | None = None, out: Writable | None = None
) -> Tracer:
    return reductions.cumprod(without_nan(a, 1), axis, dtype, out)


def _searchable(a: Any, axis: Axis | None, worst: float) -> Tracer:
    a = asarray(a)
    if is_numpy_inexact(a.dtype):
        require_all(reductions.any(~np.isnan(a), axis).all(), ValueError, "All-NaN slice encountered")
    return without_nan(a, worst)


@provides(np.nanargmax)
def nanargmax(
    a: ArrayLike, axis: Axis | None = None, out: Writable | None = None, *, keepdims: bool = False
) -> Tracer:
    return reductions.argmax(_searchable(a, axis, -np.inf), axis, out, keepdims=keepdims)


@provides(np.nanargmin)
def nanargmin(
    a: ArrayLike, axis: Axis | None = None, out: Writable | None = None, *, keepdims: bool = False
) -> Tracer:
    return reductions.argmin(_searchable(a, axis, np.inf), axis, out, keepdims=keepdims)


def _require_inexact(dtype: DTypeLike | None, out: Writable | None) -> None:
    if not all(is_numpy_inexact(np.dtype(x)) for x in (dtype, getattr(out, "dtype", None)) if x is not None):
        raise TypeError("If a is inexact, then dtype and out must be inexact")


def _count(a: Tracer, axis: Axes | None, keepdims: bool, where: ArrayLike) -> Tracer:
    return reductions.sum(~np.isnan(a), axis, INDEX, keepdims=keepdims, where=where)


@provides(np.nanmean)
def nanmean(
    a: ArrayLike,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tracer:
    a = asarray(a)
    if not is_numpy_inexact(a.dtype):
        return moments.mean(a, axis, dtype, out, keepdims, where=where)
    _require_inexact(dtype, out)
    count = _count(a, axis, keepdims, where).read()
    total = nansum(a, axis, dtype, out, keepdims, where=where)
    return moments.overwritten(total, moments.quotient(total.read(), count))


@provides(np.nanvar)
def nanvar(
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
    a, ddof = asarray(a), moments.degrees_lost(ddof, correction)
    if not is_numpy_inexact(a.dtype):
        return moments.var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean)
    _require_inexact(dtype, out)
    centre = nanmean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean
    deviations = a.read().apply("isnan").select(0, (a - centre).read().cast(a.dtype))
    squares = moments.squared_magnitude(Tracer.fresh(deviations, [a], "K"))
    freedom = (_count(a, axis, keepdims, where) - ddof).read()
    total = reductions.sum(squares, axis, dtype, out, keepdims, where=where)
    return moments.overwritten(total, (freedom > 0).select(moments.quotient(total.read(), freedom), np.nan))


@provides(np.nanstd)
def nanstd(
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
    variance = nanvar(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction)
    return moments.root_in_place(variance)
