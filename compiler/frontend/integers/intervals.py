"""Interval arithmetic: the range of an operation's result, from those of its operands."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

Endpoint: TypeAlias = Any
"""An int, or an infinite float."""

MOST_LIMBS = 5
"""Enough for the product of five i64, or of two unsigned 128-bit ints. A wider range counts as unbounded."""

_MOST_BITS = 64 * MOST_LIMBS - 1


class Interval(NamedTuple):
    low: Endpoint
    high: Endpoint

    @classmethod
    def of_limbs(cls, count: int, is_signed: bool) -> Interval:
        return (
            cls(-(2 ** (64 * count - 1)), 2 ** (64 * count - 1) - 1)
            if is_signed
            else cls(0, 2 ** (64 * count) - 1)
        )

    @property
    def magnitude(self) -> Endpoint:
        return max(-self.low, self.high)

    @property
    def is_bounded(self) -> bool:
        return self.magnitude != math.inf

    @property
    def is_signed(self) -> bool:
        return self.low < 0

    @property
    def bits(self) -> int:
        """Besides the sign, in two's complement."""
        return max(~self.low, self.high).bit_length()

    @property
    def limbs(self) -> int:
        """How many hold any of its ints. The top bit is a sign only if the interval is signed."""
        return max(-(-(self.bits + self.is_signed) // 64), 1)

    def within(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high

    def clipped(self, other: Interval) -> Interval:
        return Interval(*(min(max(end, other.low), other.high) for end in self))

    def saturated(self) -> Interval:
        low, high = self.clipped(_WIDEST)
        return Interval(low if low <= self.low else -math.inf, high if high >= self.high else math.inf)


I64, U64 = Interval.of_limbs(1, True), Interval.of_limbs(1, False)
EVERYTHING = Interval(-math.inf, math.inf)
_WIDEST = Interval.of_limbs(MOST_LIMBS, True)


def hull(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return Interval(min(lows), max(highs))


def _spanning(*ends: Endpoint) -> Interval:
    return Interval(min(ends), max(ends))


def add(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high)


def subtract(a: Interval, b: Interval) -> Interval:
    return Interval(a.low - b.high, a.high - b.low)


def multiply(a: Interval, b: Interval) -> Interval:
    return _spanning(*(x and y and x * y for x in a for y in b))


def absolute(a: Interval) -> Interval:
    return Interval(max(a.low, -a.high, 0), a.magnitude)


def bitwise_or(a: Interval, b: Interval) -> Interval:
    """It serves for `^` too."""
    both = hull([a, b])
    end = 2**both.bits if both.is_bounded else math.inf
    return Interval(-end if both.is_signed else 0, end - 1)


def bitwise_and(a: Interval, b: Interval) -> Interval:
    masks = [x.high for x in (a, b) if not x.is_signed]
    return Interval(0, min(masks)) if masks else bitwise_or(a, b)


def power(base: Interval, exponent: Interval) -> Interval:
    """For an exponent that is not negative."""
    largest = max(base.magnitude, 1)
    if largest > 1:
        largest = largest**exponent.high if math.log2(largest) * exponent.high <= _MOST_BITS else math.inf
    return Interval(-largest if base.is_signed else min(base.low, 1), largest)


def left_shift(a: Interval, count: Interval) -> Interval:
    factors = Interval(2 ** min(count.low, _MOST_BITS), power(Interval(2, 2), count).high)
    return multiply(a, factors)


def right_shift(a: Interval, count: Interval) -> Interval:
    return _spanning(*(x >> places for x in a for places in count))


def floor_divide(a: Interval, b: Interval) -> Interval:
    divisors = [x for x in (*b, -1, 1) if x and b.low <= x <= b.high]
    return _spanning(*(x // y for x in a for y in divisors or [1]))


def remainder(a: Interval, b: Interval) -> Interval:
    high = max(b.high - 1, 0)
    return Interval(min(b.low + 1, 0), high if a.is_signed else min(high, a.high))
