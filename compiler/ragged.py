"""Rows of unequal lengths, and reductions along each."""

import operator

import numpy as np

from tenfold.containers import Ragged
from tenfold.dialects.dtypes import INDEX, kind
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import identity
from tenfold.frontend.eager import eagerly
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.nn.precision import floats
from tenfold.numpy.conventions import builder, held_constant, require_all
from tenfold.numpy.reductions import combining_loop

__all__ = ["Ragged", "max", "min", "softmax", "sum"]


@eagerly
def sum(x: Ragged) -> Tracer:
    """The sum of each row, in the dtype that `np.sum` gives. That of an empty row is 0."""
    return _reduce(np.add, x)


@eagerly
def max(x: Ragged) -> Tracer:
    """The maximum of each row. That of an empty row is `-inf`, or the least integer."""
    return _reduce(np.maximum, x)


@eagerly
def min(x: Ragged) -> Tracer:
    """The minimum of each row. That of an empty row is `inf`, or the greatest integer."""
    return _reduce(np.minimum, x)


@eagerly
def softmax(x: Ragged) -> Ragged:
    """The same rows, each with the softmax of its values."""
    rows, values, ids = _fields(x)
    wide, dtype = floats(values)
    result = wide.read()
    if rows:
        powers = (result - _by_row("maximum", rows, held_constant(wide).read(), ids).gather(ids)).apply("exp")
        result = powers / _by_row("add", rows, powers, ids).gather(ids)
    return Ragged(rows, finish(result.cast(dtype)), x.row_ids)


def _fields(x: Ragged) -> tuple[int, Tracer, Value]:
    if not isinstance(x, Ragged):
        raise TypeError(f"the operand must be a Ragged, not {type(x).__name__!r}")
    rows, values, ids = operator.index(x.rows), asarray(x.values), asarray(x.row_ids)
    if ids.dtype.kind not in "iu":
        raise TypeError(f"row_ids must be integers, not {ids.dtype}")
    if rows < 0:
        raise ValueError(f"rows must not be negative, but it is {rows}")
    if ids.ndim != 1 or ids.shape != values.shape[:1]:
        raise ValueError(f"values of shape {values.shape} need a row id each, not the shape {ids.shape}")
    require_all((ids >= 0) & (ids < rows), ValueError, f"a row id is not among the {rows} rows")
    return rows, values, ids.read().cast(INDEX)


def _by_row(combine: str, rows: int, values: Value, ids: Value) -> Value:
    # Items are added one by one. In doubles, a long row of singles is still as accurate as from `np.sum`.
    is_rounded = combine == "add" and kind(values.dtype) in "fc"
    dtype = np.promote_types(values.dtype, float) if is_rounded else values.dtype
    start = builder().constant(identity(combine, dtype)).broadcast((rows, *values.shape[1:]))
    return (start.scatter(values.cast(dtype), ids, combine=combine) if start.size else start).cast(
        values.dtype
    )


def _reduce(ufunc: np.ufunc, x: Ragged) -> Tracer:
    rows, values, ids = _fields(x)
    combine, dtype = combining_loop(ufunc, values, None, None)
    return finish(_by_row(combine, rows, values.read().cast(dtype), ids))
