"""Integer primitives with NumPy's answers where the hardware would trap or differ."""

import numpy as np

from tenfold.codegen.elements.builder import Values, recipe
from tenfold.codegen.elements.toolkit import (
    first_of,
    instruction,
    known,
    patched,
    shared,
    unsigned,
    while_any,
)
from tenfold.dialects.ten import Value


def _width(x: Value) -> int:
    return 8 * x.dtype.itemsize


def _is_signed(x: Value) -> bool:
    return x.dtype.kind == "i"


@recipe("absolute", "bu")
def _unchanged(x: Value) -> Value:
    return x


@recipe("sign", "iu")
def _sign(x: Value) -> Value:
    return x.apply("minimum", 1).apply("maximum", -1 if _is_signed(x) else 0)


@recipe("reciprocal", "iu")
def _reciprocal(x: Value) -> Value:
    # NumPy divides in floating point, so that zero gives whatever infinity converts to.
    infinity = x.builder.constant(np.inf, np.float64).cast(x.dtype)
    return first_of((x.equal(0), infinity), (abs(x).equal(1), x), otherwise=x.like(0))


@recipe("bitwise_count", "iu")
def _bitwise_count(x: Value) -> Value:
    return instruction("bitwise_count", abs(x)).cast(np.uint8)


def _shift(name: str, x: Value, count: Value) -> Value:
    """A shift that gives zero once every bit has left."""
    if (places := known(count)) is not None:
        return instruction(name, x, count) if 0 <= places < _width(x) else x.like(0)
    return (unsigned(count) < _width(x)).select(instruction(name, x, count), 0)


@recipe("left_shift", "iu")
def _left_shift(x: Value, count: Value) -> Value:
    return _shift("left_shift", x, count)


@recipe("right_shift", "iu")
def _right_shift(x: Value, count: Value) -> Value:
    if not _is_signed(x):
        return _shift("right_shift", x, count)
    if (places := known(count)) is None or not 0 <= places < _width(x):
        count = unsigned(count).apply("minimum", _width(x) - 1).bitcast(x.dtype)
    return instruction("right_shift", x, count)


@shared
def _unsigned_quotient(a: Value, b: Value) -> Value:
    """`a // b` for a nonzero `b`. Only floats divide in vectors, and do so exactly if the operands fit."""
    real = np.dtype(np.float32 if _width(a) <= 16 else np.float64)
    if _width(a) < 64:
        return _whole_part(a.cast(real) / b.cast(real)).cast(a.dtype)
    # Below 2**52, an integer is the fraction field of 2**52 plus itself.
    a_real, b_real = ((x | 0x433 << 52).bitcast(real) - 2.0**52 for x in (a, b))
    return patched(_whole_part(a_real / b_real), (a | b) >= 2**52, lambda: instruction("divide", a, b))


def _whole_part(x: Value) -> Value:
    """The floor of a nonnegative float that has no more digits than its fraction field."""
    fraction_bits = np.finfo(x.dtype).nmant
    return unsigned(x.apply("floor") + 2.0**fraction_bits) & (1 << fraction_bits) - 1


def upper_product(a: Value, b: Value) -> Value:
    """The upper half of the 128-bit product."""
    mask = (1 << 32) - 1
    first = (a >> 32) * (b & mask) + ((a & mask) * (b & mask) >> 32)
    second = (a & mask) * (b >> 32) + (first & mask)
    return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32)


def quotient_by_multiplying(a: Value, divisor: int) -> Value:
    """`a // divisor` on uint64 by Granlund and Montgomery's method, for a back end that lacks it."""
    if divisor == 1:
        return a
    places = (divisor - 1).bit_length()
    estimate = upper_product(a, a.like((2**places - divisor) * 2**64 // divisor + 1))
    return (estimate + ((a - estimate) >> 1)) >> places - 1


def _magnitude_quotient(a: Value, b: Value) -> Value:
    """The unsigned `a` over the magnitude of `b`, as `b`'s dtype; unspecified where `b` is zero."""
    if (divisor := known(b)) is not None:
        quotient = instruction("divide", a, a.like(abs(int(divisor)) or 1))
    else:
        quotient = _unsigned_quotient(a, unsigned(abs(b)).apply("maximum", 1))
    return quotient.bitcast(b.dtype)


def _exact_log2(x: Value) -> int | None:
    number = known(x)
    return int(number).bit_length() - 1 if number and number > 0 and int(number).bit_count() == 1 else None


@recipe("floor_divide", "iu")
def _floor_divide(a: Value, b: Value) -> Value:
    if (places := _exact_log2(b)) is not None:
        return a >> places
    if not _is_signed(a):
        return b.equal(0).select(0, _magnitude_quotient(a, b))
    # For a negative n and a positive d, n // d is ~(~n // d). A negative divisor negates both first.
    flipped = b < 0
    negative = flipped.select(a > 0, a < 0).select(a.like(-1), 0)
    quotient = _magnitude_quotient(unsigned(flipped.select(-a, a) ^ negative), b) ^ negative
    return b.equal(0).select(0, quotient)


@recipe("remainder", "iu")
def _remainder(a: Value, b: Value) -> Value:
    if _exact_log2(b) is not None:
        return a & (b - 1)
    return b.equal(0).select(0, a - a // b * b)


@recipe("fmod", "iu")
def _fmod(a: Value, b: Value) -> Value:
    rest = abs(a) - _magnitude_quotient(unsigned(abs(a)), b) * abs(b)
    return b.equal(0).select(0, (a < 0).select(-rest, rest))


def power_by_squaring(base: Value, exponent: int) -> Value:
    """`base` to a positive power."""
    result = base
    for digit in f"{exponent:b}"[1:]:
        result = result * result * base if digit == "1" else result * result
    return result


@recipe("power", "iu")
def _power(base: Value, exponent: Value) -> Value:
    if (count := known(exponent)) is not None:
        return power_by_squaring(base, int(count)) if count > 0 else base.like(1)

    def step(rest: Value, square: Value, result: Value) -> Values:
        return rest >> 1, square * square, (rest & 1).equal(1).select(result * square, result)

    return while_any(lambda rest, *_: rest > 0, step, exponent, base, base.like(1))[2]


@recipe("gcd", "iu")
@shared
def _gcd(a: Value, b: Value) -> Value:
    magnitudes = unsigned(abs(a)), unsigned(abs(b))
    return while_any(lambda _, y: y > 0, lambda x, y: (y, x % y), *magnitudes)[0].bitcast(a.dtype)


@recipe("lcm", "iu")
def _lcm(a: Value, b: Value) -> Value:
    return (unsigned(abs(a)) // unsigned(_gcd(a, b))).bitcast(a.dtype) * abs(b)
