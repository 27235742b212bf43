"""Which positions of a padded axis hold an array's elements.

An element's *place* is its position along the padded axis. Its *rank* is its index as NumPy counts.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias

from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape
from tenfold.frontend.affine import ONE, ZERO, Linear, assume_between, number_of
from tenfold.frontend.layout import replaced
from tenfold.frontend.trace import current_trace


class AxisExtent(ABC):
    size: int
    """Of the padded axis."""
    length: Linear

    @property
    def is_static(self) -> bool:
        return self == whole(self.size)

    @property
    def is_run(self) -> bool:
        """Whether the elements lie side by side."""
        return False

    def places(self) -> Value:
        return current_trace().builder.iota(self.size)

    @abstractmethod
    def inside(self) -> Value:
        """For each place, whether it holds an element."""

    @abstractmethod
    def rank(self, place: Value | None = None) -> Value:
        """The rank of the element at `place`, or at each place. Before the first element it is negative."""

    @abstractmethod
    def place(self, rank: Value) -> Value: ...

    @abstractmethod
    def flipped(self) -> AxisExtent:
        """This extent on the reversed axis."""

    @abstractmethod
    def part(self, first: Linear, count: Linear, step: Linear) -> AxisExtent:
        """The `count` elements whose ranks are `first`, `first + step` and so on."""

    def packed(self, x: Value, axis: int) -> Value:
        """`x` with its elements at the start of the axis."""
        return take(x, self.place(self.places()), axis)


Extents: TypeAlias = tuple[AxisExtent, ...]


@dataclass(frozen=True)
class Span(AxisExtent):
    """Evenly spaced places."""

    size: int
    start: Linear
    length: Linear
    step: Linear = ONE
    is_window: bool = field(default=False, compare=False)
    """The span is the whole axis, unless the slice that made it was clamped."""
    home: Span | None = field(default=None, compare=False)
    """Spans with one home start at the same place whenever they have the same length."""

    @property
    def is_run(self) -> bool:
        return self.step == ONE

    @property
    def stop(self) -> Linear:
        stop = self.start + self.length * self.step
        return stop if self.is_run else stop.minimum(self.size)

    def inside(self) -> Value:
        # The back end knows these two comparisons, and narrows its loops to them.
        places, stop = self.places(), self.stop
        tests = [places >= self.start.value()] if self.start != ZERO else []
        tests += [places < stop.value()] if stop != Linear.of(self.size) else []
        if not self.is_run:
            tests.append(((places - self.start.value()) % self.step.value()).equal(0))
        return reduce(Value.__and__, tests) if tests else places.builder.full((self.size,), True, BOOL)

    def rank(self, place: Value | None = None) -> Value:
        place = self.places() if place is None else place
        distance = place if self.start == ZERO else place - self.start.value()
        return distance if self.is_run else distance // self.step.value()

    def place(self, rank: Value) -> Value:
        distance = rank if self.is_run else rank * self.step.value()
        return distance if self.start == ZERO else distance + self.start.value()

    def flipped(self) -> Span:
        start = Linear.of(self.size - 1) - self.start - (self.length - 1) * self.step
        start = start if self.is_run else start.minimum(self.size)
        return Span(self.size, start, self.length, self.step, self.is_window)

    def part(self, first: Linear, count: Linear, step: Linear) -> Span:
        start = self.start + first * self.step
        return Span(self.size, start if self.is_run else start.minimum(self.size), count, step * self.step)

    def packed(self, x: Value, axis: int) -> Value:
        return x if self.is_run and self.start == ZERO else super().packed(x, axis)


class Mask(AxisExtent):
    """The places at which a vector of booleans holds."""

    def __init__(self, mask: Value) -> None:
        self._mask, self._number, self.size = mask, number_of(mask), mask.size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mask) and self._number == other._number

    def __hash__(self) -> int:
        return self._number

    @property
    def length(self) -> Linear:  # type: ignore[override]
        return assume_between(self._mask.cast(INDEX).reduce("add"), 0, self.size)

    def inside(self) -> Value:
        return self._mask

    def rank(self, place: Value | None = None) -> Value:
        ranks = self._mask.cast(INDEX).cumulative("add", 0) - 1
        return ranks if place is None else ranks.gather(place)

    def place(self, rank: Value) -> Value:
        return self.packed(self.places(), 0).gather(rank)

    def flipped(self) -> Mask:
        return Mask(self._mask.slice((self.size - 1,), (self.size,), (-1,)))

    def part(self, first: Linear, count: Linear, step: Linear) -> Mask:
        return Mask(self._mask & Span(self.size, first, count, step).inside().gather(self.rank()))

    def packed(self, x: Value, axis: int) -> Value:
        rows = x.move_axis(axis, 0)
        # What is left out lands in the last row as zeros. That row is padding unless nothing is left out.
        kept = self._mask.broadcast(rows.shape, [0]).select(rows, 0)
        room = x.builder.full(rows.shape, 0, x.dtype)
        return room.scatter(kept, self._mask.select(self.rank(), self.size - 1)).move_axis(0, axis)


def whole(size: int) -> Span:
    return Span(size, ZERO, Linear.of(size))


def prefix(size: int, length: Linear) -> Span:
    return Span(size, ZERO, length) if size else whole(0)


def padded_shape(extents: Iterable[AxisExtent]) -> Shape:
    return tuple(extent.size for extent in extents)


def element_count(extents: Iterable[AxisExtent]) -> Linear:
    return reduce(Linear.__mul__, (extent.length for extent in extents), ONE)


def inside(extents: Sequence[AxisExtent], axes: Iterable[int] | None = None) -> Value | None:
    """Which positions of the padded array are no padding along `axes`. None if there is no padding."""
    shape, axes = padded_shape(extents), range(len(extents)) if axes is None else axes
    tests = [extents[axis].inside().broadcast(shape, (axis,)) for axis in axes if not extents[axis].is_static]
    return reduce(Value.__and__, tests) if tests else None


def filled(x: Value, extents: Sequence[AxisExtent], fill: Any, axes: Iterable[int] | None = None) -> Value:
    """`x` with `fill`, a value or a number, for its padding along `axes`."""
    if (holds := inside(extents, axes)) is None:
        return x
    return holds.select(x, fill if isinstance(fill, Value) else x.builder.constant(fill, x.dtype))


def take(x: Value, places: Value, axis: int) -> Value:
    """The elements at a vector of `places` along an axis. Places outside it give arbitrary values."""
    if not x.size:
        return x.builder.full(replaced(x.shape, axis, places.size), 0, x.dtype)
    return x.move_axis(axis, 0).gather(places).move_axis(0, axis)
