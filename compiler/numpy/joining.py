"""New arrays assembled from pieces of others."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.errors import CompileError
from tenfold.frontend import layout, views
from tenfold.frontend.layout import replaced
from tenfold.frontend.promotion import as_operand, convert, is_weak, result_type
from tenfold.frontend.registry import unsupported
from tenfold.frontend.scalars import concrete
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, asarray, destination, supported_dtype
from tenfold.numpy import inspection
from tenfold.numpy.addressing import as_indices, cycled
from tenfold.numpy.conventions import (
    axis_index,
    builder,
    deliver,
    gather_along,
    is_known,
    join,
    on_constants,
    provides,
    require_castable,
    span,
)
from tenfold.numpy.creation import array, new_shape, zeros
from tenfold.numpy.ranges import arange, linspace, slice_parts
from tenfold.numpy.reductions import one_axis
from tenfold.numpy.shapes import atleast_1d, atleast_2d, atleast_3d, expand_dims, moveaxis
from tenfold.numpy.typing import ArrayLike, Axes, Axis, Casting, DTypeLike, ShapeLike, Writable

__all__ = [
    "append", "block", "c_", "column_stack", "concat", "concatenate", "delete", "dstack", "hstack", "insert",
    "r_", "repeat", "resize", "roll", "stack", "tile", "vstack",
]  # fmt: skip


def _sequence(arrays: Any) -> list[Any]:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError('arrays to join must be passed as a "sequence" type such as list or tuple.')
    if not len(arrays):
        raise ValueError("need at least one array to join")
    return list(arrays)


@provides(np.concatenate)
def concatenate(
    arrays: Sequence[ArrayLike],
    /,
    axis: Axis | None = 0,
    out: Writable | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Tracer:
    operands = [as_operand(x) for x in _sequence(arrays)]
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, but both were provided.")
    if out is not None:
        dtype = destination(out).dtype
    dtype = supported_dtype(result_type(*operands) if dtype is None else dtype)
    pieces = [asarray(x) if axis is not None else views.reshape(asarray(x), -1) for x in operands]
    if not pieces[0].ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis, first = axis_index(0 if axis is None else axis, pieces[0].ndim), pieces[0]
    for number, (piece, operand) in enumerate(zip(pieces, operands, strict=True)):
        if piece.ndim != first.ndim or replaced(piece.shape, axis) != replaced(first.shape, axis):
            raise ValueError(
                f"all the input array dimensions except for the concatenation axis {axis} must match, "
                f"but the array at index 0 has shape {first.shape} and the one at {number} has {piece.shape}"
            )
        require_castable(result_type(operand, dtype) if is_weak(operand) else piece.dtype, dtype, casting)
    joined = join([piece.read().cast(dtype) for piece in pieces], axis)
    return deliver(joined, out, layout.axis_order(joined.ndim, None, pieces))


concat = concatenate


@provides(np.stack)
def stack(
    arrays: Sequence[ArrayLike],
    axis: Axis = 0,
    out: Writable | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Tracer:
    pieces = [asarray(x) for x in _sequence(arrays)]
    if any(piece.shape != pieces[0].shape for piece in pieces):
        raise ValueError("all input arrays must have the same shape")
    axis = axis_index(axis, pieces[0].ndim + 1)
    return concatenate(
        [expand_dims(piece, axis) for piece in pieces], axis, out, dtype=dtype, casting=casting
    )


@provides(np.hstack)
def hstack(
    tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Tracer:
    pieces = [atleast_1d(x) for x in _sequence(tup)]
    return concatenate(pieces, int(pieces[0].ndim > 1), dtype=dtype, casting=casting)


@provides(np.vstack)
def vstack(
    tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Tracer:
    return concatenate([atleast_2d(x) for x in _sequence(tup)], dtype=dtype, casting=casting)


@provides(np.dstack)
def dstack(tup: Sequence[ArrayLike]) -> Tracer:
    return concatenate([atleast_3d(x) for x in _sequence(tup)], 2)


def _as_columns(x: Any) -> Tracer:
    x = asarray(x)
    return x if x.ndim > 1 else atleast_2d(x).T


@provides(np.column_stack)
def column_stack(tup: Sequence[ArrayLike]) -> Tracer:
    return concatenate([_as_columns(x) for x in _sequence(tup)], 1)


@provides(np.append)
def append(arr: ArrayLike, values: ArrayLike, axis: Axis | None = None) -> Tracer:
    return concatenate([asarray(arr), asarray(values)], axis)


@provides(np.block)
def block(arrays: Any) -> Tracer:
    def survey(x: Any) -> tuple[int, int]:
        """How deeply the lists nest, and the highest rank in them."""
        if isinstance(x, tuple):
            raise TypeError("np.block takes nested lists, not tuples")
        if not isinstance(x, list):
            return 0, asarray(x).ndim
        depths, ranks = zip(*map(survey, _sequence(x)), strict=True)
        if len(set(depths)) > 1:
            raise ValueError("List depths are mismatched.")
        return depths[0] + 1, max(ranks)

    def assemble(x: Any, depth: int) -> Tracer:
        return (
            concatenate([assemble(item, depth - 1) for item in x], -depth) if depth else array(x, ndmin=ndim)
        )

    depth, rank = survey(arrays)
    ndim = max(depth, rank)
    return assemble(arrays, depth) if depth else array(arrays, order="C")


class Joiner:
    """`r_` and `c_`. `axis` has the value that it has on NumPy's own two objects."""

    def __init__(self, axis: int) -> None:
        self.axis = axis

    @provides(type(np.r_).__getitem__)
    def __getitem__(self, key: Any) -> Tracer:
        def expanded(item: Any) -> Any:
            if isinstance(item, str):
                raise unsupported(f"the directive {item!r} in np.r_ or np.c_")
            if not isinstance(item, slice):
                return as_operand(item)
            start, stop, step, count = slice_parts(item)
            return arange(start, stop, step) if count is None else linspace(start, stop, count)

        items = [expanded(item) for item in (key if isinstance(key, tuple) else (key,))]
        dtype = result_type(*items)
        shaped: Callable[[Any], Tracer] = _as_columns if self.axis else atleast_1d
        return concatenate([shaped(asarray(item, dtype)) for item in items], self.axis)


