"""Diagonals and triangles. Their masks are comparisons of `iota`, so they take no memory."""

import operator
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import greatest, is_from_data, least, pieces
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.frontend import layout, views
from tenfold.frontend.promotion import convert, python_type_of
from tenfold.frontend.tracer import Tracer, asarray, supported_dtype
from tenfold.numpy import reductions
from tenfold.numpy.addressing import cycled, put
from tenfold.numpy.conventions import (
    axis_index,
    builder,
    positions,
    provides,
    require_choice,
    require_plain_array,
)
from tenfold.numpy.creation import new_shape
from tenfold.numpy.masks import nonzero
from tenfold.numpy.typing import ArrayLike, Axis, DTypeLike, Int, Writable

__all__ = [
    "diag", "diag_indices", "diag_indices_from", "diagflat", "diagonal", "eye", "fill_diagonal",
    "identity", "trace", "tri", "tril", "tril_indices", "tril_indices_from", "triu",
    "triu_indices", "triu_indices_from",
]  # fmt: skip


def _heights(rows: Int, columns: Int | None, k: Int) -> Value:
    """How far above the diagonal `k` each element of a matrix lies."""
    if not issubclass(python_type_of(k), int | np.integer | np.ndarray):
        raise TypeError(f"the diagonal's number must be an integer, not {python_type_of(k).__name__}")
    rows, columns = new_shape((rows, rows if columns is None else columns))
    return positions(columns, 1, 2) - positions(rows, 0, 2) - convert(k, INDEX)


@provides(np.eye)
def eye(
    N: Int,
    M: Int | None = None,
    k: Int = 0,
    dtype: DTypeLike | None = float,
    order: str | None = "C",
    *,
    device: str | None = None,
    like: ArrayLike | None = None,
) -> Tracer:
    require_plain_array(device, like)
    require_choice("order", order := layout.order_letter(order, "C"), ("C", "F"))
    return Tracer.fresh(_heights(N, M, k).equal(0).cast(supported_dtype(dtype)), order=order)


@provides(np.identity)
def identity(n: Int, dtype: DTypeLike | None = None, *, like: ArrayLike | None = None) -> Tracer:
    return eye(n, dtype=dtype, like=like)


@provides(np.tri)
def tri(
    N: Int,
    M: Int | None = None,
    k: Int = 0,
    dtype: DTypeLike | None = float,
    *,
    like: ArrayLike | None = None,
) -> Tracer:
    require_plain_array(like=like)
    return Tracer.fresh((_heights(N, M, k) <= 0).cast(supported_dtype(dtype)))


def _triangle(m: Any, k: Int, keeps: str) -> Tracer:
    m = asarray(m)
    if not m.ndim:
        raise TypeError("a triangle needs an array with at least one dimension")
    kept = _heights(m.shape[-2:][0], m.shape[-1], k).apply(keeps, 0)
    return Tracer.fresh(kept.select(m.read(), 0), [Tracer.fresh(kept), m])


@provides(np.tril)
def tril(m: ArrayLike, k: Int = 0) -> Tracer:
    return _triangle(m, k, "less_equal")


@provides(np.triu)
def triu(m: ArrayLike, k: Int = 0) -> Tracer:
    return _triangle(m, k, "greater_equal")


@provides(np.tril_indices)
def tril_indices(n: Int, k: Int = 0, m: Int | None = None) -> Any:
    return nonzero(Tracer.fresh(_heights(n, m, k) <= 0))


@provides(np.triu_indices)
def triu_indices(n: Int, k: Int = 0, m: Int | None = None) -> Any:
    return nonzero(Tracer.fresh(_heights(n, m, k) >= 0))


@provides(np.diag_indices)
def diag_indices(n: Int, ndim: Int = 2) -> tuple[Tracer, ...]:
    return (Tracer.fresh(builder().iota(max(operator.index(n), 0))),) * operator.index(ndim)


def _matrix_shape(arr: Any) -> tuple[int, ...]:
    if len(shape := asarray(arr).shape) != 2:
        raise ValueError("input array must be 2-d")
    return shape


@provides(np.tril_indices_from)
def tril_indices_from(arr: ArrayLike, k: Int = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return tril_indices(rows, k, columns)


@provides(np.triu_indices_from)
def triu_indices_from(arr: ArrayLike, k: Int = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return triu_indices(rows, k, columns)


@provides(np.diag_indices_from)
def diag_indices_from(arr: ArrayLike) -> tuple[Tracer, ...]:
    shape = asarray(arr).shape
    if len(shape) < 2 or any(size != shape[0] for size in shape):
        raise ValueError("input array must be at least 2-d, with dimensions of equal length")
    return diag_indices(shape[0], len(shape))


@provides(np.diagonal)
def diagonal(a: ArrayLike, offset: Int = 0, axis1: Axis = 0, axis2: Axis = 1) -> Tracer:
    a, offset = asarray(a), operator.index(offset)
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    down, across = axis_index(axis1, a.ndim), axis_index(axis2, a.ndim)
    if down == across:
        raise ValueError("axis1 and axis2 cannot be the same")
    starts = [0] * a.ndim
    starts[across if offset > 0 else down] = abs(offset)
    first, second = (a.shape[axis] - starts[axis] for axis in (down, across))
    length = greatest(least(first, second), 0) if is_from_data(first, second) else max(min(first, second), 0)
    groups = [*((axis,) for axis in range(a.ndim) if axis not in (down, across)), (down, across)]
    shape = (*(a.shape[axis] for axis, *_ in groups[:-1]), length)
    directions = [tuple(int(axis in group) for axis in range(a.ndim)) for group in groups]
    return views.lattice(
        a, tuple(starts) if is_from_data(length) or length else (0,) * a.ndim, shape, directions, False
    )


@provides(np.trace)
def trace(
    a: ArrayLike,
    offset: Int = 0,
    axis1: Axis = 0,
    axis2: Axis = 1,
    dtype: DTypeLike | None = None,
    out: Writable | None = None,
) -> Tracer:
    return reductions.sum(diagonal(a, offset, axis1, axis2), -1, dtype, out)


@provides(np.diagflat)
def diagflat(v: ArrayLike, k: Int = 0) -> Tracer:
    entries, k = views.reshape(asarray(v), -1).read(), operator.index(k)
    size = entries.size + abs(k)
    # Above the main diagonal each entry lies in its own row; below it, in its own column.
    margin = builder().full((abs(k),), 0, entries.dtype)
    line = builder().concatenate([entries, margin], 0) if k else entries
    spread = line.reshape((size, 1) if k > 0 else (1, size))
    return Tracer.fresh(_heights(size, size, k).equal(0).select(spread, 0))


@provides(np.diag)
def diag(v: ArrayLike, k: Int = 0) -> Tracer:
    v = asarray(v)
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return diagflat(v, k) if v.ndim == 1 else diagonal(v, k)


@provides(np.fill_diagonal)
def fill_diagonal(a: Writable, val: ArrayLike, wrap: bool = False) -> None:
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2 and any(size != a.shape[0] for size in a.shape):
        raise ValueError("All dimensions of input must be of equal length")
    a = asarray(a)
    a.require_writeable("array")
    if wrap and a.ndim == 2:
        step = a.shape[1] + 1
        put(a, Tracer.fresh(builder().iota(pieces(a.size, step)) * step), val)
    elif (values := convert(val, a.dtype)).size:
        entries = views.lattice(a, (0,) * a.ndim, (min(a.shape),), [(1,) * a.ndim], True)
        entries.write(cycled(values, entries.size))
