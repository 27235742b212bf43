"""What recipes share: float formats, exact arithmetic, polynomials and control flow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numpy as np

from tenfold.codegen.elements.builder import ElementBuilder, Values
from tenfold.dialects.dtypes import DType, finfo
from tenfold.dialects.ten.builder import Operand, Value

Entry = TypeVar("Entry")
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Format:
    """The layout and range of a float dtype."""

    dtype: DType
    signed: DType
    unsigned: DType
    width: int
    fraction_bits: int
    bias: int
    smallest_normal: float
    largest: float

    def bits(self, number: float) -> int:
        return int(np.array(number, self.dtype).view(self.signed))


@cache
def _format(dtype: DType) -> Format:
    facts, size = finfo(dtype), dtype.itemsize
    signed, unsigned = np.dtype(f"i{size}"), np.dtype(f"u{size}")
    extremes = float(facts.smallest_normal), float(facts.max)
    return Format(dtype, signed, unsigned, 8 * size, facts.nmant, facts.maxexp - 1, *extremes)


def format_of(x: Value) -> Format:
    return _format(x.dtype)


def for_width(x: Value, choices: Mapping[int, Entry]) -> Entry:
    """The choice for the number of bits in `x`."""
    return choices[8 * x.dtype.itemsize]


def builder_of(x: Value) -> ElementBuilder:
    return cast(ElementBuilder, x.builder)


def known(x: Value) -> Any:
    return builder_of(x).known(x)


def instruction(name: str, *operands: Value, dtype: DType | None = None) -> Value:
    return builder_of(operands[0]).instruction(name, *operands, dtype=dtype)


# Control flow


def _subroutine(function: Function, *, inline: bool) -> Function:
    @wraps(function)
    def call(*operands: Value) -> Any:
        return builder_of(operands[0]).call(function, operands, inline=inline)

    return cast(Function, call)


def shared(function: Function) -> Function:
    """Generate a function of Values once, and leave it to the back end to copy it into each caller."""
    return _subroutine(function, inline=True)


def out_of_line(function: Function) -> Function:
    """Generate a long or rarely needed function of Values once, and call it."""
    return _subroutine(function, inline=False)


def when_any(condition: Value, rare: Callable[[], Values], usual: Values) -> Values:
    return builder_of(condition).when_any(condition, rare, usual)


def patched(usual: Value, condition: Value, rare: Callable[[], Value]) -> Value:
    """`usual`, but `rare()` in the few lanes where `condition` holds."""
    return when_any(condition, lambda: (rare(),), (usual,))[0]


def while_any(unfinished: Callable[..., Value], step: Callable[..., Values], *state: Value) -> Values:
    return builder_of(state[0]).while_any(unfinished, step, state)


def first_of(*cases: tuple[Value, Operand], otherwise: Value) -> Value:
    """The choice beside the first condition that holds."""
    for condition, choice in reversed(cases):
        otherwise = condition.select(choice, otherwise)
    return otherwise


# Bits and classes


def bits_of(x: Value) -> Value:
    return x.bitcast(f"i{x.dtype.itemsize}")


def unsigned(x: Value) -> Value:
    return x.bitcast(f"u{x.dtype.itemsize}")


def is_nan(x: Value) -> Value:
    return x.not_equal(x)


def is_infinite(x: Value) -> Value:
    return abs(x).equal(np.inf)


def is_finite(x: Value) -> Value:
    return abs(x) < np.inf


def is_outside(x: Value, low: float, high: float) -> Value:
    """`not low <= x <= high` for positive bounds, in one comparison."""
    form = format_of(x)
    return unsigned(x) - form.bits(low) > form.bits(high) - form.bits(low)


def copysign(magnitude: Operand, sign: Value) -> Value:
    return sign.like(magnitude).apply("copysign", sign)


def flip_sign(x: Value, bits: Value) -> Value:
    """`x`, negated where the top bit of `bits` is set."""
    return (bits_of(x) ^ (bits_of(bits) & format_of(x).bits(-0.0))).bitcast(x.dtype)


def at_most(x: Value, limit: Operand) -> Value:
    """The smaller of the two, and `x` if either is NaN."""
    return (x > limit).select(limit, x)


def at_least(x: Value, limit: Operand) -> Value:
    return (x < limit).select(limit, x)


def sqrt(x: Value) -> Value:
    return x.apply("sqrt")


# Arithmetic


def multiply_add(a: Value, b: Operand, c: Operand) -> Value:
    """`a * b + c`, where it does not matter whether the product is rounded."""
    return builder_of(a).multiply_add(a, a.like(b), a.like(c))


def fused(a: Value, b: Operand, c: Operand) -> Value:
    """`a * b + c`, where the product must not be rounded."""
    b, c = a.like(b), a.like(c)
    return instruction("fma", a, b, c) if builder_of(a).has_fma else _fused_in_software(a, b, c)


@shared
def _fused_in_software(a: Value, b: Value, c: Value) -> Value:
    """Exact when the result is representable, and otherwise wrong by hardly more than one rounding."""
    if a.dtype == np.float32:
        return (a.cast(np.float64) * b.cast(np.float64) + c.cast(np.float64)).cast(a.dtype)

    def halves(x: Value) -> tuple[Value, Value]:
        high = ((bits_of(x) + (1 << 26)) & -(1 << 27)).bitcast(x.dtype)
        return high, x - high

    # Shrinking huge factors keeps their halves and their product from overflowing.
    a_scale, b_scale = (((abs(x) > 2.0**500) & (a * b).not_equal(0)).select(x.like(0.25), 1) for x in (a, b))
    a, b, c = a * a_scale, b * b_scale, c * a_scale * b_scale
    (a_high, a_low), (b_high, b_low), product = halves(a), halves(b), a * b
    product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total, total_error = exact_sum(product, c)
    error = total_error + product_error
    return (is_finite(error) & error.not_equal(0)).select(total + error, total) / (a_scale * b_scale)


def exact_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded sum and its error."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def ordered_sum(large: Value, small: Value) -> tuple[Value, Value]:
    """`exact_sum`, when `large` is zero or has the greater exponent."""
    total = large + small
    return total, (large - total) + small


def exact_product(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded product and its error."""
    product = a * b
    return product, fused(a, b, -product)


