"""Reductions and running totals. The padding takes the value that changes nothing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX, kind
from tenfold.dialects.ten.reductions import REORDERABLE, identity
from tenfold.frontend.bounded.alignment import SAME, fitted
from tenfold.frontend.bounded.array import Bounded, as_python, bounded, parts
from tenfold.frontend.bounded.extents import Extents, element_count, filled, padded_shape, whole
from tenfold.frontend.bounded.rules import UNHANDLED, rule
from tenfold.frontend.promotion import convert, result_type
from tenfold.frontend.registry import Function
from tenfold.frontend.scalars import concrete
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.numpy import moments, reductions
from tenfold.numpy.bounded.elementwise import refilled
from tenfold.numpy.conventions import OMITTED, axis_tuple, require_all
from tenfold.numpy.typing import ArrayLike, Axes, Axis, DTypeLike, Int, Writable


def left_by(extents: Extents, axes: Sequence[int], keepdims: bool | None) -> Extents:
    """The extents of a reduction's result."""
    return tuple(whole(1) if i in axes else x for i, x in enumerate(extents) if keepdims or i not in axes)


def require_elements(extents: Extents, axes: Sequence[int], error: type[Exception], message: str) -> None:
    for axis in axes:
        if (length := extents[axis].length).low <= 0:
            current_trace().require(length.value() > 0, error, message)


def delivered(result: Tracer, out: Any) -> Tracer:
    if out is None:
        return result
    padded, extents = parts(out)
    if result.ndim != padded.ndim:
        raise ValueError(f"the output array has {padded.ndim} dimensions, but the result has {result.ndim}")
    out[...] = bounded(fitted(result, extents, SAME), extents)
    return out


@rule(np.ufunc.reduce)
def _reduce(
    function: Function,
    /,
    ufunc: np.ufunc,
    array: Any,
    axis: Axes | None = 0,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
    keepdims: bool = False,
    initial: Any = OMITTED,
    where: ArrayLike = True,
) -> Any:
    a = asarray(array)
    combine, dtype = reductions.combining_loop(ufunc, a, dtype, out)
    extents, axes = parts(a)[1], reductions.reduced_axes(axis, a.ndim)
    if combine not in REORDERABLE and not all(extents[axis].is_static for axis in axes):
        return UNHANDLED
    if initial is None or (initial is OMITTED and ufunc.identity is None):
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        require_elements(extents, axes, ValueError, message)
    items = refilled(asarray(a, dtype), identity(combine, dtype), axes)
    where = where if where is True else fitted(where, extents)
    total = function(ufunc, items, axis, dtype, None, keepdims, initial, where)
    return delivered(bounded(total, left_by(extents, axes, keepdims)), out)


@rule(np.ufunc.accumulate)
def _accumulate(
    function: Function,
    /,
    ufunc: np.ufunc,
    array: Any,
    axis: Axis = 0,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
) -> Any:
    a = asarray(array)
    combine, dtype = reductions.combining_loop(ufunc, a, dtype, out)
    # The first element must come through as it is, which the identities of these two do not allow.
    if combine not in REORDERABLE or combine in ("hypot", "gcd"):
        return UNHANDLED
    neutral = identity(combine, dtype)
    neutral = -neutral if combine == "add" and kind(dtype) in "fc" else neutral
    items = refilled(asarray(a, dtype), neutral, reductions.reduced_axes(axis, a.ndim))
    return delivered(bounded(function(ufunc, items, axis, dtype), parts(a)[1]), out)


@rule(moments.averaged)
def _averaged(
    _: Function,
    /,
    a: Tracer,
    axis: Axes | None,
    dtype: DTypeLike | None,
    out: Writable | None,
    keepdims: bool,
    where: ArrayLike,
    ddof: float = 0,
) -> Any:
    if out is not None or where is not True:
        return UNHANDLED
    total, left = parts(result := np.sum(a, axis, dtype, keepdims=keepdims))
    count = element_count(parts(a)[1][i] for i in axis_tuple(axis, a.ndim)).value()
    if ddof:
        count = (count.cast(np.float64) - ddof).apply("maximum", 0)
    mean = moments.quotient(total.read(), count).cast(result.dtype)
    return bounded(finish(mean, (total,), "K"), left)


