"""New arrays assembled from pieces of others."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import (
    LARGEST_SIZE,
    greatest,
    hint,
    is_empty,
    is_exactly,
    is_from_data,
    unasked,
)
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.frontend import layout, views
from tenfold.frontend.affine import linear
from tenfold.frontend.layout import replaced
from tenfold.frontend.masks import flat_positions
from tenfold.frontend.operations.indexing import checked_index, gather, scatter
from tenfold.frontend.promotion import as_operand, convert, is_weak, result_type
from tenfold.frontend.registry import unsupported
from tenfold.frontend.scalars import concrete
from tenfold.frontend.sizes import shown, size_for, size_of
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, asarray, destination, finish, supported_dtype
from tenfold.numpy import inspection
from tenfold.numpy.addressing import as_indices, cycled
from tenfold.numpy.conventions import (
    axis_index,
    builder,
    deliver,
    gather_along,
    is_known,
    join,
    provides,
    require_all,
    require_castable,
    span,
)
from tenfold.numpy.creation import array, new_shape, zeros
from tenfold.numpy.ranges import arange, linspace, slice_parts
from tenfold.numpy.reductions import one_axis
from tenfold.numpy.shapes import atleast_1d, atleast_2d, atleast_3d, expand_dims, moveaxis
from tenfold.numpy.sorting import run_along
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


def _repeated_positions(counts: Value) -> Value:
    """Each element of the result comes from as far along as there are runs that have ended before it."""
    require_all(counts >= 0, ValueError, "repeats may not contain negative values.")
    if (constant := current_trace().constant(counts)) is not None:
        return builder().constant(np.repeat(np.arange(constant.size), constant), INDEX)
    counts = counts.apply("minimum", LARGEST_SIZE + 1)
    total = size_for(linear(counts.reduce("add")).maximum(0), usual=2 * hint(counts.size))
    ones, zeros = (builder().full(shape, x, INDEX) for shape, x in ((counts.shape, 1), ((total + 1,), 0)))
    ended = zeros.scatter(ones, counts.cumulative("add", 0), combine="add")
    return span(ended, 0, 0, total).cumulative("add", 0)


@provides(np.repeat)
def repeat(a: ArrayLike, repeats: ArrayLike, axis: Axis | None = None) -> Tracer:
    a, axis = one_axis(a, axis)
    size, counts = a.shape[axis], as_indices(repeats)
    if counts.ndim > 1:
        raise ValueError("object too deep for desired array")
    if not is_exactly(counts.size, 1):
        sources = _repeated_positions(views.broadcast_to(counts, (size,)).read())
        return Tracer.fresh(gather_along(a.read(), sources, axis))
    (count,) = new_shape(repeats if size_of(repeats) is not None else finish(counts.read().reshape(())))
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
    size = x.shape[axis]
    if not (is_from_data(size) or size):
        return x
    if not (isinstance(shift, Tracer) or is_from_data(size, shift)):
        cut = -int(shift) % size
        return join([span(x, axis, cut, size - cut), span(x, axis, 0, cut)], axis)
    # A shift that is a run-time value stays one: it slides a window over two copies.
    start = -convert(shown(shift), INDEX) % size
    with unasked(*x.shape):
        return join([x, x], axis).slice((0,) * x.ndim, x.shape, shifts={axis: start})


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


def _is_fixed(size: int, obj: Any) -> bool:
    """Whether NumPy can work out the places while tracing."""
    return not is_from_data(size) and is_known((obj.start, obj.stop, obj.step) if type(obj) is slice else obj)


@provides(np.delete)
def delete(arr: ArrayLike, obj: Any, axis: Axis | None = None) -> Tracer:
    a, axis = one_axis(arr, axis)
    size, places = a.shape[axis], None if type(obj) is slice else asarray(obj)
    is_one = places is not None and is_exactly(places.size, 1) and places.dtype.kind in "iu"
    if _is_fixed(size, obj):
        result = _picked(a.read(), np.delete(np.arange(size), concrete(obj)), axis)
    elif is_one:
        gap, kept = checked_index(asarray(obj), size, axis).reshape(()), builder().iota(greatest(size - 1, 0))
        result = gather_along(a.read(), kept + (kept >= gap).cast(INDEX), axis)
    else:
        if places is not None and places.dtype == bool and places.shape != (size,):
            raise ValueError(
                f"boolean array argument obj to delete must be one dimensional, of length {size}"
            )
        keeps = Tracer.fresh(builder().full((size,), True, bool))
        keeps[list(obj) if type(obj) is tuple else obj] = False
        result = gather_along(a.read(), flat_positions(keeps.read()), axis)
    if places is None or is_one:
        return Tracer.fresh(result, [a], "A")
    # For several places NumPy indexes by a mask, which lays that axis out first.
    others = [other for other in layout.by_stride(a.strides) if other != axis]
    return Tracer.fresh(result, order=(axis, *others))


def _insertion_places(obj: Any, size: int, axis: int) -> Value:
    places = arange(size)[obj] if type(obj) is slice else asarray(obj)
    if places.ndim > 1:
        raise ValueError("index array argument obj to insert must be one dimensional or scalar")
    if places.dtype == bool:
        if not places.ndim:
            raise ValueError("boolean array argument obj to insert must be one dimensional")
        places = Tracer.fresh(flat_positions(places.read()))
    if places.dtype.kind not in "iu" and not is_empty(places.shape):
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    at = places.read().cast(INDEX)
    require_all((at >= -size) & (at <= size), IndexError, f"an index is out of bounds for axis {axis}")
    return (at < 0).select(at + size, at)


def _merged_positions(size: int, places: Value) -> Value:
    """For each element of the result, where it stands if the new ones are put behind the `size` old ones."""
    count, order = places.size, run_along("argsort", places, 0)
    landings = gather(places, order) + builder().iota(count)
    news = scatter(builder().full((size + count,), -1, INDEX), order + size, landings)
    return (news < 0).select((news < 0).cast(INDEX).cumulative("add", 0) - 1, news)


@provides(np.insert)
def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: Axis | None = None) -> Tracer:
    a, axis = one_axis(arr, axis)
    size, new = a.shape[axis], array(values, a.dtype, ndmin=a.ndim)
    places = _insertion_places(obj, size, axis)
    if places.size == 1:
        # One place takes any number of entries. For a scalar place they run along the first axis.
        new = new if places.ndim else moveaxis(new, 0, axis)
        places = places.reshape(()).broadcast((new.shape[axis],))
    both = join([a.read(), views.broadcast_to(new, replaced(a.shape, axis, places.size)).read()], axis)
    sources = _merged_positions(size, places)
    fixed = current_trace().constant(sources)
    result = gather_along(both, sources, axis) if fixed is None else _picked(both, fixed, axis)
    return Tracer.fresh(result, [a], "A")
