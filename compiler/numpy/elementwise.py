"""Elementwise functions that are not ufuncs."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.primitive import broadcast_shapes
from tenfold.frontend import layout
from tenfold.frontend.promotion import (
    as_operand,
    convert,
    is_python_number,
    python_type_of,
    result_type,
    wrapped,
)
from tenfold.frontend.registry import resolve
from tenfold.frontend.tracer import Scalar, Tracer, asarray, finish, store_result
from tenfold.numpy.conventions import (
    OMITTED,
    builder,
    deliver,
    is_numpy_inexact,
    provides,
    require_castable,
    specimen,
)
from tenfold.numpy.creation import array
from tenfold.numpy.masks import nonzero
from tenfold.numpy.typing import ArrayLike, Casting, DTypeLike, Int, Writable

__all__ = [
    "allclose", "angle", "around", "array_equal", "array_equiv", "fix", "imag", "isclose",
    "iscomplex", "isneginf", "isposinf", "isreal", "nan_to_num", "real", "round", "select", "sinc", "where",
]  # fmt: skip


@provides(np.where)
def where(condition: ArrayLike, x: ArrayLike = OMITTED, y: ArrayLike = OMITTED, /) -> Any:
    if x is OMITTED and y is OMITTED:
        return nonzero(condition)
    if x is OMITTED or y is OMITTED:
        raise ValueError("either both or neither of x and y should be given")
    condition, x, y = asarray(condition), as_operand(x), as_operand(y)
    dtype = np.where(True, specimen(x), specimen(y)).dtype
    # Unlike a ufunc, `where` lets a Python integer wrap around.
    chosen, otherwise = (wrapped(z, dtype) for z in (x, y))
    return Tracer.fresh(condition.read().cast(BOOL).select(chosen, otherwise), (condition, x, y))


@provides(np.select)
def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Tracer:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if not len(condlist):
        raise ValueError("select with an empty condition list is not possible")
    conditions = [asarray(condition).read() for condition in condlist]
    if any(condition.dtype != BOOL for condition in conditions):
        raise TypeError("invalid entry in condlist: should be boolean ndarray")
    choices = [as_operand(choice) for choice in (*choicelist, default)]
    dtype = result_type(*choices)
    for choice in choices[:-1]:
        require_castable(asarray(choice).dtype, dtype, "same_kind")
    *values, result = (convert(asarray(choice), dtype) for choice in choices)
    for condition, value in zip(conditions[::-1], values[::-1], strict=True):
        result = condition.select(value, result)
    return Tracer.fresh(result)


def _binding(bound: Any, a: Tracer, end: str) -> Any:
    """`bound`, or None if it is a Python integer at or beyond that end of `a`'s integer dtype."""
    if a.dtype.kind not in "iu" or python_type_of(bound) is not int:
        return bound
    if isinstance(bound, Tracer) and a.dtype == INDEX:
        return bound
    limits = np.iinfo(a.dtype)
    return None if (bound <= limits.min if end == "min" else bound >= limits.max) else bound


@provides(np.clip)
def clip(
    a: ArrayLike,
    a_min: ArrayLike | None = OMITTED,
    a_max: ArrayLike | None = OMITTED,
    out: Writable | None = None,
    *,
    min: ArrayLike | None = OMITTED,
    max: ArrayLike | None = OMITTED,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
    where: ArrayLike = True,
) -> Tracer:
    if a_min is OMITTED and a_max is OMITTED:
        a_min, a_max = (None if bound is OMITTED else bound for bound in (min, max))
    elif a_min is OMITTED or a_max is OMITTED:
        raise TypeError("clip() needs both 'a_min' and 'a_max'")
    elif min is not OMITTED or max is not OMITTED:
        raise ValueError("`min` and `max` cannot be passed together with `a_min` and `a_max`")
    a = asarray(a)
    low, high = _binding(a_min, a, "min"), _binding(a_max, a, "max")
    if low is None or high is None:
        ufunc: np.ufunc = np.maximum if low is not None else np.positive if high is None else np.minimum
        bounds = [bound for bound in (low, high) if bound is not None]
        return resolve(ufunc)(a, *bounds, out=out, dtype=dtype, casting=casting, where=where)

    operands = (a, as_operand(low), as_operand(high))
    dtype = np.clip(*map(specimen, operands), dtype=dtype, casting=casting).dtype
    x, floor, ceiling = (convert(operand, dtype) for operand in operands)
    if dtype.kind == "c":
        x = (x.apply("isnan") | _precedes(floor, x)).select(x, floor)
        x = (x.apply("isnan") | _precedes(x, ceiling)).select(x, ceiling)
    elif is_numpy_inexact(dtype):
        # A NaN anywhere is passed on. Between zeros of opposite sign, NumPy's loops choose differently.
        keeps_ties = dtype == np.float16 or (dtype.kind == "f" and floor.size == ceiling.size == 1)
        beyond = ("less", "greater") if keeps_ties else ("less_equal", "greater_equal")
        for bound, comparison in zip((floor, ceiling), beyond, strict=True):
            x = (x.apply(comparison, bound) | bound.apply("isnan")).select(bound, x)
    else:
        x = x.apply("maximum", floor).apply("minimum", ceiling)
    return store_result(x, out, where, casting, operands)


def _precedes(z: Value, w: Value) -> Value:
    """Unlike `<`, this ignores a NaN in an imaginary part when the real parts differ."""
    x, u = z.apply("real"), w.apply("real")
    return x.equal(u).select(z.apply("imag") < w.apply("imag"), x < u)


