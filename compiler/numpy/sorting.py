"""Sorting, which calls the library, and searching in sorted arrays, which is generated."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import answered_by, is_symbolic, provably
from tenfold.dialects.dtypes import INDEX, kind
from tenfold.dialects.ten import Builder, IRBuilder, Value, WhileOp
from tenfold.dialects.ten.regions import build_block
from tenfold.frontend import views
from tenfold.frontend.promotion import result_type
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.numpy.conventions import (
    axis_index,
    builder,
    coordinates,
    provides,
    require_all,
    require_choice,
)
from tenfold.numpy.reductions import one_axis
from tenfold.numpy.typing import ArrayLike, Axis

__all__ = ["argpartition", "argsort", "digitize", "isin", "lexsort", "partition", "searchsorted", "sort"]

# Up to this many candidates, comparing with each is faster than sorting and searching them.
_MOST_COMPARED_DIRECTLY = 64


def run_along(routine: str, x: Value, axis: int) -> Value:
    """Apply a library routine that works on the last axis."""
    (result,) = builder().library(routine, x.move_axis(axis, x.ndim - 1))
    return result.move_axis(x.ndim - 1, axis)


def _check_options(kind: str | None, order: Any, stable: bool | None) -> None:
    """Any valid choice will do, since a stable order satisfies them all."""
    if order is not None:
        raise ValueError("Cannot specify order when the array has no fields.")
    if kind is not None and stable is not None:
        raise ValueError("`kind` and `stable` parameters can't be provided at the same time.")
    if kind is not None and kind[:1].lower() not in ("q", "h", "m", "s"):
        raise ValueError(f"sort kind must be one of 'quick', 'heap', or 'stable' (got {kind!r})")


def _directed(x: Value, descending: bool | None) -> Value:
    """If `descending`, reverses the order of the values, except that NaN stays last. It undoes itself."""
    return x if not descending else -x if kind(x.dtype) in "fc" else ~x


@provides(np.sort)
def sort(
    a: ArrayLike,
    axis: Axis | None = -1,
    kind: str | None = None,
    order: str | Sequence[str] | None = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> Tracer:
    _check_options(kind, order, stable)
    a, axis = one_axis(a, None) if axis is None else (asarray(a), axis)
    ordered = run_along("sort", _directed(a.read(), descending), axis_index(axis, a.ndim))
    return Tracer.fresh(_directed(ordered, descending), [a], "K")


@provides(np.argsort)
def argsort(
    a: ArrayLike,
    axis: Axis | None = -1,
    kind: str | None = None,
    order: str | Sequence[str] | None = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> Tracer:
    _check_options(kind, order, stable)
    a, axis = one_axis(a, axis)
    return Tracer.fresh(run_along("argsort", _directed(a.read(), descending), axis))


def _partition(routine: str, a: Any, kth: Any, axis: Axis | None, algorithm: str, order: Any) -> Value:
    _check_options(None, order, None)
    require_choice("kind", algorithm, ("introselect",))
    a, axis = one_axis(a, axis)
    pivots = asarray(kth)
    if pivots.dtype.kind not in "iu":
        raise TypeError("Partition index must be integer")
    at, size = pivots.read().cast(INDEX), builder().constant(a.shape[axis], INDEX)
    holds = ((at >= -size) & (at < size)).reduce("bitwise_and") | builder().constant(a.size, INDEX).equal(0)
    current_trace().require(holds, ValueError, "kth out of bounds ({})", size)
    rows = a.read().move_axis(axis, a.ndim - 1)
    each = (at < 0).select(at + size, at).reshape((at.size,)).broadcast((*rows.shape[:-1], at.size))
    return builder().library(routine, rows, each)[0].move_axis(a.ndim - 1, axis)


@provides(np.partition)
def partition(
    a: ArrayLike,
    kth: ArrayLike,
    axis: Axis | None = -1,
    kind: str = "introselect",
    order: str | Sequence[str] | None = None,
) -> Tracer:
    """NumPy leaves the order on each side of a pivot undefined. Here a short row is sorted."""
    a = asarray(a) if axis is not None else one_axis(a, None)[0]
    at = axis_index(-1 if axis is None else axis, a.ndim)
    return Tracer.fresh(_partition("partition", a, kth, at, kind, order), [a], "K")


@provides(np.argpartition)
def argpartition(
    a: ArrayLike,
    kth: ArrayLike,
    axis: Axis | None = -1,
    kind: str = "introselect",
    order: str | Sequence[str] | None = None,
) -> Tracer:
    return Tracer.fresh(_partition("argpartition", a, kth, axis, kind, order))


@provides(np.lexsort)
def lexsort(keys: Iterable[ArrayLike], axis: Axis = -1) -> Tracer:
    columns = [asarray(key).read() for key in keys]
    if not columns:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    shape = columns[0].shape
    if any(column.shape != shape for column in columns):
        raise ValueError("all keys need to be the same shape")
    if not shape:
        return finish(builder().constant(0, INDEX))
    axis = axis_index(axis, len(shape))
    order = run_along("argsort", columns[0], axis)
    for column in columns[1:]:
        refinement = run_along("argsort", column.gather(*coordinates(shape, order, axis)), axis)
        order = order.gather(*coordinates(shape, refinement, axis))
    return Tracer.fresh(order)


def _sorts_before(a: Value, b: Value) -> Value:
    """The order of `np.sort`, in which NaN comes last."""
    if kind(a.dtype) == "f":
        return ~(a >= b) & a.equal(a)
    if kind(a.dtype) != "c":
        return a < b

    def keys(z: Value) -> list[Value]:
        parts = [z.apply("real"), z.apply("imag")]
        return [*(part.apply("isnan") for part in parts), *parts]

    *leading, last = zip(keys(a), keys(b), strict=True)
    before = _sorts_before(*last)
    for left, right in reversed(leading):
        before = _sorts_before(left, right) | (before & ~_sorts_before(right, left))
    return before


def insertion_points(table: Value, keys: Value, side: str) -> Value:
    """A binary search without branches: every key takes the same number of halvings."""

    def halved(point: Value, undecided: Any, table: Value, keys: Value) -> tuple[Value, Any]:
        # The two halves overlap when the count is even, which keeps their sizes equal.
        stride, left = (undecided + 1) // 2, undecided // 2
        item = table.gather(point + left)
        is_passed = _sorts_before(item, keys) if side == "left" else ~_sorts_before(keys, item)
        return is_passed.select(point + stride, point), left

    def step(_: Builder, operands: list[Value]) -> list[Value]:
        point, left = halved(*operands)
        return [left > 0, point, left]

    point, undecided = builder().constant(0, INDEX), table.size
    if is_symbolic(undecided):
        outer = builder()
        assert isinstance(outer, IRBuilder)
        operands = [point.broadcast(keys.shape), count := outer.constant(undecided), table, keys]
        with answered_by(None):
            body = build_block((x.type for x in operands), step, outer.locate())
        return WhileOp.emit(outer, [count > 0, *operands], [body], carries=2)[0]
    while undecided:
        point, undecided = halved(point, undecided, table, keys)
    return point.broadcast(keys.shape)


@provides(np.searchsorted)
def searchsorted(a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None) -> Tracer:
    require_choice("side", side, ("left", "right"))
    a, v = asarray(a), asarray(v)
    if a.ndim != 1:
        raise ValueError(f"the array to search must have 1 dimension, not {a.ndim}")
    dtype = result_type(a, v)
    table = a.read().cast(dtype)
    if sorter is not None:
        sorter = asarray(sorter)
        if sorter.dtype.kind not in "iu":
            raise TypeError("sorter must only contain integers")
        if sorter.shape != a.shape:
            raise ValueError("sorter.size must equal a.size")
        require_all((sorter >= 0) & (sorter < a.size), ValueError, "Sorter index out of range.")
        table = table.gather(sorter.read().cast(INDEX))
    return finish(insertion_points(table, v.read().cast(dtype), side))


@provides(np.digitize)
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Tracer:
    x, bins = asarray(x), asarray(bins)
    if "c" in (x.dtype.kind, bins.dtype.kind):
        raise TypeError("x and bins may not be complex")
    if bins.ndim != 1:
        raise ValueError(f"bins must have 1 dimension, not {bins.ndim}")
    falls, rises = (bins[1:] < bins[:-1]).any(), (bins[1:] > bins[:-1]).any()
    require_all(~(falls & rises), ValueError, "bins must be monotonically increasing or decreasing")
    rising = Tracer.fresh(falls.read().select(views.flip(bins, [0]).read(), bins.read()))
    found = searchsorted(rising, x, "left" if right else "right").read()
    return finish(falls.read().select(bins.size - found, found))


@provides(np.isin)
def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Tracer:
    require_choice("kind", kind, (None, "sort", "table"))
    element, candidates = asarray(element), views.reshape(asarray(test_elements), -1)
    dtype = result_type(element, candidates)
    # Signed and unsigned 64-bit integers compare exactly, but have no dtype in which both can be sorted.
    only_compare = dtype.kind == "f" and {element.dtype.kind, candidates.dtype.kind} == {"i", "u"}
    if provably(candidates.size, "<=", _MOST_COMPARED_DIRECTLY) or only_compare:
        found = (element[..., None] == candidates).any(-1).read()
    else:
        table, keys = run_along("sort", candidates.read().cast(dtype), 0), element.read().cast(dtype)
        found = builder().full(keys.shape, False, bool)
        if table.size:
            found = table.gather(insertion_points(table, keys, "left")).equal(keys)
    return Tracer.fresh(~found if invert else found)
