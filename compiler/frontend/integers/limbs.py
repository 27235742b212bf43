"""Arithmetic on integers that are lists of 64-bit limbs, lowest first, in two's complement.

It is straight-line code, so it vectorises, and the tracer can evaluate it. A limb that is a Python int is
folded while tracing: the zeros above a short operand cost nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import ELEMENTWISE, Value
from tenfold.frontend.trace import current_trace

Limb: TypeAlias = Value | int
"""A u64."""
Limbs: TypeAlias = Sequence[Limb]

WORD = np.dtype(np.uint64)
ONES = 2**64 - 1

_RIGHT_IDENTITY = {
    **dict.fromkeys(("add", "subtract", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"), 0),
    "multiply": 1,
    "bitwise_and": ONES,
}
_COMMUTATIVE = ("add", "multiply", "multiply_high", "bitwise_and", "bitwise_or", "bitwise_xor")
_SHIFTS = ("left_shift", "right_shift")
_BITS_PER_ESTIMATE = 46


def as_value(limb: Limb) -> Value:
    return limb if isinstance(limb, Value) else current_trace().builder.constant(limb, WORD)


def as_signed(limb: Limb) -> Value:
    return as_value(limb).cast(INDEX)


def apply(function: str, a: Limb, b: Limb) -> Limb:
    """The primitive `function`. A comparison gives 0 or 1."""
    if isinstance(a, int) and isinstance(b, int):
        with np.errstate(all="ignore"):
            return int(ELEMENTWISE[function].evaluate(np.array(a, WORD), np.array(b, WORD)))
    if isinstance(a, int) and function in _COMMUTATIVE:
        a, b = b, a
    if b == _RIGHT_IDENTITY.get(function):
        return a
    if b == 0 and function in ("multiply", "multiply_high", "bitwise_and", "less"):
        return 0
    if function in _SHIFTS and (a == 0 or (isinstance(b, int) and b >= 64)):
        return 0
    return as_value(a).apply(function, b).cast(WORD)


def select(condition: Value, chosen: Limbs, otherwise: Limbs) -> list[Limb]:
    return [a if a == b else condition.select(as_value(a), b) for a, b in zip(chosen, otherwise, strict=True)]


def constant(number: int, count: int) -> list[Limb]:
    return [number >> 64 * k & ONES for k in range(count)]


def sign(top: Limb) -> Limb:
    """All ones if the top bit is set, else zero."""
    return ONES * (top >> 63) if isinstance(top, int) else (as_signed(top) >> 63).cast(WORD)


def resized(a: Limbs, count: int, is_signed: bool = False) -> list[Limb]:
    if count <= len(a):
        return list(a[:count])
    return [*a, *[sign(a[-1]) if is_signed else 0] * (count - len(a))]


# Operations modulo a power of 2**64. The operands and the result have one length.


def bitwise(function: str, a: Limbs, b: Limbs) -> list[Limb]:
    return [apply(function, x, y) for x, y in zip(a, b, strict=True)]


def flipped(a: Limbs, mask: Limb) -> list[Limb]:
    return bitwise("bitwise_xor", a, [mask] * len(a))


def _ripple(function: str, a: Limbs, b: Limbs) -> list[Limb]:
    def step(x: Limb, y: Limb, has_carry: bool) -> tuple[Limb, Limb]:
        result = apply(function, x, y)
        if not has_carry or y == 0 or (x == 0 and function == "add"):
            return result, 0
        return result, apply("less", result if function == "add" else x, y)

    results: list[Limb] = []
    carry: Limb = 0
    for k, (x, y) in enumerate(zip(a, b, strict=True), 1):
        partial_result, first = step(x, y, k < len(a))
        result, second = step(partial_result, carry, k < len(a))
        results.append(result)
        carry = apply("bitwise_or", first, second)
    return results


add, subtract = partial(_ripple, "add"), partial(_ripple, "subtract")


def negated(a: Limbs, mask: Limb) -> list[Limb]:
    """`-a` if `mask` is all ones, and `a` if it is zero."""
    return add(flipped(a, mask), resized([apply("bitwise_and", mask, 1)], len(a)))


def multiply(a: Limbs, b: Limbs) -> list[Limb]:
    total: list[Limb] = [0] * len(a)
    for i, x in enumerate(a):
        for function, place in (("multiply", i), ("multiply_high", i + 1)):
            row = [apply(function, x, y) for y in b[: len(a) - place]]
            total[place:] = add(total[place:], row)
    return total


def power(base: Limbs, exponent: Value, bits: int) -> list[Limb]:
    """By squaring, for an i64 exponent of so many bits."""
    result = one = constant(1, len(base))
    for bit in range(bits):
        base = multiply(base, base) if bit else base
        result = multiply(result, select((exponent & 1 << bit).not_equal(0), base, one))
    return result


def shifted(a: Limbs, places: Limb, count: int, direction: int) -> list[Limb]:
    """`count` limbs of an unsigned `a`, moved up (1) or down (-1).

    Each limb is offered to every place that it might reach. A shift by a negative or large amount gives zero.
    """
    onward, back = _SHIFTS[::direction]
    results: list[Limb] = []
    for j in range(count):
        parts: list[Limb] = [0]
        for i, x in enumerate(a):
            if x != 0 and (distance := 64 * (j - i) * direction) >= 0:
                parts.append(apply(onward, x, apply("subtract", places, distance)))
                parts.append(distance and apply(back, x, apply("subtract", distance, places)))
        results.append(union(parts))
    return results


# Tests


def union(a: Limbs) -> Limb:
    zero: Limb = 0
    return reduce(partial(apply, "bitwise_or"), a, zero)


def equal(a: Limbs, b: Limbs) -> Value:
    return as_value(union(bitwise("bitwise_xor", a, b))).equal(0)


def less(a: Limbs, b: Limbs, is_signed: bool) -> Value:
    is_less = None
    for k, pair in enumerate(zip(a, b, strict=True), 1):
        x, y = map(as_signed if is_signed and k == len(a) else as_value, pair)
        is_less = x < y if is_less is None else x.equal(y).select(is_less, x < y)
    assert is_less is not None
    return is_less


# Floats


def to_float(a: Limbs) -> Value:
    """The nearest f64 to a signed integer of two limbs or more."""
    high, low = as_signed(a[-1]), as_value(a[-2])
    scale: Any = 1.0
    for limb in map(as_value, a[-3::-1]):
        # Keep the two limbs at the real top. Any bit below them only breaks a tie.
        is_empty = high.equal(as_signed(sign(low)))
        high = is_empty.select(as_signed(low), high)
        low = is_empty.select(limb, low | limb.not_equal(0).cast(WORD))
        scale = is_empty.select(1.0, limb.builder.constant(2.0**64)) * scale
    rounded = high.apply("round_wide", as_signed(low))
    return rounded if len(a) == 2 else rounded * scale


def estimate(a: Limbs) -> Value:
    """An unsigned integer as an f64, with a rounding for each limb."""
    terms = (as_value(x).cast(np.float64) for x in reversed(a))
    return reduce(lambda upper, x: upper * 2.0**64 + x, terms)


def from_float(whole: Value, count: int) -> list[Limb]:
    """The low limbs of a whole f64 that is not negative."""
    limbs: list[Limb] = []
    for _ in range(count):
        upper = (whole * 2.0**-64).apply("trunc")
        limbs.append((whole - upper * 2.0**64).cast(WORD))
        whole = upper
    return limbs


# Division


def quotient(a: Limbs, divisor: Limbs) -> list[Limb]:
    """Of unsigned integers, in as many limbs as `a` has."""
    if len(divisor) == 1:
        return _short_quotient(a, divisor[0])
    if len(a) == 1:
        return select(as_value(union(divisor[1:])).equal(0), _short_quotient(a, divisor[0]), [0])
    return _long_quotient(a, divisor)


def _short_quotient(a: Limbs, divisor: Limb) -> list[Limb]:
    digits, rest = [apply("floor_divide", a[-1], divisor)], a[-1]
    for k in reversed(range(len(a) - 1)):
        digits.append(as_value(rest).apply("divide_wide", a[k], divisor))
        rest = k and apply("subtract", a[k], apply("multiply", digits[-1], divisor))
    return digits[::-1]


def _long_quotient(a: Limbs, divisor: Limbs) -> list[Limb]:
    """Takes away multiples of the divisor, each estimated in floats and a little short of what is left."""
    count, bits = max(len(a), len(divisor)), 64 * len(a)
    rest, total, divisor = resized(a, count), constant(0, len(a)), resized(divisor, count)
    reciprocal = (1 - 2.0 ** -(_BITS_PER_ESTIMATE + 1)) / estimate(divisor).apply("maximum", 1.0)
    for left in range(bits, -1, -_BITS_PER_ESTIMATE):
        part = from_float((estimate(rest) * reciprocal).apply("trunc"), min(left // 64 + 2, len(a)))
        rest = subtract(rest, multiply(resized(part, count), divisor))
        total = add(total, resized(part, len(a)))
    return add(total, resized([(~less(rest, divisor, False)).cast(WORD)], len(a)))
