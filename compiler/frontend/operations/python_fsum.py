"""`math.fsum`: the exact sum of floats, rounded once."""

import math
from collections.abc import Iterable
from typing import Any

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import StopGradientOp, Value
from tenfold.frontend.operations.python_builtins import real_number
from tenfold.frontend.operations.python_numbers import FLOAT
from tenfold.frontend.promotion import convert
from tenfold.frontend.registry import implements
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Tracer

_DIGIT = 2**32
_SPARE_DIGITS = 2
"""Below the lowest bit of any float, so that the leading digit always has two more after it."""
_DIGITS = _SPARE_DIGITS + 2048 // 32 + 4


@implements(math.fsum)
def fsum(numbers: Iterable[Any], /) -> Any:
    trace = current_trace()
    if isinstance(numbers, Tracer) and numbers.ndim == 1 and numbers.size and numbers.dtype.kind != "c":
        terms = convert(numbers, FLOAT)
    elif any(map(_is_traced, numbers := list(numbers))):
        terms = trace.builder.concatenate([real_number(x).reshape((1,)) for x in numbers], 0)
    else:
        return math.fsum(numbers)
    is_finite = terms.apply("isfinite")
    ordinary, special = is_finite.select(terms, 0), is_finite.select(0, terms).reduce("add")
    exact = _exact_sum(ordinary)
    overflows = ordinary.cumulative("add", 0).apply("isinf").reduce("bitwise_or") | exact.apply("isinf")
    trace.require(~overflows, OverflowError, "intermediate overflow in fsum")
    up, down = (terms.equal(end).reduce("bitwise_or") for end in (math.inf, -math.inf))
    trace.require(~(up & down), ValueError, "-inf + inf in fsum")
    # Integer arithmetic has no derivative, so the sum gets one from terms that are all zero.
    zeros = ordinary - trace.builder.emit(StopGradientOp, [ordinary])[0]
    return PythonScalar.holding(exact + zeros.reduce("add") + special)


def _is_traced(x: Any) -> bool:
    return isinstance(x, Tracer)


def _exact_sum(terms: Value) -> Value:
    """Of finite floats, rounded once. They are added into a long accumulator: an integer in base 2**32."""
    bits = terms.bitcast(INDEX)
    biased, fraction = bits >> 52 & 0x7FF, bits & 2**52 - 1
    significand = biased.equal(0).select(fraction, fraction | 2**52)
    significand = (bits < 0).select(-significand, significand)
    lowest_bit = biased.apply("maximum", 1) - 1
    place, offset = (lowest_bit >> 5) + _SPARE_DIGITS, lowest_bit & 31

    digits, above = terms.builder.full((_DIGITS,), 0, INDEX), significand >> 32 - offset
    for k, piece in enumerate((significand << offset & _DIGIT - 1, above & _DIGIT - 1, above >> 32)):
        digits = digits.scatter(piece, place + k, combine="add")
    for _ in range(2):
        # With digits of either sign no carry ripples, and all below a digit come to less than one of it.
        carries = digits + _DIGIT // 2 >> 32
        digits = digits - (carries << 32) + carries.padded((1,), (_DIGITS,))

    positions = terms.builder.iota(_DIGITS)
    top = digits.not_equal(0).select(positions, _SPARE_DIGITS).reduce("maximum")
    following = (digits.not_equal(0) & (positions < top - 2)).select(positions, 0).reduce("maximum")
    first, second, third, rest = (
        positions.equal(at).select(digits, 0).reduce("add") for at in (top, top - 1, top - 2, following)
    )
    # Three digits have more bits than a float. The rest can only break a tie, by its sign.
    low = third * 2 + rest.apply("sign")
    middle = second * 2 + (low >> 32)
    rounded = (first * 2 + (middle >> 32)).apply("round_wide", middle << 32 | low & _DIGIT - 1)
    return rounded.apply("ldexp", (top - 2 - _SPARE_DIGITS) * 32 - 1 - 1074)
