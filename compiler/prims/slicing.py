"""Reading and writing at run-time positions. None raises for a position that is out of range."""

import operator
from functools import reduce
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import Shape
from tenfold.frontend.eager import eagerly
from tenfold.frontend.promotion import as_operand, convert, result_type
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.frontend.views import as_shape
from tenfold.numpy.conventions import axis_tuple, builder, positions, require_castable
from tenfold.numpy.typing import ArrayLike, Axes, ShapeLike


def as_indices(name: str, given: Any) -> Value:
    value = asarray(given).read()
    if value.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, not {value.dtype}")
    return (value.apply("minimum", np.iinfo(INDEX).max) if value.dtype == np.uint64 else value).cast(INDEX)


def _columns(name: str, given: Any) -> list[Value]:
    """The indices for each axis, which `given` has along its last."""
    indices = Tracer.fresh(as_indices(name, given))
    if not indices.ndim:
        raise ValueError(f"{name} needs a last axis, with an index for each axis that it addresses")
    return [indices[..., column].read() for column in range(indices.shape[-1])]


def _require_fit(sizes: Shape, whole: Shape) -> None:
    if len(sizes) != len(whole) or not all(0 <= own <= size for own, size in zip(sizes, whole, strict=True)):
        raise ValueError(f"a slice of shape {sizes} does not fit in axes of shape {whole}")


def _shifts(start_indices: Any, sizes: Shape, whole: Shape) -> dict[int, Value]:
    _require_fit(sizes, whole)
    starts = [as_indices("start_indices", start) for start in start_indices]
    if len(starts) != len(whole) or any(start.ndim for start in starts):
        raise ValueError(f"start_indices must be {len(whole)} scalars, one for each axis")
    return {axis: start for axis, start in enumerate(starts) if 0 < sizes[axis] < whole[axis]}


def stored_in(x: Value, given: Any) -> Value:
    """`given` in the dtype of `x`, under the rule of `x += given`."""
    given = as_operand(given)
    require_castable(result_type(x, given), x.dtype, "same_kind")
    return convert(given, x.dtype)


@eagerly
def dynamic_slice(operand: ArrayLike, start_indices: ArrayLike, slice_sizes: ShapeLike) -> Tracer:
    """A copy of the block of shape `slice_sizes` at `start_indices`, which are clamped so that it fits."""
    x, sizes = asarray(operand).read(), as_shape(slice_sizes)
    return finish(x.slice((0,) * x.ndim, sizes, shifts=_shifts(start_indices, sizes, x.shape)))


@eagerly
def dynamic_update_slice(operand: ArrayLike, update: ArrayLike, start_indices: ArrayLike) -> Tracer:
    """A copy of `operand` with `update` at `start_indices`, which are clamped so that it fits."""
    x = asarray(operand).read()
    new = stored_in(x, update)
    return finish(x.update(new, (0,) * x.ndim, shifts=_shifts(start_indices, new.shape, x.shape)))


@eagerly
def gather_slices(operand: ArrayLike, axes: Axes, starts: ArrayLike, sizes: ShapeLike) -> Tracer:
    """Many `dynamic_slice`s: for each row of `starts`, a block with `sizes` along `axes`, whole elsewhere.

    `starts` has the shape `(..., len(axes))`. The result has those leading axes, and then the operand's.
    """
    x, sizes, columns = asarray(operand).read(), as_shape(sizes), _columns("starts", starts)
    axes = axis_tuple(axes, x.ndim)
    _require_fit(sizes, tuple(x.shape[axis] for axis in axes))
    if not axes or len(columns) != len(axes):
        raise ValueError(f"starts needs an index for each of one or more axes, {axes}, not {len(columns)}")
    count, rows = len(axes), columns[0].shape
    corners = (
        start.apply("maximum", 0).apply("minimum", x.shape[axis] - size).reshape(rows + (1,) * count)
        for start, axis, size in zip(columns, axes, sizes, strict=True)
    )
    order = [*axes, *(axis for axis in range(x.ndim) if axis not in axes)]
    blocks = x.transpose(order).gather(*(at + positions(sizes[n], n, count) for n, at in enumerate(corners)))
    return finish(blocks.transpose([*range(len(rows)), *(len(rows) + order.index(n) for n in range(x.ndim))]))


def _scatter(combine: str, operand: Any, indices: Any, updates: Any) -> Tracer:
    x, columns = asarray(operand).read(), _columns("indices", indices)
    if not 0 < len(columns) <= x.ndim:
        raise ValueError(f"an array of shape {x.shape} cannot be addressed by {len(columns)} indices")
    rows, rest = columns[0].shape, x.shape[len(columns) :]
    new = asarray(np.broadcast_to(Tracer.fresh(stored_in(x, updates)), rows + rest)).read()
    if not x.size:
        return finish(x)
    fits = reduce(
        operator.and_, ((at >= 0) & (at < size) for at, size in zip(columns, x.shape, strict=False))
    )
    # Adding a negative zero changes nothing, not even another.
    neutral = np.array(-0j).astype(x.dtype) if x.dtype.kind == "c" else np.array(-0.0).astype(x.dtype)
    neutral = neutral if combine == "add" else identity(combine, x.dtype)
    new = fits.reshape(rows + (1,) * len(rest)).select(new, builder().constant(neutral))
    return finish(x.scatter(new, *columns, combine=combine))


@eagerly
def scatter_add(operand: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Tracer:
    """A copy of `operand` with `updates` added at `indices`. Repeats add up; those out of range are dropped.

    `indices` has the shape `(..., k)`, and each row addresses the first `k` axes of `operand`. `updates`
    broadcasts to `indices.shape[:-1] + operand.shape[k:]`.
    """
    return _scatter("add", operand, indices, updates)


@eagerly
def scatter_max(operand: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Tracer:
    """Like `scatter_add`, but keeps the maximum."""
    return _scatter("maximum", operand, indices, updates)


@eagerly
def scatter_min(operand: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Tracer:
    """Like `scatter_add`, but keeps the minimum."""
    return _scatter("minimum", operand, indices, updates)
