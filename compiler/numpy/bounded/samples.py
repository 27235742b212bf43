"""Functions that take a whole sample or table. Its padding is made to count for nothing."""

import inspect
from typing import Any

import numpy as np

from tenfold.frontend.bounded.alignment import SAME, Agreement, fitted
from tenfold.frontend.bounded.array import Bounded, as_python, bounded, packed, parts
from tenfold.frontend.bounded.extents import element_count
from tenfold.frontend.bounded.rules import UNHANDLED, rule
from tenfold.frontend.registry import Function
from tenfold.frontend.tracer import PythonScalar, Tracer, asarray
from tenfold.numpy.bounded.elementwise import refilled
from tenfold.numpy.bounded.reductions import left_by, require_elements
from tenfold.numpy.conventions import axis_tuple, is_numpy_inexact, require_all
from tenfold.numpy.linalg.solving import least_squares
from tenfold.numpy.typing import Int
from tenfold.numpy.versions import is_at_least


def _has_static_rows(x: Tracer) -> bool:
    return x.ndim > 0 and all(extent.is_static for extent in parts(x)[1][1:])


def _side_by_side(first: Tracer, *others: Tracer, agreement: Agreement) -> list[Tracer]:
    """Arrays that must have equally many rows, with those at the same places and all padding behind them."""
    first = packed(first, [0])
    targets = [(parts(first)[1][0], *parts(x)[1][1:]) for x in others]
    return [first, *(bounded(fitted(x, to, agreement), to) for x, to in zip(others, targets, strict=True))]


def _last_repeated(table: Tracer) -> Tracer:
    return refilled(table, parts(table)[0][np.maximum(table.size - 1, 0)].read())


@rule(np.array_equal)
def _array_equal(function: Function, /, a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    pair = [packed(asarray(x)) for x in (a1, a2)]
    if pair[0].ndim != pair[1].ndim:
        return False
    axes = list(zip(*(parts(x)[1] for x in pair), strict=True))
    room = tuple(slice(min(a.size, b.size)) for a, b in axes)
    holds = function(*(refilled(x, 0)[room] for x in pair), equal_nan).read()
    for a, b in axes:
        holds &= a.length.value().equal(b.length.value())
    return PythonScalar.holding(holds)


@rule(np.nanvar, np.nanstd)
def _spread(function: Function, /, *args: Any, **keywords: Any) -> Any:
    given = inspect.signature(function).bind(*args, **keywords).arguments
    a = asarray(given.pop("a"))
    a = a.astype(float) if a.dtype.kind in "biu" else a
    if not (is_numpy_inexact(a.dtype) and given.keys() <= {"axis", "ddof", "correction", "keepdims"}):
        return UNHANDLED
    axes = axis_tuple(given.get("axis"), a.ndim)
    spread = function(refilled(a, np.nan, axes), **given)
    return bounded(spread, left_by(parts(a)[1], axes, given.get("keepdims")))


@rule(np.isin)
def _isin(
    function: Function,
    /,
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    **options: Any,
) -> Any:
    padded, extents = parts(element)
    if not isinstance(test_elements, Bounded):
        return bounded(function(padded, test_elements, assume_unique, invert, **options), extents)
    candidates, (extent,) = parts(packed(test_elements.flatten()))
    table = refilled(bounded(candidates, [extent]), candidates[0].read())
    found = function(padded, table, **options).read() & (extent.length.value() > 0)
    return bounded(Tracer.fresh(~found if invert else found), extents)


@rule(np.interp)
def _interp(
    function: Function, /, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    (points, extents), xp, fp = parts(x), asarray(xp), asarray(fp)
    if not (isinstance(xp, Bounded) or isinstance(fp, Bounded)):
        return bounded(function(points, xp, fp, left, right, period), extents)
    if (xp.ndim, fp.ndim) != (1, 1) or period is not None:
        return UNHANDLED
    xp, fp = _side_by_side(xp, fp, agreement=SAME)
    is_excused = element_count(extents).value().equal(0) & is_at_least(np, 2, 5)
    require_all(
        (parts(xp)[1][0].length.value() > 0) | is_excused, ValueError, "array of sample points is empty"
    )
    is_lone, xp, fp = xp.size == 1, _last_repeated(xp), _last_repeated(fp)
    # NumPy gives a lone sample for NaN too.
    wanted = np.where(np.isnan(points) & is_lone, xp[0].astype(float), points)
    return bounded(function(wanted, xp, fp, left, right), extents)


@rule(np.linalg.lstsq)
def _lstsq(_: Function, /, a: Any, b: Any, rcond: Any = None) -> Any:
    """Rows of zeros change no solution. Behind all others, they add singular values of exactly zero."""
    a, b = asarray(a), asarray(b)
    if a.ndim != 2 or not (_has_static_rows(a) and _has_static_rows(b)):
        return UNHANDLED
    a, b = _side_by_side(a, b, agreement=SAME._replace(error=np.linalg.LinAlgError))
    rows, columns = as_python(parts(a)[1][0].length), a.shape[1]
    rcond = np.finfo(float).eps * np.maximum(rows, columns) if rcond is None else rcond
    x, residuals, rank, s = least_squares(refilled(a, 0), refilled(b, 0), rcond)
    return x, residuals[: ((rank == columns) & (rows > columns)) * len(residuals)], rank, s[:rows]


@rule(np.polyfit)
def _polyfit(
    function: Function,
    /,
    x: Any,
    y: Any,
    deg: Int,
    rcond: Any = None,
    full: bool = False,
    w: Any = None,
    cov: bool | str = False,
) -> Any:
    x, y = asarray(x) + 0.0, asarray(y)
    w = np.ones_like(x, bool) if w is None else asarray(w)
    if full or cov or (x.ndim, w.ndim) != (1, 1) or not _has_static_rows(y):
        return UNHANDLED
    x, y, w = _side_by_side(x, y, w, agreement=SAME._replace(error=TypeError))
    require_elements(parts(x)[1], [0], TypeError, "expected a non-empty vector for x")
    rcond = x.size * np.finfo(x.dtype).eps if rcond is None else rcond
    return function(refilled(x, 0), refilled(y, 0), deg, rcond, w=refilled(w, 0))
