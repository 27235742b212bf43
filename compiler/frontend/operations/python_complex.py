"""Arithmetic on Python's complex numbers, by the formulas of the running Python rather than NumPy's.

They differ in more than rounding where a part overflows, or is infinite or tiny.
"""

import math
import sys
from typing import TypeAlias

import numpy as np

from tenfold.dialects.ten import Value
from tenfold.frontend.trace import current_trace

Parts: TypeAlias = tuple[Value, Value]

MIXES_REALS = sys.version_info >= (3, 14)
"""A real operand stays real, as in C, and division recovers infinities and zeros from NaN."""

_LARGEST_MULTIPLIED_POWER = 100


def _parts(z: Value) -> Parts:
    return z.apply("real"), z.apply("imag")


def _join(parts: Parts) -> Value:
    return parts[0].apply("complex", parts[1])


def operate(ufunc: np.ufunc, left: Value, right: Value) -> Value:
    """Each operand is a c128 or, if `MIXES_REALS`, perhaps an f64."""
    if ufunc is np.divide:
        current_trace().require(right.not_equal(0), ZeroDivisionError, "division by zero")
    name = ufunc.__name__
    if right.dtype.kind == "f":
        a, b = _parts(left)
        return _join((a.apply(name, right), b.apply(name, right) if name in ("multiply", "divide") else b))
    c, d = _parts(right)
    if left.dtype.kind == "f":
        if ufunc is np.divide:
            return _join(_real_quotient(left, (c, d)))
        return _join((left.apply(name, c), left * d if name == "multiply" else d if name == "add" else -d))
    if ufunc in (np.multiply, np.divide):
        return _join((_product if ufunc is np.multiply else _quotient)(_parts(left), (c, d)))
    return left.apply(name, right)


def _product(z: Parts, w: Parts) -> Parts:
    (a, b), (c, d) = z, w
    return a * c - b * d, a * d + b * c


def _by_magnitude(w: Parts) -> tuple[Value, Value, Value]:
    """For Smith's division: whether the real part is the larger, the parts' ratio, and |w|^2 / larger."""
    is_flat = abs(w[0]) >= abs(w[1])
    large, small = is_flat.select(*w), is_flat.select(*w[::-1])
    ratio = small / large
    return is_flat, ratio, large + small * ratio


def _quotient(z: Parts, w: Parts) -> Parts:
    (a, b), (c, d), (is_flat, ratio, scale) = z, w, _by_magnitude(w)
    result = (
        is_flat.select(a + b * ratio, a * ratio + b) / scale,
        is_flat.select(b - a * ratio, b * ratio - a) / scale,
    )
    if not MIXES_REALS:
        return result
    grows, vanishes = _is_infinite(z) & _is_finite(w), _is_infinite(w) & _is_finite(z)
    x, y = _direction(z)
    u, v = _direction(w)
    infinite = math.inf * (x * c + y * d), math.inf * (y * c - x * d)
    return _recovered(
        _recovered(result, grows, infinite), vanishes, (0.0 * (a * u + b * v), 0.0 * (b * u - a * v))
    )


def _real_quotient(a: Value, w: Parts) -> Parts:
    is_flat, ratio, scale = _by_magnitude(w)
    result = is_flat.select(a, a * ratio) / scale, is_flat.select(-a * ratio, -a) / scale
    u, v = _direction(w)
    return _recovered(result, _is_infinite(w) & a.apply("isfinite"), (0.0 * (a * u), 0.0 * (-a * v)))


def _is_infinite(z: Parts) -> Value:
    return z[0].apply("isinf") | z[1].apply("isinf")


def _is_finite(z: Parts) -> Value:
    return z[0].apply("isfinite") & z[1].apply("isfinite")


def _direction(z: Parts) -> Parts:
    x, y = (part.apply("isinf").cast(part.dtype).apply("copysign", part) for part in z)
    return x, y


def _recovered(result: Parts, condition: Value, instead: Parts) -> Parts:
    is_lost = result[0].apply("isnan") & result[1].apply("isnan") & condition
    return is_lost.select(instead[0], result[0]), is_lost.select(instead[1], result[1])


def power(base: Value, exponent: Value) -> Value:
    trace = current_trace()
    number = trace.constant(exponent)
    if (
        number is not None
        and number.imag == 0
        and number.real % 1 == 0
        and abs(number) <= _LARGEST_MULTIPLIED_POWER
    ):
        result = _whole_power(base, abs(int(number.real)))
        if number.real < 0:
            trace.require(result.not_equal(0), ZeroDivisionError, "zero to a negative or complex power")
            result = _join(_quotient(_parts(base.like(1)), _parts(result)))
    else:
        real, imag = _parts(exponent)
        divides = base.equal(0) & ((real < 0) | imag.not_equal(0))
        trace.require(~divides, ZeroDivisionError, "zero to a negative or complex power")
        result = base.apply("power", exponent)
    trace.require(~result.apply("isinf"), OverflowError, "complex exponentiation")
    return result


def _whole_power(base: Value, exponent: int) -> Value:
    result, square = _parts(base.like(1)), _parts(base)
    for bit in range(exponent.bit_length()):
        square = _product(square, square) if bit else square
        result = _product(result, square) if exponent >> bit & 1 else result
    return _join(result)
