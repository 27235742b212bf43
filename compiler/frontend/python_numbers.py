"""Arithmetic among Python's own numbers, with Python's rules and exceptions rather than NumPy's."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX, DType
from tenfold.dialects.ten import Value
from tenfold.frontend.loops import apply_loop
from tenfold.frontend.promotion import convert, python_type_of
from tenfold.frontend.protocols import ARITHMETIC, COMPARISONS, UNARY
from tenfold.frontend.scalars import concrete
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar

FLOAT: DType = np.dtype(np.float64)
COMPLEX: DType = np.dtype(np.complex128)
_LOWEST = np.iinfo(INDEX).min

_TOO_LARGE = "a run-time int must fit 64 bits"
_BECOMES_FLOAT = "an int to a negative power is a float: convert the base first"
_BECOMES_COMPLEX = "a negative number to a fractional power is complex: convert the base first"
LIMITS = _TOO_LARGE, _BECOMES_FLOAT, _BECOMES_COMPLEX
"""The messages of the errors that Python itself would not raise."""

OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    ufunc: getattr(operator, f"__{name}__", divmod)
    for name, ufunc in (ARITHMETIC | COMPARISONS | UNARY).items()
}


def operate(ufunc: np.ufunc, *operands: Any) -> Any:
    if len(operands) == 3:
        return pow(*concrete(operands))
    if ufunc is np.divmod:
        return operate(np.floor_divide, *operands), operate(np.remainder, *operands)
    types = [python_type_of(x) for x in operands]
    # Python itself says which type comes out, or raises its TypeError.
    sample = OPERATORS[ufunc](*(number(1) for number in types))
    dtype = np.result_type(*types, type(sample))
    if ufunc in COMPARISONS.values():
        return PythonScalar.holding(_compare(ufunc, operands[0], operands[1], dtype))
    values = [convert(x, dtype) for x in operands]
    if ufunc is np.power:
        return PythonScalar.holding(_power(values[0], values[1], whole_exponent=types[1] in (bool, int)))
    if ufunc in (np.divide, np.floor_divide, np.remainder):
        _require(values[1].not_equal(0), ZeroDivisionError, "division by zero")
    if ufunc in (np.left_shift, np.right_shift):
        _require(values[1] >= 0, ValueError, "negative shift count")
    result = apply_loop(ufunc, *values)
    if dtype == INDEX and ufunc in _FITS:
        _require_64_bits(_FITS[ufunc](result, *values))
    if dtype == COMPLEX and ufunc is np.absolute:
        _require_no_overflow(result, *values)
    return PythonScalar.holding(result)


def _require(holds: Value, error: type[Exception], message: str) -> None:
    current_trace().require(holds, error, message)


def _require_64_bits(holds: Value) -> None:
    _require(holds, OverflowError, _TOO_LARGE)


def _require_no_overflow(result: Value, *operands: Value) -> None:
    overflows = result.apply("isinf")
    for operand in operands:
        overflows &= operand.apply("isfinite")
    _require(~overflows, OverflowError, "Numerical result out of range")


def _near(result: Value, estimate: Value) -> Value:
    """A result that wrapped is at least 2**64 away from the same computation in floats."""
    return abs(result.cast(FLOAT) - estimate) < 2.0**63


_FITS: dict[np.ufunc, Callable[..., Value]] = {
    np.add: lambda total, a, b: ((a ^ total) & (b ^ total)) >= 0,
    np.subtract: lambda gap, a, b: ((a ^ b) & (a ^ gap)) >= 0,
    np.multiply: lambda product, a, b: _near(product, a.cast(FLOAT) * b.cast(FLOAT)),
    np.floor_divide: lambda _, a, b: a.not_equal(_LOWEST) | b.not_equal(-1),
    np.left_shift: lambda shifted, a, count: (shifted >> count).equal(a),
    np.negative: lambda _, a: a.not_equal(_LOWEST),
    np.absolute: lambda _, a: a.not_equal(_LOWEST),
}


def _compare(ufunc: np.ufunc, left: Any, right: Any, dtype: DType) -> Value:
    """Python compares an int with a float exactly, however large the int is."""
    if dtype == INDEX and any(isinstance(x, int) and not _LOWEST <= x < -_LOWEST for x in (left, right)):
        answer = OPERATORS[ufunc](*(x if isinstance(x, int) else 0 for x in (left, right)))
        return current_trace().builder.constant(answer)
    a, b = convert(left, dtype), convert(right, dtype)
    rounded = apply_loop(ufunc, a, b)
    integers = [x for x in (left, right) if python_type_of(x) is int]
    if dtype != FLOAT or not integers or (isinstance(integers[0], int) and float(integers[0]) == integers[0]):
        return rounded
    if isinstance(integers[0], int):
        # Where the rounded int ties with the float, the exact int compares as it does with its rounding.
        tied = OPERATORS[ufunc](*(x if x is integers[0] else float(integers[0]) for x in (left, right)))
        return a.equal(b).select(tied, rounded)
    exact = [convert(x, INDEX) if x is integers[0] else a.cast(INDEX) for x in (left, right)]
    beyond = OPERATORS[ufunc](*(x is not integers[0] for x in (left, right)))
    return a.equal(b).select((a < 2.0**63).select(apply_loop(ufunc, *exact), beyond), rounded)


def _power(base: Value, exponent: Value, whole_exponent: bool) -> Value:
    if base.dtype == INDEX:
        if not _changes_type(exponent < 0, _BECOMES_FLOAT):
            result = base.apply("power", exponent)
            _require_64_bits(_near(result, base.cast(FLOAT).apply("power", exponent.cast(FLOAT))))
            return result
        base, exponent = base.cast(FLOAT), exponent.cast(FLOAT)
    if base.dtype == COMPLEX:
        divides = (exponent.apply("real") < 0) | exponent.apply("imag").not_equal(0)
    else:
        divides = (exponent < 0) & (exponent > -math.inf)
    _require(~(base.equal(0) & divides), ZeroDivisionError, "zero cannot be raised to a negative power")
    if base.dtype == FLOAT and not whole_exponent:
        is_root = exponent.apply("floor") < exponent, (base < 0) & (base > -math.inf)
        if not any(map(_never, is_root)) and _changes_type(is_root[0] & is_root[1], _BECOMES_COMPLEX):
            base, exponent = base.cast(COMPLEX), exponent.cast(COMPLEX)
    result = base.apply("power", exponent)
    _require_no_overflow(result, base, exponent)
    return result


def _never(condition: Value) -> bool:
    constant = current_trace().constant(condition)
    return constant is not None and not constant


def _changes_type(condition: Value, complaint: str) -> bool:
    """Whether a result takes its unusual type. A type cannot follow array data, so there that is an error."""
    trace = current_trace()
    if trace.sources(condition) is not None:
        return trace.decide(condition)
    trace.require(~condition, ValueError, complaint)
    return False
