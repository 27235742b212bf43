"""From a block of random bits to a number.

Apart from `truncated_gaussian`, these use only operations that IEEE 754 defines exactly. So they give the
same bits on every machine and back end, which calls to `log` and `cos` would not.
"""

import math
from collections.abc import Sequence

import numpy as np

from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import Value
from tenfold.random.philox import WORD_MASK, RandomBits, joined

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)

FARTHEST_TAIL = 35
"""In standard deviations. A little beyond, the normal distribution's mass underflows."""

# Enough terms of each Taylor series that the first one left out is below the rounding error.
_LOG_TERMS = {SINGLE: 5, DOUBLE: 10}
_SINE_TERMS = {SINGLE: 7, DOUBLE: 11}

# Abramowitz and Stegun 26.2.23, good to 4.5e-4.
_QUANTILE_NUMERATOR = (2.515517, 0.802853, 0.010328)
_QUANTILE_DENOMINATOR = (1, 1.432788, 0.189269, 0.001308)


def _leading(high: Value, low: Value, count: int, dtype: DType) -> Value:
    """The first `count` bits of two words, as a whole number."""
    if count < 32:
        return (high >> (32 - count)).cast(np.int32).cast(dtype)
    return (joined(high, low) >> (64 - count)).cast(np.int64).cast(dtype)


def fraction(block: RandomBits, dtype: DType) -> Value:
    """Uniform on [0, 1)."""
    count = np.finfo(dtype).nmant + 1
    return _leading(block.first, block.second, count, dtype) * 2.0**-count


def _midpoint(high: Value, low: Value, dtype: DType) -> Value:
    """Uniform on (0, 1). Singles take extra bits, for the sake of tails near 0, and so may round up to 1."""
    count = 31 if dtype == SINGLE else 52
    return (_leading(high, low, count, dtype) + 0.5) * 2.0**-count


def up_to(block: RandomBits, last: Value) -> Value:
    """Uniform on 0, ..., `last`: the top 64 bits of `(last + 1) * block`, so the bias is below 2**-64."""
    low, high = last & WORD_MASK, last >> 32
    digits, carry = [], last.like(0)
    for word in reversed(block):
        total = word * low + word + carry
        digits.append(total & WORD_MASK)
        carry = total >> 32
    total = last.like(0)
    for word, digit in zip(reversed(block), [*digits[1:], carry], strict=True):
        total = word * high + digit + (total >> 32)
    return total


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _log(x: Value) -> Value:
    """Of a positive normal number: `2**e * m` with `m` within a factor of sqrt(2) from 1."""
    integer, shift = np.dtype(f"i{x.dtype.itemsize}"), np.finfo(x.dtype).nmant
    bits = x.bitcast(integer)
    exponent = (bits - np.array(math.sqrt(0.5), x.dtype).view(integer).item()) >> shift
    mantissa = (bits - (exponent << shift)).bitcast(x.dtype)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = _polynomial(ratio * ratio, [2 / (2 * n + 1) for n in range(_LOG_TERMS[x.dtype])])
    return exponent.cast(np.int32).cast(x.dtype) * math.log(2) + ratio * series


def _sine(x: Value) -> Value:
    """Of an angle within a right angle from 0."""
    terms = [(-1) ** n / math.factorial(2 * n + 1) for n in range(_SINE_TERMS[x.dtype])]
    return x * _polynomial(x * x, terms)


def exponential(block: RandomBits, dtype: DType = DOUBLE) -> Value:
    return -_log(_midpoint(block.first, block.second, dtype))


def gumbel(block: RandomBits) -> Value:
    return -_log(exponential(block))


def gaussian(block: RandomBits, dtype: DType) -> Value:
    """Box and Muller's transform. The sine has the same distribution on half a circle as on the whole."""
    angle = (_midpoint(block.third, block.fourth, dtype) - 0.5) * math.pi
    return (2 * exponential(block, dtype)).apply("sqrt") * _sine(angle)


def _mass_below(x: Value) -> Value:
    return 0.5 * (x * -math.sqrt(0.5)).apply("erfc")


def _lower_quantile(mass: Value) -> Value:
    """The inverse of `_mass_below`, up to a mass of 1/2. Each of Halley's steps triples the digits."""
    depth = (-2 * mass.apply("log")).apply("sqrt")
    x = _polynomial(depth, _QUANTILE_NUMERATOR) / _polynomial(depth, _QUANTILE_DENOMINATOR) - depth
    for _ in range(2):
        step = (_mass_below(x) - mass) * (0.5 * x * x).apply("exp") * math.sqrt(2 * math.pi)
        x -= step / (1 + 0.5 * x * step)
    return x


def truncated_gaussian(block: RandomBits, lower: Value, upper: Value) -> Value:
    """Inverts the distribution function from the nearer tail, where small masses keep their digits."""
    left, right = _mass_below(lower), _mass_below(-upper)
    inside = (lower > 0).select(_mass_below(-lower) - right, _mass_below(upper) - left)
    share = _midpoint(block.first, block.second, DOUBLE)
    below, above = left + share * inside, right + (1 - share) * inside
    is_negative = below < above
    x = _lower_quantile(is_negative.select(below, above))
    return is_negative.select(x, -x)