r_, c_ = Joiner(axis=0), Joiner(axis=-1)


@provides(np.tile)
def tile(A: ArrayLike, reps: ShapeLike) -> Tracer:
    counts = new_shape(reps)
    a = array(A, ndmin=len(counts))
    pairs = list(zip((1,) * (a.ndim - len(counts)) + counts, a.shape, strict=True))
    if all(count == 1 for count in counts):
        return a
    copies = a.read().broadcast([size for pair in pairs for size in pair], range(1, 2 * a.ndim, 2))
    return Tracer.fresh(copies.reshape(map(math.prod, pairs)))


@provides(np.repeat)
def repeat(a: ArrayLike, repeats: ArrayLike, axis: Axis | None = None) -> Tracer:
    a, axis = one_axis(a, axis)
    size, counts = a.shape[axis], as_indices(repeats)
    if counts.size != 1 or counts.ndim > 1 or not is_known(counts):
        refusal = CompileError(
            "The size of np.repeat's result depends on array data.", "Pass the counts as Python integers."
        )
        sources = on_constants(np.repeat, refusal, arange(size), counts)
        return Tracer.fresh(gather_along(a.read(), sources.read(), axis))
    (count,) = new_shape(views.reshape(counts, 1))
    copies = a.read().broadcast(replaced(a.shape, axis, size, count), [i + (i > axis) for i in range(a.ndim)])
    return Tracer.fresh(copies.reshape(replaced(a.shape, axis, size * count)))


@provides(np.resize)
def resize(a: ArrayLike, new_shape: ShapeLike) -> Tracer:
    a = asarray(a)
    result = zeros(new_shape, a.dtype)
    if a.size:
        result.write(cycled(a.read(), result.size).reshape(result.shape))
    return result


def _rolled(x: Value, shift: Any, axis: int) -> Value:
    if not (size := x.shape[axis]):
        return x
    if not isinstance(shift, Tracer):
        cut = -int(shift) % size
        return join([span(x, axis, cut, size - cut), span(x, axis, 0, cut)], axis)
    # A shift that is a run-time value stays one: it slides a window over two copies.
    return join([x, x], axis).slice((0,) * x.ndim, x.shape, shifts={axis: -convert(shift, INDEX) % size})


def _as_list(x: Any) -> list[Any]:
    items = list(x) if inspection.ndim(x) else [x]
    if inspection.ndim(items) > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    return items


def _fixed_if_constant(x: Any) -> Any:
    fixed = current_trace().constant(x.read()) if isinstance(x, Tracer) else None
    return x if fixed is None else fixed.item()


@provides(np.roll)
def roll(a: ArrayLike, shift: ArrayLike, axis: Axes | None = None) -> Tracer:
    a = asarray(a)
    if axis is None:
        return views.reshape(roll(views.reshape(a, -1), shift, 0), a.shape)
    shifts, axes = [_fixed_if_constant(x) for x in _as_list(shift)], _as_list(axis)
    (count,) = np.broadcast_shapes(len(shifts), len(axes))
    rolled = a.read()
    for i in range(count):
        rolled = _rolled(rolled, shifts[i % len(shifts)], axis_index(axes[i % len(axes)], a.ndim))
    return Tracer.fresh(rolled, [a], "K")


def _picked(x: Value, sources: np.ndarray, axis: int) -> Value:
    """The elements at `sources`: as slices if they form a few runs, and else as a gather."""
    runs = np.split(sources, np.flatnonzero(np.diff(sources) != 1) + 1)
    if sources.size and len(runs) <= 4:
        return join([span(x, axis, int(run[0]), run.size) for run in runs], axis)
    return gather_along(x, builder().constant(sources, INDEX), axis)


@provides(np.delete)
def delete(arr: ArrayLike, obj: Any, axis: Axis | None = None) -> Tracer:
    a, axis = one_axis(arr, axis)
    places = concrete(obj)
    result = _picked(a.read(), np.delete(np.arange(a.shape[axis]), places), axis)
    if isinstance(places, slice) or (np.size(places) == 1 and np.asarray(places).dtype != bool):
        return Tracer.fresh(result, [a], "A")
    # For several places NumPy indexes by a mask, which lays that axis out first.
    others = [other for other in layout.by_stride(a.strides) if other != axis]
    return Tracer.fresh(result, order=(axis, *others))


@provides(np.insert)
def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: Axis | None = None) -> Tracer:
    a, axis = one_axis(arr, axis)
    size, places = a.shape[axis], concrete(obj)
    count = np.insert(np.zeros(size, bool), places, True).size - size
    new = array(values, a.dtype, ndmin=a.ndim)
    if count == 1:
        # One place takes any number of entries. For a scalar place they run along the first axis.
        new = moveaxis(new, 0, axis) if not isinstance(places, slice) and not np.ndim(places) else new
        count = new.shape[axis]
    added = views.broadcast_to(new, replaced(a.shape, axis, count)).read()
    sources = np.insert(np.arange(size), places, np.arange(size, size + count))
    return Tracer.fresh(_picked(join([a.read(), added], axis), sources, axis), [a], "A")
