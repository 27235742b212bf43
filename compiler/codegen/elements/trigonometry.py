"""sin, cos and tan: `x = n pi/2 + r` with a whole n, and polynomials in r."""

import math

import numpy as np

from tenfold.codegen.elements.builder import Values, recipe
from tenfold.codegen.elements.coefficients import COS, HALF_PI, SIN, TWO_OVER_PI
from tenfold.codegen.elements.integers import upper_product
from tenfold.codegen.elements.toolkit import (
    bits_of,
    builder_of,
    flip_sign,
    for_width,
    format_of,
    fused,
    is_finite,
    multiply_add,
    nearest_whole,
    out_of_line,
    polynomial,
    shared,
    unsigned,
    when_any,
)
from tenfold.dialects.ten import Value

_THREE_PIECES_REACH = {32: 2.0**17, 64: 2.0**40}
_DIGITS = np.array([0, *TWO_OVER_PI] + [0] * (31 - len(TWO_OVER_PI)), np.uint64)


def _reduced(size: Value) -> Values:
    """`r`, and `n` in the low bits of an integer."""
    r, (n, quadrant) = size, nearest_whole(size, 2 / math.pi)
    for piece in for_width(size, HALF_PI):
        r = fused(n, -piece, r)
    return r, quadrant


def _reduced_exactly(size: Value) -> Values:
    """`_reduced` for any float64 above 1, by Payne and Hanek's method.

    The digits of 2/pi that would give whole turns are skipped. The next 192, times the mantissa, give
    the quadrant in two bits and then the position in it, with enough to spare for the worst cancellation.
    """
    bits = unsigned(size)
    mantissa = bits & (1 << 52) - 1 | 1 << 52
    # The mantissa's last bit weighs 2**(field - 1075); the table starts with one word of zeros.
    skipped = (bits >> 52) - (1075 + 2 - 64)
    words = [builder_of(size).lookup(_DIGITS, (skipped >> 6) + at) for at in range(4)]
    shift = skipped & 63
    first, second, third = (words[at] << shift | words[at + 1] >> 64 - shift for at in range(3))

    partial = mantissa * second
    lower = partial + upper_product(mantissa, third)
    upper = mantissa * first + upper_product(mantissa, second) + (lower < partial).cast(np.uint64)
    quadrant = (upper + (1 << 61)) >> 62
    # Read as signed, both words are small when the angle is near a multiple of pi/2.
    upper = bits_of(upper - (quadrant << 62) + (lower >> 63))
    high = upper.cast(np.float64)
    low = (upper - high.cast(np.int64)).cast(np.float64) + bits_of(lower).cast(np.float64) * 2.0**-64

    unit, unit_error = (piece * 2.0**-62 for piece in HALF_PI[64][:2])
    r = fused(high, unit, multiply_add(high, unit_error, low * unit))
    return is_finite(size).select(r, np.nan), bits_of(quadrant)


def _by_quadrant(r: Value, quadrant: Value) -> Values:
    square, top = r * r, format_of(r).width - 2
    sine = multiply_add(r * square, polynomial(square, SIN), r)
    cosine = multiply_add(square, polynomial(square, COS), 1)
    odd = (quadrant & 1).equal(1)
    return (
        flip_sign(odd.select(cosine, sine), quadrant << top),
        flip_sign(odd.select(sine, cosine), (quadrant + 1) << top),
    )


@out_of_line
def _sincos_of_huge(size: Value) -> Values:
    results = _by_quadrant(*_reduced_exactly(size.cast(np.float64)))
    return tuple(result.cast(size.dtype) for result in results)


@shared
def sincos(x: Value) -> Values:
    size = abs(x)
    huge = size > for_width(x, _THREE_PIECES_REACH)
    sine, cosine = when_any(huge, lambda: _sincos_of_huge(size), _by_quadrant(*_reduced(size)))
    return flip_sign(sine, x), cosine


@recipe("sin", "f")
def _sin(x: Value) -> Value:
    return sincos(x)[0]


@recipe("cos", "f")
def _cos(x: Value) -> Value:
    return sincos(x)[1]


@recipe("tan", "f")
def _tan(x: Value) -> Value:
    sine, cosine = sincos(x)
    return sine / cosine