def nearest_whole(x: Value, factor: float) -> tuple[Value, Value]:
    """`rint(x * factor)` of a modest product, as a float and in the low bits of an integer."""
    shifter = 1.5 * 2.0 ** format_of(x).fraction_bits
    shifted = multiply_add(x, factor, shifter)
    return shifted - shifter, bits_of(shifted)


def power_of_two(exponent: Value, form: Format) -> Value:
    """2 to the integer in the low bits of `exponent`, which must give a normal number."""
    return ((exponent << form.fraction_bits) + form.bits(1.0)).bitcast(form.dtype)


def scaled(x: Value, power: Value) -> Value:
    """`x * 2**power`, rounded once, for `x` near 1 and a whole float `power` below 1.9 times the bias."""
    if (result := builder_of(x).scale(x, power)) is not None:
        return result
    form, whole = format_of(x), nearest_whole(power, 1.0)[1]
    half = (unsigned(whole) >> 1).bitcast(form.signed)
    return x * power_of_two(half, form) * power_of_two(whole - half, form)


def polynomial(x: Value, fits: Mapping[int, Sequence[float]]) -> Value:
    """The polynomial that was fitted for the width of `x`. Coefficients start from the constant term."""

    def horner(variable: Value, terms: Sequence[Operand]) -> Value:
        total = variable.like(terms[-1])
        for term in reversed(terms[:-1]):
            total = multiply_add(total, variable, term)
        return total

    coefficients = for_width(x, fits)
    if len(coefficients) < 9:
        return horner(x, coefficients)
    # Two chains halve the latency. The leading terms, which decide the error, stay in one.
    square = x * x
    tail = multiply_add(horner(square, coefficients[3::2]), x, horner(square, coefficients[2::2]))
    return horner(x, [*coefficients[:2], tail])
