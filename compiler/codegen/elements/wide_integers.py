"""The steps of arithmetic on integers of two 64-bit words.

Most such integers are wide only because nothing proves them small, so each recipe takes a short way when
the upper word turns out to be empty.
"""

import numpy as np

from tenfold.codegen.elements.builder import Values, recipe
from tenfold.codegen.elements.integers import upper_product
from tenfold.codegen.elements.toolkit import builder_of, known, patched, shared, unsigned, when_any, while_any
from tenfold.dialects.ten import Value

_JUST_UNDER_ONE = 1 - 2.0**-49
"""More than the roundings in a quotient of floats can add."""


@recipe("multiply_high", "u")
def _multiply_high(a: Value, b: Value) -> Value:
    product = builder_of(a).multiply_high(a, b)
    return upper_product(a, b) if product is None else product


@recipe("divide_wide", "u")
def _divide_wide(high: Value, low: Value, divisor: Value) -> Value:
    def rare() -> Value:
        rest = patched(high, high >= divisor, lambda: high % divisor)
        if number := known(divisor):
            return _quotient_by_reciprocal(rest, low, int(number))
        return divisor.equal(0).select(0, _quotient_by_estimates(rest, low, divisor.apply("maximum", 1)))

    return patched(low // divisor, high.not_equal(0), rare)


def _quotient_by_reciprocal(high: Value, low: Value, divisor: int) -> Value:
    """For `high < divisor`, by Möller and Granlund's division by an invariant integer."""
    places = 64 - divisor.bit_length()
    high, low, divisor = high << places | low >> 64 - places, low << places, divisor << places
    reciprocal = (2**128 - 1) // divisor - 2**64
    fraction = high * reciprocal + low
    quotient = high.apply("multiply_high", reciprocal) + high + (fraction < low).cast(high.dtype) + 1
    rest = low - quotient * divisor
    is_over = rest > fraction
    rest = is_over.select(rest + divisor, rest)
    return quotient - is_over.cast(high.dtype) + (rest >= divisor).cast(high.dtype)


@shared
def _quotient_by_estimates(high: Value, low: Value, divisor: Value) -> Value:
    """For `high < divisor`. Each estimate in floats is a little short, by about 2**-48 of itself."""
    reciprocal, quotient = _JUST_UNDER_ONE / divisor.cast(np.float64), high.like(0)
    for _ in range(2):
        part = ((high.cast(np.float64) * 2.0**64 + low.cast(np.float64)) * reciprocal).cast(np.uint64)
        borrow = (low < part * divisor).cast(np.uint64)
        high, low = high - part.apply("multiply_high", divisor) - borrow, low - part * divisor
        quotient += part
    return quotient + (high.not_equal(0) | (low >= divisor)).cast(np.uint64)


@recipe("power_modulo", "u")
def _power_modulo(base: Value, exponent: Value, modulus: Value) -> Value:
    def times(a: Value, b: Value) -> Value:
        return a * b - a.apply("multiply_high", b).apply("divide_wide", a * b, modulus) * modulus

    def step(rest: Value, square: Value, result: Value) -> Values:
        (result,) = when_any((rest & 1).equal(1), lambda: (times(result, square),), (result,))
        return rest >> 1, times(square, square), result

    start = exponent, base % modulus, base.like(1) % modulus
    return while_any(lambda rest, *_: rest > 0, step, *start)[2]


def _bit_length(x: Value) -> Value:
    """Of a uint64."""
    for places in (1, 2, 4, 8, 16, 32):
        x |= x >> places
    return x.apply("bitwise_count").cast(np.uint64)


def _two_to_the(power: Value) -> Value:
    return (power + 1023 << 52).bitcast(np.float64)


@recipe("round_wide", "i")
def _round_wide(high: Value, low: Value) -> Value:
    def rare() -> Value:
        # The top 64 bits, made odd if any below them are set, round as the whole does.
        places = _bit_length(unsigned(high ^ high >> 63)) + 1
        top = unsigned(high) << 64 - places | unsigned(low) >> places
        is_inexact = (unsigned(low) << 64 - places).not_equal(0)
        return (top | is_inexact.cast(np.uint64)).bitcast(np.int64).cast(np.float64) * _two_to_the(places)

    return patched(low.cast(np.float64), high.not_equal(low >> 63), rare)


@recipe("round_ratio", "i")
def _round_ratio(a: Value, b: Value) -> Value:
    b = b.equal(0).select(1, b)
    x, y = unsigned(abs(a)), unsigned(abs(b))
    usual = a.cast(np.float64) / b.cast(np.float64)
    return patched(usual, (x | y) >= 2**53, lambda: _ratio_of_magnitudes(x, y).apply("copysign", usual))


@shared
def _ratio_of_magnitudes(x: Value, y: Value) -> Value:
    """A quotient of 63 or 64 bits, made odd if there is a remainder, rounds as the exact one does."""
    x_bits, y_bits = _bit_length(x), _bit_length(y)
    x, y = x << 64 - x_bits, y << 64 - y_bits
    quotient = _quotient_by_estimates(x >> 1, x << 63, y)
    is_inexact = (quotient * y).not_equal(x << 63)
    return (quotient | is_inexact.cast(np.uint64)).cast(np.float64) * _two_to_the(x_bits - y_bits - 63)
