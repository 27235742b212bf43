"""The `math` module on tracers. Unlike NumPy it raises where a result would be NaN or overflow.

Its other functions work too, on the values of their arguments, as any Python code does.
"""

import math
import re
from functools import reduce
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.frontend.operations import python_fsum  # noqa: F401
from tenfold.frontend.operations.python_builtins import on_tracers, real_number, to_int, whole_number
from tenfold.frontend.promotion import convert, python_type_of
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar

# These functions are primitives, grouped by what an infinite result of finite arguments means.
_TOTAL = "atan atan2 asinh tanh cbrt erf erfc fabs copysign nextafter isnan isinf isfinite"
_WITH_POLES = "sqrt sin cos tan asin acos acosh atanh log2 log10 log1p fmod"
_OVERFLOWING = "exp exp2 expm1 sinh cosh"


def _checked(result: Value, arguments: list[Value], at_infinity: type[Exception]) -> Value:
    trace = current_trace()
    is_invalid, is_infinite = result.apply("isnan"), result.apply("isinf")
    for argument in arguments:
        is_invalid &= argument.equal(argument)
        is_infinite &= argument.apply("isfinite")
    if at_infinity is ValueError:
        trace.require(~(is_invalid | is_infinite), ValueError, "math domain error")
    else:
        trace.require(~is_invalid, ValueError, "math domain error")
        trace.require(~is_infinite, OverflowError, "math range error")
    return result


def _define(name: str, at_infinity: type[Exception] | None) -> None:
    primitive = "absolute" if name == "fabs" else re.sub("^a", "arc", name)

    @on_tracers(getattr(math, name))
    def function(*arguments: Any) -> PythonScalar:
        values = [real_number(x) for x in arguments]
        result = values[0].apply(primitive, *values[1:])
        return PythonScalar.holding(_checked(result, values, at_infinity) if at_infinity else result)


def _define_rounding(name: str) -> None:
    @on_tracers(getattr(math, name))
    def function(x: Any, /) -> PythonScalar:
        if name == "trunc" and not hasattr(x.python_type, "__trunc__"):
            raise TypeError(f"type {x.python_type.__name__} doesn't define __trunc__ method")
        if x.dtype.kind in "biu":
            return to_int(x)
        return whole_number(real_number(x).apply(name))


for _names, _error in ((_TOTAL, None), (_WITH_POLES, ValueError), (_OVERFLOWING, OverflowError)):
    for _name in _names.split():
        _define(_name, _error)
for _name in ("floor", "ceil", "trunc"):
    _define_rounding(_name)


@on_tracers(math.log)
def log(x: Any, base: Any = None, /) -> Any:
    value = real_number(x)
    natural = PythonScalar.holding(_checked(value.apply("log"), [value], ValueError))
    return natural if base is None else natural / log(base)


@on_tracers(math.pow)
def power(x: Any, y: Any, /) -> PythonScalar:
    base, exponent = real_number(x), real_number(y)
    is_pole = base.equal(0) & (exponent < 0) & (exponent > -math.inf)
    current_trace().require(~is_pole, ValueError, "math domain error")
    return PythonScalar.holding(_checked(base.apply("power", exponent), [base, exponent], OverflowError))


def _off_the_poles(primitive: str, x: Value) -> PythonScalar:
    is_pole = (x <= 0) & x.equal(x.apply("floor")) & x.apply("isfinite")
    current_trace().require(~is_pole, ValueError, "math domain error")
    return PythonScalar.holding(_checked(x.apply(primitive), [x], OverflowError))


@on_tracers(math.gamma)
def gamma(x: Any, /) -> PythonScalar:
    return _off_the_poles("gamma", real_number(x))


@on_tracers(math.lgamma)
def lgamma(x: Any, /) -> PythonScalar:
    value = real_number(x)
    return _off_the_poles("gammaln", value.equal(-math.inf).select(math.inf, value))


@on_tracers(math.hypot)
def hypot(*coordinates: Any) -> PythonScalar:
    first, *rest = map(real_number, coordinates)
    return PythonScalar.holding(reduce(lambda a, b: a.apply("hypot", b), rest, abs(first)))


@on_tracers(math.radians)
def radians(x: Any, /) -> PythonScalar:
    return PythonScalar.holding(real_number(x) * (math.pi / 180))


@on_tracers(math.degrees)
def degrees(x: Any, /) -> PythonScalar:
    return PythonScalar.holding(real_number(x) * (180 / math.pi))


@on_tracers(math.ldexp)
def ldexp(x: Any, i: Any, /) -> PythonScalar:
    if python_type_of(i) not in (bool, int):
        raise TypeError("Expected an int as second argument to ldexp.")
    value = real_number(x)
    return PythonScalar.holding(_checked(value.apply("ldexp", convert(i, INDEX)), [value], OverflowError))


@on_tracers(math.frexp)
def frexp(x: Any, /) -> tuple[Any, ...]:
    return tuple(part.item() for part in np.frexp(PythonScalar.holding(real_number(x))))


@on_tracers(math.modf)
def modf(x: Any, /) -> tuple[Any, ...]:
    return tuple(part.item() for part in np.modf(PythonScalar.holding(real_number(x))))


@on_tracers(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> PythonScalar:
    x, y, relative, absolute = map(real_number, (a, b, rel_tol, abs_tol))
    current_trace().require(~((relative < 0) | (absolute < 0)), ValueError, "tolerances must be non-negative")
    gap = abs(x - y)
    near = (gap <= abs(relative * x)) | (gap <= abs(relative * y)) | (gap <= absolute)
    return PythonScalar.holding(x.equal(y) | (near & x.apply("isfinite") & y.apply("isfinite")))
