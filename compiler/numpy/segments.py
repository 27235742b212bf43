"""`ufunc.reduceat`."""

import numpy as np

from tenfold.dialects.affine.sizes import highest, is_symbolic
from tenfold.dialects.dtypes import INDEX, kind
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import REORDERABLE, accumulator_dtype
from tenfold.frontend import layout
from tenfold.frontend.registry import unsupported
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.addressing import as_indices
from tenfold.numpy.conventions import (
    along,
    axis_index,
    builder,
    deliver,
    join,
    provides,
    require_all,
    span,
)
from tenfold.numpy.reductions import combining_loop
from tenfold.numpy.sorting import insertion_points
from tenfold.numpy.typing import ArrayLike, Axis, DTypeLike, Writable

__all__: list[str] = []


@provides(np.ufunc.reduceat)
def reduceat(
    ufunc: np.ufunc,
    array: ArrayLike,
    indices: ArrayLike,
    axis: Axis = 0,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
) -> Tracer:
    """Segments may overlap, so each is put together from aligned blocks whose sizes are powers of two."""
    a, starts = asarray(array), as_indices(indices)
    combine, dtype = combining_loop(ufunc, a, dtype, out)
    if combine not in REORDERABLE:
        raise unsupported(f"numpy.{ufunc.__name__}.reduceat")
    if not a.ndim:
        raise TypeError("cannot reduceat on a scalar")
    if starts.ndim != 1:
        raise ValueError(f"the indices of reduceat must have 1 dimension, not {starts.ndim}")
    axis = axis_index(axis, a.ndim)
    size, first = a.shape[axis], starts.read().cast(INDEX)
    message = f"an index is out-of-bounds in {ufunc.__name__}.reduceat" + (
        "" if is_symbolic(size) else f" [0, {size})"
    )
    require_all((first >= 0) & (first < size), IndexError, message)
    blocks = items = a.read().cast(dtype).move_axis(axis, 0).cast(accumulator_dtype(dtype))
    if not (first.size and blocks.size):
        return deliver(builder().full((first.size, *blocks.shape[1:]), 0, dtype).move_axis(0, axis), out)

    # `low` and `high` bound what is left of each segment, in blocks. Its first item is always taken.
    total, low = blocks.gather(first), first + 1
    high = join([span(first, 0, 1, first.size - 1), builder().full((1,), size, INDEX)], 0)
    for level in range(1, highest(size).bit_length() + 1):
        for is_upper in (False, True):
            takes = (low < high) & ((high if is_upper else low) & 1).cast(bool)
            low, high = (low, high - takes.cast(INDEX)) if is_upper else (low + takes.cast(INDEX), high)
            more = total.apply(combine, blocks.gather(high if is_upper else low - 1))
            total = takes.broadcast(total.shape, [0]).select(more, total)
        blocks, low, high = _in_pairs(blocks, size // 2**level, combine), low >> 1, high >> 1
    if combine == "multiply" and kind(dtype) in "fc":
        rises = (span(first, 0, 0, first.size - 1) < span(first, 0, 1, first.size - 1)).reduce("bitwise_and")
        total = rises.select(_products_in_order(items, first), total)
    order = layout.axis_order(a.ndim, None, [along(a, axis, slice(1))])
    return deliver(total.move_axis(0, axis).cast(dtype), out, order)


def _in_pairs(blocks: Value, pairs: int, combine: str) -> Value:
    if not is_symbolic(pairs):
        return span(blocks, 0, 0, 2 * pairs).reshape((pairs, 2, *blocks.shape[1:])).reduce(combine, [1])
    # A spare block, which no segment takes, keeps the level from being empty.
    evens = builder().iota(pairs + 1) * 2
    return blocks.gather(evens).apply(combine, blocks.gather(evens + 1))


def _products_in_order(items: Value, first: Value) -> Value:
    """For segments that follow each other. A block could overflow where the running product does not."""
    count, rest = first.size, items.shape[1:]
    segment = insertion_points(first, builder().iota(items.shape[0]), "right")
    # Row 0 takes what lies before the first segment.
    totals = builder().full((count + 1, *rest), 1, items.dtype).scatter(items, segment, combine="multiply")
    return span(totals, 0, 1, count)