def _by_parts(function: Callable[[Value], Value], z: Value) -> Value:
    if z.dtype.kind != "c":
        return function(z)
    return function(z.apply("real")).apply("complex", function(z.apply("imag")))


@provides(np.round, np.around)
def round(a: ArrayLike, decimals: Int = 0, out: Any = None) -> Any:
    a, decimals = asarray(a), operator.index(decimals)
    order = layout.axis_order(a.ndim, "A", [a])
    if a.dtype.kind in "iu" and decimals >= 0:
        return deliver(a.read(), out, layout.axis_order(a.ndim, "K", [a]), "same_kind")
    if not decimals:
        return np.rint(a, out)
    if a.dtype == BOOL:
        raise TypeError("booleans cannot be rounded to decimals")
    # NumPy's power of ten is a running product, which is infinite from 309 on.
    scale = math.prod([10.0] * min(abs(decimals), 309))

    def rounded(x: Value) -> Value:
        return (x * scale).apply("rint") / scale if decimals > 0 else (x / scale).apply("rint") * scale

    result = _by_parts(rounded, a.read().cast(result_type(a, 1.0))).cast(a.dtype)
    return deliver(result, out, order, "same_kind")


around = round


@provides(np.fix)
def fix(x: ArrayLike, out: Any = None) -> Any:
    return np.trunc(asarray(x), out)


@provides(np.nan_to_num)
def nan_to_num(
    x: ArrayLike,
    copy: bool | None = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Tracer:
    x = array(x, copy=copy)

    def finite(part: Value) -> Value:
        largest = float(np.finfo(part.dtype).max)
        above = convert(largest if posinf is None else posinf, part.dtype)
        below = convert(-largest if neginf is None else neginf, part.dtype)
        bounded = part.equal(np.inf).select(above, part.equal(-np.inf).select(below, part))
        return part.apply("isnan").select(convert(nan, part.dtype), bounded)

    if is_numpy_inexact(x.dtype):
        x.write(_by_parts(finite, x.read()))
    return x if x.ndim else finish(x.read())


def _with_parts(x: Any) -> Any:
    return x if isinstance(x, Tracer) or is_python_number(x) or isinstance(x, np.generic) else asarray(x)


@provides(np.real)
def real(val: ArrayLike) -> Any:
    return _with_parts(val).real


@provides(np.imag)
def imag(val: ArrayLike) -> Any:
    return _with_parts(val).imag


@provides(np.angle)
def angle(z: ArrayLike, deg: bool = False) -> Any:
    z = asarray(z)
    radians = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / math.pi) if deg else radians


_SINC_TERMS = 14


@provides(np.sinc)
def sinc(x: ArrayLike) -> Tracer:
    radians = math.pi * asarray(x)
    angle, quotient = radians.read(), (np.sin(radians) / radians).read()
    # Near 0 the quotient's derivatives cancel. Those of its series do not.
    series, square = angle.like(1), angle * angle
    for n in range(2 * _SINC_TERMS, 0, -2):
        series = 1 - series * square * (1 / (n * (n + 1)))
    smooth = (abs(angle) < 2).select(series, quotient)
    return finish(angle.equal(0).select(1, quotient).apply("surrogate", smooth), [radians])


@provides(np.isreal)
def isreal(x: ArrayLike) -> Any:
    return imag(x) == 0


@provides(np.iscomplex)
def iscomplex(x: ArrayLike) -> Any:
    x = asarray(x)
    return x.imag != 0 if x.dtype.kind == "c" else finish(builder().full(x.shape, False, BOOL))


@provides(np.isposinf)
def isposinf(x: ArrayLike, out: Any = None) -> Any:
    x = asarray(x)
    return np.logical_and(np.isinf(x), ~np.signbit(x), out)


@provides(np.isneginf)
def isneginf(x: ArrayLike, out: Any = None) -> Any:
    x = asarray(x)
    return np.logical_and(np.isinf(x), np.signbit(x), out)


@provides(np.isclose)
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> Any:
    a, b, rtol, atol = map(as_operand, (a, b, rtol, atol))
    b = b * 1.0 if is_python_number(b) else asarray(b, result_type(b, 1.0))
    near = resolve(np.less_equal)(abs(a - b), atol + rtol * abs(b))
    close = near & resolve(np.isfinite)(b) | resolve(np.equal)(a, b)
    return close | (resolve(np.isnan)(a) & resolve(np.isnan)(b)) if equal_nan else close


def _python_truth(holds: Tracer) -> Scalar:
    """Whether every element holds, as Python's bool, for which `True + True` is 2."""
    return holds.all().item()


@provides(np.allclose)
def allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> Any:
    return _python_truth(isclose(a, b, rtol, atol, equal_nan))


@provides(np.array_equal)
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Any:
    a1, a2 = asarray(a1), asarray(a2)
    if a1.shape != a2.shape:
        return False
    return _python_truth((a1 == a2) | (np.isnan(a1) & np.isnan(a2)) if equal_nan else a1 == a2)


@provides(np.array_equiv)
def array_equiv(a1: ArrayLike, a2: ArrayLike) -> Any:
    a1, a2 = asarray(a1), asarray(a2)
    try:
        broadcast_shapes(a1.shape, a2.shape)
    except ValueError:
        return False
    return _python_truth(a1 == a2)
