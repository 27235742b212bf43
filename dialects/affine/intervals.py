"""The interval domain: a set of integers, described by its least and its greatest."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from tenfold.dialects.affine.sizes import possibly
from tenfold.dialects.dtypes import INDEX, DType

Endpoint: TypeAlias = Any
"""An int, or an infinite float."""


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included. It is never empty."""

    low: Endpoint
    high: Endpoint

    @staticmethod
    def of_width(bits: int, is_signed: bool) -> Interval:
        return Interval(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if is_signed else Interval(0, 2**bits - 1)

    @staticmethod
    @cache
    def of_dtype(dtype: DType) -> Interval:
        """Of an integer dtype, or of `bool`."""
        assert dtype.kind in "biu"
        return Interval.of_width(1 if dtype.kind == "b" else 8 * dtype.itemsize, dtype.kind == "i")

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

    def within(self, other: Interval) -> bool:
        """The order of the lattice."""
        return other.low <= self.low and self.high <= other.high

    def overlaps(self, other: Interval) -> bool:
        return possibly(self.low, "<=", other.high) and possibly(other.low, "<=", self.high)

    def clipped(self, other: Interval) -> Interval:
        """The meet of the lattice, if the two overlap. Otherwise the nearer end of `other`."""
        return Interval(*(min(max(end, other.low), other.high) for end in self))

    def wrapped(self, room: Interval) -> Interval:
        """Where its integers lie after a conversion to the dtype whose interval is `room`."""
        return self if self.within(room) else room


I64, U64 = Interval.of_dtype(INDEX), Interval.of_width(64, is_signed=False)
UNBOUNDED = Interval(-math.inf, math.inf)


def hull(intervals: Iterable[Interval]) -> Interval:
    """The join of the lattice: the least interval that holds them all."""
    lows, highs = zip(*intervals, strict=True)
    return Interval(min(lows), max(highs))
