"""Python's built-in functions and NumPy's scalar types, for arguments that are tracers.

Left alone, `float(x)` must give a real float. Called through the registry, it stays a run-time value.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import BOOL, NUMPY_DTYPES, DType, kind
from tenfold.dialects.ten import Value
from tenfold.frontend.foreign import adapter
from tenfold.frontend.integers import arithmetic
from tenfold.frontend.integers.tracer import as_tracer, expression_of
from tenfold.frontend.operations.python_numbers import COMPLEX, FLOAT, operate
from tenfold.frontend.promotion import convert, is_python_number, python_type_of, result_type
from tenfold.frontend.registry import Function, implements, resolve
from tenfold.frontend.scalars import concrete
from tenfold.frontend.sizes import shown, size_of
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer, asarray, finish

_PYTHON_DTYPES = {"b": BOOL, "f": FLOAT, "c": COMPLEX}


def on_tracers(original: Any) -> Callable[[Function], Function]:
    """Register a function for `original`, which still answers the calls that hold no tracer."""

    def register(function: Function) -> Function:
        @implements(original)
        def choose(*args: Any, **keywords: Any) -> Any:
            traced = any(isinstance(x, Tracer) for x in (*args, *keywords.values()))
            return (function if traced else original)(*args, **keywords)

        return function

    return register


def to_python(x: Tracer) -> PythonScalar:
    """`x.item()`, for a tracer without axes."""
    if x.dtype.kind in "iu":
        return as_tracer(expression_of(x))
    return PythonScalar.holding(x.read().cast(_PYTHON_DTYPES[kind(x.dtype)]))


def whole_number(whole: Value) -> PythonScalar:
    """The int of a float that has been rounded."""
    trace, whole = current_trace(), whole.cast(FLOAT)
    trace.require(whole.equal(whole), ValueError, "cannot convert float NaN to integer")
    trace.require(abs(whole) < math.inf, OverflowError, "cannot convert float infinity to integer")
    return as_tracer(arithmetic.truncate(whole))


def real_number(x: Any) -> Value:
    """`float(x)`, as the `math` module takes it."""
    if not isinstance(x, Tracer):
        return convert(x if isinstance(x, np.generic) else x * 1.0, FLOAT)
    if x.ndim:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    if x.dtype.kind == "c" and not issubclass(x.python_type, np.generic):
        raise TypeError("must be real number, not complex")
    return x.read().apply("real").cast(FLOAT) if x.dtype.kind == "c" else convert(x, FLOAT)


@on_tracers(float)
def to_float(x: Tracer, /) -> PythonScalar:
    return PythonScalar.holding(real_number(x))


@on_tracers(int)
def to_int(x: Any, /, *base: Any, **keywords: Any) -> Any:
    if base or keywords:
        return int(concrete(x), *concrete(base), **concrete(keywords))
    if size_of(x) is not None:
        return x
    if x.dtype.kind in "biu" and not x.ndim:
        return as_tracer(expression_of(x))
    return whole_number(real_number(x).apply("trunc"))


@on_tracers(pow)
def power(base: Any, exp: Any, mod: Any = None) -> Any:
    """Before Python 3.14, `pow` of three arguments asks only the first."""
    if mod is not None and all(map(is_python_number, (base, exp, mod))):
        return operate(np.power, base, exp, mod)
    return pow(base, exp, mod)


@on_tracers(bool)
def to_bool(x: Tracer, /) -> Any:
    # The result of `bool` is often compared by identity, so it is a real one where that is possible.
    if x.size != 1:
        return bool(x)
    holds = PythonScalar.holding(convert(x, BOOL).reshape(()))
    return holds if current_trace().sources(holds.read()) is None else bool(holds)


@on_tracers(complex)
def to_complex(real: Any = 0, imag: Any = None) -> PythonScalar:
    parts = [convert(x, COMPLEX) for x in (real, 0 if imag is None else imag)]
    if any(part.ndim for part in parts):
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    if imag is None:
        return PythonScalar.holding(parts[0])
    x, y = (part.apply("real") for part in parts)
    if result_type(imag).kind == "c":
        x -= parts[1].apply("imag")
    if result_type(real).kind == "c":
        y += parts[0].apply("imag")
    return PythonScalar.holding(x.apply("complex", y))


@on_tracers(round)
def rounded(number: Any, ndigits: Any = None) -> Any:
    ndigits = concrete(ndigits)
    if not isinstance(number, Tracer):
        return round(number, ndigits)
    if not isinstance(number, Scalar) or number.dtype.kind == "c":
        raise TypeError(f"type {number.python_type.__name__} doesn't define __round__ method")
    is_float = kind(number.dtype) == "f"
    if ndigits is None:
        return whole_number(number.read().apply("rint")) if is_float else to_int(number)
    if not isinstance(number, PythonScalar):
        return resolve(np.round)(number, ndigits)
    if not 0 <= ndigits <= 22:
        return round(number.concrete(), ndigits)
    return PythonScalar.holding(_round_decimal(number.read(), 10.0**ndigits)) if is_float else to_int(number)


def _round_decimal(x: Value, scale: float) -> Value:
    """Python rounds the exact product `x * scale`, so the product's rounding error must break a tie."""

    def halves(y: Value) -> tuple[Value, Value]:
        spread = y * (2.0**27 + 1)
        high = spread - (spread - y)
        return high, y - high

    product = x * scale
    (a, b), (c, d) = halves(x), halves(x.like(scale))
    error = ((a * c - product) + a * d + b * c) + b * d
    nearest = product.apply("rint")
    is_tie = abs(product - nearest).equal(0.5)
    nearest = (is_tie & error.not_equal(0)).select(product + error.apply("sign") * 0.5, nearest)
    return (abs(product) < 2.0**53).select((nearest / scale).apply("copysign", x), x)


