"""Arithmetic among Python's own numbers, with Python's rules and exceptions rather than NumPy's."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold.dialects.affine import U64, truth_of
from tenfold.dialects.affine.sizes import Size, is_symbolic, oracle, text
from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import Value
from tenfold.frontend.integers import arithmetic
from tenfold.frontend.integers.expressions import NO_INVERSE, Expression, bounded, narrowed
from tenfold.frontend.integers.tracer import as_python, expression_of
from tenfold.frontend.integers.widths import MOST_LIMBS
from tenfold.frontend.operations import python_complex, python_powers
from tenfold.frontend.promotion import convert, python_type_of
from tenfold.frontend.protocols import ARITHMETIC, COMPARISONS, UNARY
from tenfold.frontend.scalars import concrete, is_known
from tenfold.frontend.sizes import shown, with_sizes
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar
from tenfold.frontend.ufunc_loops import apply_loop

FLOAT: DType = np.dtype(np.float64)
COMPLEX: DType = np.dtype(np.complex128)

_ZERO = Expression.constant(0)
_DIVISIONS = np.divide, np.floor_divide, np.remainder
_MIRRORED: dict[np.ufunc, str] = {
    np.less: "greater", np.less_equal: "greater_equal", np.greater: "less", np.greater_equal: "less_equal",
    np.equal: "equal", np.not_equal: "not_equal",
}  # fmt: skip

_POLYNOMIAL = (
    *(np.add, np.subtract, np.multiply, np.floor_divide, np.remainder, np.power),
    *(np.negative, np.positive, np.absolute, *COMPARISONS.values()),
)
_LARGEST_SIZE, _LONGEST_POLYNOMIAL = 2**62, 200
OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    ufunc: getattr(operator, f"__{name}__", divmod)
    for name, ufunc in (ARITHMETIC | COMPARISONS | UNARY).items()
}


def operate(ufunc: np.ufunc, *operands: Any) -> Any:
    if len(operands) == 3:
        return _power_modulo(*operands)
    if ufunc is np.divmod:
        return operate(np.floor_divide, *operands), operate(np.remainder, *operands)
    if oracle.get() is not None and (result := _on_sizes(ufunc, with_sizes(operands))) is not None:
        return result
    operands = shown(operands)
    types = [python_type_of(x) for x in operands]
    # Python itself says which type comes out, or raises its TypeError.
    sample = OPERATORS[ufunc](*(number(1) for number in types))
    if ufunc is np.power:
        return python_powers.power(*operands)
    if set(types) <= {bool, int} and (int in types or type(sample) is not bool):
        return _on_ints(ufunc, *operands)
    dtype = np.result_type(*types, type(sample))
    if ufunc in COMPARISONS.values():
        return PythonScalar.holding(_compare(ufunc, operands[0], operands[1], dtype))
    if dtype == COMPLEX and ufunc in (np.add, np.subtract, np.multiply, np.divide):
        dtypes = (FLOAT if python_complex.MIXES_REALS and x is not complex else COMPLEX for x in types)
        return PythonScalar.holding(python_complex.operate(ufunc, *map(convert, operands, dtypes)))
    values = [convert(x, dtype) for x in operands]
    if ufunc in _DIVISIONS:
        _require(values[1].not_equal(0), ZeroDivisionError, "division by zero")
    result = apply_loop(ufunc, *values)
    if dtype == COMPLEX and ufunc is np.absolute:
        overflows = result.apply("isinf") & values[0].apply("isfinite")
        _require(~overflows, OverflowError, "absolute value too large")
    return PythonScalar.holding(result)


def _on_sizes(ufunc: np.ufunc, operands: tuple[Any, ...]) -> Any:
    """Polynomial arithmetic on symbolic sizes gives another, and a comparison is a guard. Else None."""
    is_small = all(type(x) is Size or (type(x) is int and abs(x) < _LARGEST_SIZE) for x in operands)
    if not (is_small and is_symbolic(*operands)):
        return None
    if ufunc is np.power and not (type(operands[1]) is int and 0 <= operands[1] <= 4):
        return None
    if ufunc not in _POLYNOMIAL or (ufunc in _DIVISIONS and not operands[1] > 0):
        return None
    result = OPERATORS[ufunc](*operands)
    if type(result) is Size:
        is_simple = (
            len(text(result)) < _LONGEST_POLYNOMIAL and max(map(abs, result.terms.values())) < _LARGEST_SIZE
        )
        return shown(result) if is_simple and -_LARGEST_SIZE < result < _LARGEST_SIZE else None
    return result


def _on_ints(ufunc: np.ufunc, *operands: Any) -> Any:
    a, *others = map(expression_of, operands)
    if not others:
        return as_python(a if ufunc is np.positive else getattr(arithmetic, ufunc.__name__)(a))
    b = a if operands[0] is operands[1] else others[0]
    if any(map(_is_vast, operands)) and ufunc in _DIVISIONS and all(map(_is_at_hand, operands)):
        return OPERATORS[ufunc](*concrete(operands))
    if ufunc in COMPARISONS.values():
        return PythonScalar.holding(arithmetic.compare(ufunc.__name__, a, b))
    if ufunc in _DIVISIONS:
        _require_of_int("not_equal", b, ZeroDivisionError, "division by zero")
    if ufunc in (np.left_shift, np.right_shift):
        _require_of_int("greater_equal", b, ValueError, "negative shift count")
    if ufunc is np.divide:
        return PythonScalar.holding(arithmetic.true_divide(a, b))
    return as_python(getattr(arithmetic, ufunc.__name__)(a, b))


def _is_vast(x: Any) -> bool:
    """Dividing it limb by limb would take thousands of operations."""
    return type(x) is int and x.bit_length() > 64 * MOST_LIMBS


def _is_at_hand(x: Any) -> bool:
    return not isinstance(x, PythonScalar) or is_known(x)


def _require_of_int(comparison: str, x: Expression, error: type[Exception], message: str) -> None:
    """That it compares so with zero."""
    if not truth_of(comparison, x.interval, _ZERO.interval):
        _require(arithmetic.compare(comparison, x, _ZERO), error, message)


def _power_modulo(*operands: Any) -> Any:
    if not all(python_type_of(x) in (bool, int) for x in operands):
        return pow(*concrete(operands))
    base, exponent, modulus = (bounded(expression_of(x)) for x in operands)
    _require_of_int("not_equal", modulus, ValueError, "pow() 3rd argument cannot be 0")
    inverts = False
    if exponent.interval.is_signed:
        trace, is_negative = current_trace(), arithmetic.compare("less", exponent, _ZERO)
        if trace.sources(is_negative) is None:
            _require(~is_negative, ValueError, NO_INVERSE)
        else:
            inverts = trace.decide(is_negative)
    if inverts or (modulus.is_wide and modulus.interval.magnitude > U64.high):
        if not inverts and modulus.number == 2**64:
            return operate(np.remainder, operate(np.power, *operands[:2]), 2**64)
        return pow(*concrete(operands))
    if modulus.interval.magnitude > U64.high:
        modulus = narrowed(modulus)
    return as_python(arithmetic.power_modulo(base, exponent, modulus))


def _require(holds: Value, error: type[Exception], message: str) -> None:
    current_trace().require(holds, error, message)


def _compare(ufunc: np.ufunc, left: Any, right: Any, dtype: DType) -> Value:
    """Python compares an int with a float exactly, however large the int is."""
    if int not in (types := [python_type_of(left), python_type_of(right)]):
        return apply_loop(ufunc, convert(left, dtype), convert(right, dtype))
    if dtype == COMPLEX:
        z, integer = (right, left) if types[0] is int else (left, right)
        z = convert(z, COMPLEX)
        equal = z.apply("imag").equal(0) & _compare(
            np.equal, PythonScalar.holding(z.apply("real")), integer, FLOAT
        )
        return equal if ufunc is np.equal else ~equal
    if types[0] is int:
        return arithmetic.compare_with_float(ufunc.__name__, expression_of(left), convert(right, FLOAT))
    return arithmetic.compare_with_float(_MIRRORED[ufunc], expression_of(right), convert(left, FLOAT))