@rule(np.nanmean)
def _nanmean(
    _: Function, /, a: Any, axis: Any = None, *args: Any, keepdims: Any = False, **others: Any
) -> Any:
    if args or others:
        return UNHANDLED
    if a.dtype.kind not in "fc":
        return np.mean(a, axis, keepdims=keepdims)
    count = np.count_nonzero(~np.isnan(a), axis, keepdims=keepdims)
    return (np.nansum(a, axis, keepdims=keepdims) / count).astype(a.dtype)


@rule(np.average)
def _average(
    _: Function,
    /,
    a: Any,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    **keepdims: Any,
) -> Any:
    a = asarray(a)
    if returned or (weights is not None and asarray(weights).ndim != a.ndim):
        return UNHANDLED
    if weights is None:
        return np.mean(a, axis, **keepdims)
    extents = parts(a)[1]
    mismatch = SAME._replace(error=TypeError if axis is None else ValueError)
    weights = bounded(fitted(weights, extents, mismatch), extents)
    dtype = result_type(a, weights, *([np.float64] if a.dtype.kind in "biu" else []))
    scale = np.sum(weights, axis, dtype, **keepdims)
    require_all(asarray(np.all(scale != 0)), ZeroDivisionError, "Weights sum to zero, can't be normalized")
    return np.sum(np.multiply(a, weights, dtype=dtype), axis, **keepdims) / scale


def _position(name: Function, combine: str) -> None:
    @rule(name)
    def position(
        function: Function,
        /,
        a: Any,
        axis: Axis | None = None,
        out: Writable | None = None,
        *,
        keepdims: bool = False,
    ) -> Any:
        if out is not None:
            return UNHANDLED
        extents, axes = parts(a)[1], axis_tuple(axis, a.ndim)
        require_elements(extents, axes, ValueError, f"attempt to get {name.__name__} of an empty sequence")
        found = function(refilled(a, identity(combine, a.dtype), axes), axis, keepdims=keepdims).read()
        index = convert(0, INDEX)
        for own in axes:
            extent, stride = extents[own], math.prod(extents[i].size for i in axes if i > own)
            place = found // stride % extent.size if len(axes) > 1 else found
            # The padding wins only if it ties with every element, and then the answer is the first.
            index = index * extent.length.value() + extent.rank(place).apply("maximum", 0)
        return bounded(finish(index), left_by(extents, axes, keepdims))


_position(np.argmax, "maximum")
_position(np.argmin, "minimum")


def _weights(extents: Extents, weights: Any) -> Tracer:
    """Padded weights, under which the padding counts for nothing."""
    if weights is None:
        return Tracer.fresh(filled(convert(1, INDEX).broadcast(padded_shape(extents)), extents, 0))
    return refilled(bounded(fitted(weights, extents, SAME), extents), 0)


@rule(np.bincount)
def _bincount(function: Function, x: Any, /, weights: Any = None, minlength: Int = 0) -> Any:
    extents = parts(x)[1]
    if len(extents) != 1 or extents[0].length.is_known or not concrete(minlength):
        return UNHANDLED
    totals = function(refilled(x, 0), _weights(extents, weights), minlength)
    return totals.astype(INDEX) if weights is None else totals


@rule(np.histogram)
def _histogram(
    function: Function,
    /,
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Any = None,
) -> Any:
    if isinstance(bins, str | Bounded) or a.dtype.kind not in "iuf" or np.ndim(weights) not in (0, a.ndim):
        return UNHANDLED
    extents = parts(a)[1]
    # A copy of an element moves no edge. Without elements, NumPy's edges are those around one half.
    a = asarray(a, result_type(a, 1.0))
    spare = (element_count(extents).value() > 0).select(np.min(a, initial=np.inf).read(), 0.5)
    return function(refilled(a, spare), bins, range, density, _weights(extents, weights))


@rule(np.size)
def _size(_: Function, /, a: Any, axis: Axes | None = None) -> Any:
    padded, extents = parts(a)
    return as_python(element_count(extents[i] for i in axis_tuple(axis, padded.ndim)))