@on_tracers(float.is_integer)
def is_integer(x: Tracer, /) -> Any:
    value = real_number(x)
    return PythonScalar.holding(value.apply("floor").equal(value) & value.apply("isfinite"))


@on_tracers(isinstance)
def is_instance(x: Any, classes: Any, /) -> bool:
    is_tensor = isinstance(x, Tracer) and current_trace().acts_as_tensor(x)
    return issubclass(python_type_of(x), classes) or (
        is_tensor and issubclass(adapter().array_class, classes)
    )


@implements(type)
def type_of(*args: Any, **keywords: Any) -> Any:
    return python_type_of(*args) if len(args) == 1 else type(*args, **keywords)


@on_tracers(hasattr)
def has_attribute(x: Any, name: str, /) -> bool:
    return hasattr(python_type_of(x), name)


@on_tracers(getattr)
def get_attribute(x: Any, name: str, /, *default: Any) -> Any:
    if isinstance(x, Tracer) and not hasattr(x.python_type, name):
        return getattr(np.empty(0) if x.python_type is np.ndarray else x.python_type(), name, *default)
    return shown(getattr(x, name, *default))


@implements(len)
def length(x: Any, /) -> Any:
    """Registered so that an array of run-time size can answer with a run-time int."""
    return shown(x.shape[0]) if type(x) is Tracer and x.ndim else len(x)


@on_tracers(np.isscalar)
def is_scalar(element: Tracer) -> bool:
    return isinstance(element, Scalar)


def register_scalar_type(dtype: DType) -> None:
    @implements(dtype.type)
    def construct(*args: Any) -> Any:
        if len(args) != 1 or not _holds_tracer(args[0]):
            return dtype.type(*concrete(args))
        array = asarray(args[0], dtype)
        return array if array.ndim else finish(array.read())


def _holds_tracer(x: Any) -> bool:
    return any(map(_holds_tracer, x)) if isinstance(x, list | tuple) else isinstance(x, Tracer)


for _dtype in NUMPY_DTYPES.values():
    register_scalar_type(_dtype)
