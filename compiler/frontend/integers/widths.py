"""How many 64-bit limbs the ints of an interval take."""

import math

from tenfold.dialects.affine import Interval

MOST_LIMBS = 5
"""Enough for the product of five i64, or of two unsigned 128-bit ints. A wider range counts as unbounded."""


def limb_count(interval: Interval) -> int:
    """How many hold any of its ints. The top bit is a sign only if the interval is signed."""
    return max(-(-(interval.bits + interval.is_signed) // 64), 1)


def limb_range(count: int, is_signed: bool) -> Interval:
    """All that so many limbs can hold."""
    return Interval.of_width(64 * count, is_signed)


_WIDEST = limb_range(MOST_LIMBS, is_signed=True)


def saturated(interval: Interval) -> Interval:
    """With an infinite end for each that lies beyond the most limbs."""
    low, high = interval.clipped(_WIDEST)
    return Interval(low if low <= interval.low else -math.inf, high if high >= interval.high else math.inf)
