"""Arrays as sets. Most functions sort, compare neighbours, and select."""

import math
from itertools import compress
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX, kind
from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape
from tenfold.frontend import views
from tenfold.frontend.masks import flat_positions
from tenfold.frontend.operations.indexing import gather, scatter
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.conventions import axis_index, builder, provides
from tenfold.numpy.joining import concatenate
from tenfold.numpy.sorting import isin, lexsort, run_along
from tenfold.numpy.typing import ArrayLike, Axis

__all__ = ["intersect1d", "setdiff1d", "setxor1d", "union1d", "unique"]


def _flat(x: ArrayLike) -> Tracer:
    x = asarray(x)
    return views.reshape(x, (x.size,))


def _starts_run(ordered: Value, equal_nan: bool = False) -> Value:
    """Whether each row differs from the one before it."""
    places = builder().iota(ordered.shape[0])
    previous = gather(ordered, places - 1)
    differs = ordered.not_equal(previous)
    if equal_nan and kind(ordered.dtype) in "fc":
        differs &= ~previous.apply("isnan")
    return places.equal(0) | (differs.reduce("bitwise_or", [1]) if differs.ndim > 1 else differs)


def _order_of_rows(table: Value) -> Value:
    height, width = table.shape
    columns = [Tracer.fresh(table)[:, n] for n in reversed(range(width))]
    return lexsort(columns).read() if columns else builder().iota(height)


@provides(np.unique)
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Axis | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    a = asarray(ar)
    axis = None if axis is None else axis_index(axis, a.ndim)
    if (axis is None or a.ndim == 1) and a.dtype.kind in "iu" and (return_index or return_inverse):
        values, *others = _unique_by_ranks(_flat(a).read(), a.shape)
        wanted = return_index, return_inverse, return_counts
        return Tracer.fresh(values), *map(Tracer.fresh, compress(others, wanted))
    if axis is None or a.ndim == 1:
        rows, axis, inverse_shape = _flat(a).read(), 0, a.shape
        order = run_along("argsort", rows, 0) if return_index or return_inverse else None
        firsts = _starts_run(ordered := run_along("sort", rows, 0), equal_nan)
    else:
        rows, inverse_shape = a.read().move_axis(axis, 0), (a.shape[axis],)
        flattened = rows.shape[0], math.prod(rows.shape[1:])
        ordered = gather(rows, order := _order_of_rows(rows.reshape(flattened)))
        firsts = _starts_run(ordered.reshape(flattened))

    starts, length = flat_positions(firsts), rows.shape[0]
    results = [views.transpose(x := Tracer.fresh(gather(ordered, starts)), _first_axis_to(axis, x.ndim))]
    if order is not None and return_index:
        results.append(Tracer.fresh(gather(order, starts)))
    if order is not None and return_inverse:
        ranks = firsts.cast(INDEX).cumulative("add", 0) - 1
        results.append(Tracer.fresh(scatter(ranks, ranks, order).reshape(inverse_shape)))
    if return_counts:
        following = builder().iota(starts.size) + 1
        ends = (following < starts.size).select(gather(starts, following), length)
        results.append(Tracer.fresh(ends - starts))
    return tuple(results) if len(results) > 1 else results[0]


def _unique_by_ranks(keys: Value, shape: Shape) -> tuple[Value, Value, Value, Value]:
    """The values, the first position of each, the inverse and the counts. Few integers need no sort."""
    (ranks,), places = builder().library("dense_rank", keys), builder().iota(keys.size)
    nowhere = builder().full(keys.shape, 0, INDEX)
    counts = scatter(nowhere, nowhere + 1, ranks, combine="add")
    groups = flat_positions(counts > 0)
    firsts = scatter(builder().full(groups.shape, keys.size, INDEX), places, ranks, combine="minimum")
    return gather(keys, firsts), firsts, ranks.reshape(shape), gather(counts, groups)


def _first_axis_to(axis: int, ndim: int) -> tuple[int, ...]:
    return (*range(1, axis + 1), 0, *range(axis + 1, ndim))


@provides(np.union1d)
def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Tracer:
    return unique(concatenate((ar1, ar2), axis=None))


def _as_set(x: ArrayLike, assume_unique: bool) -> Tracer:
    return _flat(x) if assume_unique else unique(x)


@provides(np.intersect1d)
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    first, second = (_as_set(x, assume_unique) for x in (ar1, ar2))
    both = concatenate((first, second)).read()
    ordered = run_along("sort", both, 0)
    seconds = flat_positions(~_starts_run(ordered))
    common = Tracer.fresh(gather(ordered, seconds - 1))
    if not return_indices:
        return common
    order = run_along("argsort", both, 0)
    places = [gather(order, seconds - 1), gather(order, seconds) - first.size]
    if not assume_unique:
        places = [gather(unique(x, True)[1].read(), at) for x, at in zip((ar1, ar2), places, strict=True)]
    return common, *map(Tracer.fresh, places)


@provides(np.setxor1d)
def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Tracer:
    ordered = run_along("sort", concatenate([_as_set(x, assume_unique) for x in (ar1, ar2)]).read(), 0)
    starts, following = _starts_run(ordered), builder().iota(ordered.size) + 1
    is_alone = starts & (following.equal(ordered.size) | gather(starts, following))
    return Tracer.fresh(gather(ordered, flat_positions(is_alone)))


@provides(np.setdiff1d)
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Tracer:
    candidates = _as_set(ar1, assume_unique)
    return candidates[isin(candidates, ar2, invert=True)]
