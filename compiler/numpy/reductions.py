"""`ufunc.reduce` and `ufunc.accumulate`, and the functions that are one of them under another name."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX, DType, kind
from tenfold.dialects.ten import ELEMENTWISE, Value
from tenfold.dialects.ten.reductions import REORDERABLE, identity
from tenfold.dialects.types import Shape
from tenfold.frontend import layout, views
from tenfold.frontend.layout import replaced
from tenfold.frontend.promotion import convert_element
from tenfold.frontend.registry import unsupported
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Tracer, as_mask, asarray, destination, supported_dtype
from tenfold.numpy.conventions import OMITTED, axis_index, axis_tuple, builder, deliver, join, provides, span
from tenfold.numpy.typing import ArrayLike, Axes, Axis, DTypeLike, Writable

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "max", "min", "prod", "ptp", "sum",
]  # fmt: skip

_ON_BOOLEANS = {"logical_and": "bitwise_and", "logical_or": "bitwise_or", "logical_xor": "bitwise_xor"}


def reduced_axes(axis: Axes | None, ndim: int) -> Shape:
    axis = concrete(axis)
    if not (axis is None or isinstance(axis, tuple)):
        axis = operator.index(axis)
        if not ndim and axis in (0, -1):
            return ()
    return axis_tuple(axis, ndim)


def kept_shape(shape: Shape, axes: Shape) -> Shape:
    """The shape that `keepdims` gives."""
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def broadcast_mask(where: ArrayLike, shape: Shape) -> Value | None:
    return None if where is True else views.broadcast_to(Tracer.fresh(as_mask(where)), shape).read()


def combining_loop(
    ufunc: np.ufunc, a: Tracer, dtype: DTypeLike | None, out: Writable | None
) -> tuple[str, DType]:
    """The primitive that combines two elements, and the dtype in which it does."""
    if ufunc.signature:
        raise RuntimeError("Reduction not defined on ufunc with signature")
    if (ufunc.nin, ufunc.nout) != (2, 1):
        raise ValueError("reduce and accumulate are only supported for binary functions with one result")
    given = (None if out is None else destination(out).dtype, a.dtype, None)
    wanted = (None if dtype is None else supported_dtype(dtype), None, None)
    total, item, _ = ufunc.resolve_dtypes(given, signature=wanted, casting="unsafe", reduction=True)
    combine = _ON_BOOLEANS.get(ufunc.__name__, ufunc.__name__)
    # The primitive for powers of integers does not raise for a negative exponent.
    if combine not in ELEMENTWISE or total != item or (combine == "power" and total.kind == "i"):
        raise unsupported(f"a reduction with numpy.{ufunc.__name__} over {a.dtype}")
    return combine, supported_dtype(total)


@provides(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    array: ArrayLike,
    axis: Axes | None = 0,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
    keepdims: bool = False,
    initial: ArrayLike = OMITTED,
    where: ArrayLike = True,
) -> Tracer:
    a = asarray(array)
    combine, dtype = combining_loop(ufunc, a, dtype, out)
    axes, mask = reduced_axes(axis, a.ndim), broadcast_mask(where, a.shape)
    start = None if initial is OMITTED or initial is None else convert_element(initial, dtype).reshape(())
    if start is None and (initial is None or ufunc.identity is None):
        if mask is not None:
            raise ValueError(f"{ufunc.__name__} has no identity, so a 'where' mask needs an 'initial'")
        if not math.prod(a.shape[axis] for axis in axes):
            raise ValueError(f"zero-size array to reduction operation {ufunc.__name__} which has no identity")

    items = a.read().cast(dtype)
    if mask is not None:
        if combine not in REORDERABLE:
            raise unsupported(f"numpy.{ufunc.__name__}.reduce with the argument 'where'")
        items = mask.select(items, builder().constant(identity(combine, dtype)))
    order = layout.axis_order(a.ndim, None, [x for x in (a, where) if isinstance(x, Tracer)])
    if combine == "multiply" and kind(dtype) in "fc" and items.size:
        total = _product(items, axes, order, start)
    elif combine in REORDERABLE:
        total = items.reduce(combine, axes)
        total = total if start is None else start.apply(combine, total)
    else:
        total = _fold_from_left(combine, items, axes, start)

    if keepdims:
        return deliver(total.reshape(kept_shape(a.shape, axes)), out, order)
    left = [axis for axis in range(a.ndim) if axis not in axes]
    return deliver(total, out, tuple(left.index(axis) for axis in order if axis in left))


def _product(items: Value, axes: Shape, order: Shape, start: Value | None) -> Value:
    """The factors are lined up as NumPy meets them, in memory `order`: that decides what overflows."""
    inmost = [axis for axis in order if items.shape[axis] > 1][-1:]
    # NumPy holds a product of half precision in a wider register only along its inner loop.
    rounds_each_step = items.dtype == np.float16 and not set(inmost) <= set(axes)
    if len(axes) != 1:
        kept = [axis for axis in range(items.ndim) if axis not in axes]
        count = math.prod(items.shape[axis] for axis in axes)
        items = items.transpose([*kept, *(axis for axis in order if axis in axes)])
        items, axes = items.reshape((*items.shape[: len(kept)], count)), (len(kept),)
    if rounds_each_step:
        return _fold_from_left("multiply", items, axes, start)
    if start is not None:
        items = join([start.broadcast(replaced(items.shape, axes[0], 1)), items], axes[0])
    return items.reduce("multiply", axes)


def _fold_from_left(combine: str, items: Value, axes: Shape, start: Value | None) -> Value:
    if len(axes) > 1:
        raise ValueError(f"{combine} is not reorderable, so at most one axis may be specified")
    if not axes:
        return items if start is None else start.apply(combine, items)
    (axis,) = axes
    if start is not None:
        items = join([start.broadcast(replaced(items.shape, axis, 1)), items], axis)
    last = span(items.cumulative(combine, axis), axis, items.shape[axis] - 1, 1)
    return last.reshape(replaced(items.shape, axis))


@provides(np.ufunc.accumulate)
def accumulate(
    ufunc: np.ufunc,
    array: ArrayLike,
    axis: Axis = 0,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
) -> Tracer:
    a = asarray(array)
    combine, dtype = combining_loop(ufunc, a, dtype, out)
    if not a.ndim:
        raise TypeError("cannot accumulate on a scalar")
    axes = reduced_axes(axis, a.ndim)
    if len(axes) != 1:
        raise ValueError("accumulate does not allow multiple axes")
    running = a.read().cast(dtype).cumulative(combine, axes[0])
    return deliver(running, out, layout.axis_order(a.ndim, None, [a]))


@provides(np.sum)
def sum(
    a: ArrayLike,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
    keepdims: bool = False,
    initial: ArrayLike = OMITTED,
    where: ArrayLike = True,
) -> Tracer:
    return reduce(np.add, a, axis, dtype, out, keepdims, initial, where)


@provides(np.prod)
def prod(
    a: ArrayLike,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
    keepdims: bool = False,
    initial: ArrayLike = OMITTED,
    where: ArrayLike = True,
) -> Tracer:
    return reduce(np.multiply, a, axis, dtype, out, keepdims, initial, where)


def extremum(ufunc: np.ufunc, *originals: Any) -> Callable[..., Any]:
    """A function with the signature of `np.max`."""

    def function(
        a: ArrayLike,
        axis: Axes | None = None,
        out: Writable | None = None,
        keepdims: bool = False,
        initial: ArrayLike = OMITTED,
        where: ArrayLike = True,
    ) -> Tracer:
        return reduce(ufunc, a, axis, None, out, keepdims, initial, where)

    function.__name__ = function.__qualname__ = originals[0].__name__
    function.__module__ = "tenfold.numpy"  # Where `pickle` finds `nanmax` too.
    return provides(*originals)(function)


max = amax = extremum(np.maximum, np.max, np.amax)
min = amin = extremum(np.minimum, np.min, np.amin)


@provides(np.ptp)
def ptp(a: ArrayLike, axis: Axes | None = None, out: Any = None, keepdims: bool = False) -> Any:
    return np.subtract(max(a, axis, None, keepdims), min(a, axis, None, keepdims), out)


@provides(np.all)
def all(
    a: ArrayLike,
    axis: Axes | None = None,
    out: Writable | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tracer:
    return reduce(np.logical_and, a, axis, bool, out, keepdims, where=where)


@provides(np.any)
def any(
    a: ArrayLike,
    axis: Axes | None = None,
    out: Writable | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tracer:
    return reduce(np.logical_or, a, axis, bool, out, keepdims, where=where)


@provides(np.count_nonzero)
def count_nonzero(a: ArrayLike, axis: Axes | None = None, *, keepdims: bool = False) -> Tracer:
    return sum(asarray(asarray(a), bool), axis, INDEX, keepdims=keepdims)


def one_axis(a: ArrayLike, axis: Axis | None) -> tuple[Tracer, int]:
    """The operand and axis of a function for which None means "flattened" and a scalar is one element."""
    a = asarray(a)
    if axis is None or not a.ndim:
        a = views.reshape(a, -1)
    return a, axis_index(0 if axis is None else axis, a.ndim)


def _position(combine: str, a: Any, axis: Axis | None, out: Writable | None, keepdims: bool) -> Tracer:
    a = asarray(a)
    lined_up, index = one_axis(a, axis)
    if not lined_up.shape[index]:
        raise ValueError(f"attempt to get arg{combine[:3]} of an empty sequence")
    found = lined_up.read().arg_reduce(combine, index)
    if keepdims:
        found = found.reshape(kept_shape(a.shape, reduced_axes(axis, a.ndim)))
    if out is not None and not np.can_cast(destination(out).dtype, INDEX):
        raise TypeError(f"positions cannot be stored in an array of {out.dtype}")
    return deliver(found, out)


@provides(np.argmax)
def argmax(
    a: ArrayLike, axis: Axis | None = None, out: Writable | None = None, *, keepdims: bool = False
) -> Tracer:
    return _position("maximum", a, axis, out, keepdims)


@provides(np.argmin)
def argmin(
    a: ArrayLike, axis: Axis | None = None, out: Writable | None = None, *, keepdims: bool = False
) -> Tracer:
    return _position("minimum", a, axis, out, keepdims)


@provides(np.cumsum)
def cumsum(
    a: ArrayLike, axis: Axis | None = None, dtype: DTypeLike | None = None, out: Writable | None = None
) -> Tracer:
    return accumulate(np.add, *one_axis(a, axis), dtype, out)


@provides(np.cumprod)
def cumprod(
    a: ArrayLike, axis: Axis | None = None, dtype: DTypeLike | None = None, out: Writable | None = None
) -> Tracer:
    return accumulate(np.multiply, *one_axis(a, axis), dtype, out)


def _running(
    ufunc: np.ufunc,
    x: Any,
    axis: Axis | None,
    dtype: DTypeLike | None,
    out: Writable | None,
    include_initial: bool,
) -> Tracer:
    x = asarray(x)
    if axis is None and x.ndim > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    x, axis = one_axis(x, axis)
    if not include_initial:
        return accumulate(ufunc, x, axis, dtype, out)
    running = accumulate(ufunc, x, axis, combining_loop(ufunc, x, dtype, out)[1]).read()
    start = builder().full(replaced(x.shape, axis, 1), ufunc.identity, running.dtype)
    return deliver(join([start, running], axis), out, layout.axis_order(x.ndim, None, [x]))


@provides(np.cumulative_sum)
def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
    include_initial: bool = False,
) -> Tracer:
    return _running(np.add, x, axis, dtype, out, include_initial)


@provides(np.cumulative_prod)
def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
    include_initial: bool = False,
) -> Tracer:
    return _running(np.multiply, x, axis, dtype, out, include_initial)
