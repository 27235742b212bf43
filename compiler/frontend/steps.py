"""The steps that lead from a storage to a view of it.

Reading a view applies its steps in order. Writing undoes them in reverse: each step puts the new
contents of its result back into the old contents of its operand.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tenfold.dialects.affine.sizes import (
    LARGEST_SIZE,
    answered_by,
    endless_axis,
    is_exactly,
    is_from_data,
    is_symbolic,
    possibly,
    same_shape,
    unasked,
)
from tenfold.dialects.dtypes import INDEX, DType, real_dtype
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.views import room_to_move
from tenfold.dialects.types import Shape, dense_strides
from tenfold.frontend.affine import linear


class ViewStep(ABC):
    @abstractmethod
    def read(self, whole: Value) -> Value: ...

    @abstractmethod
    def write(self, whole: Value, part: Value) -> Value: ...

    def merged(self, following: ViewStep) -> ViewStep | None:
        """One step that does this and then `following`, if there is one."""
        return None


class Range(NamedTuple):
    """The positions `start + shift + step * i` of an axis. The run-time `shift` is never negative."""

    start: int
    size: int
    step: int = 1
    shift: Value | None = None

    def within(self, outer: Range) -> Range:
        """This range of the positions of `outer`, as positions of the axis that `outer` cuts."""
        start, shift = outer.start + outer.step * self.start, self.shift
        if shift is not None and outer.step < 0:
            room = room_to_move(outer.size, self.start, self.step, self.size)
            start, shift = start + outer.step * room, room - shift
        if shift is not None and not is_exactly(abs(outer.step), 1):
            shift *= abs(outer.step)
        if outer.shift is not None:
            shift = outer.shift if shift is None else outer.shift + shift
        return Range(start, self.size, outer.step * self.step if possibly(self.size, ">", 1) else 1, shift)


@dataclass(frozen=True)
class Selection(ViewStep):
    """Basic indexing and transposition: cuts a range from each axis, then arranges the axes.

    Axis `i` of the result is axis `axes[i]` of the cut, or new if that is None. Axes of size 1 may be
    left out. Two selections make one, so that `a[i][j] = v` updates a single element.
    """

    ranges: tuple[Range, ...]
    axes: tuple[int | None, ...]

    @classmethod
    def arranging(cls, shape: Shape, axes: Sequence[int | None]) -> Selection:
        return cls(tuple(Range(0, size) for size in shape), tuple(axes))

    @property
    def shape(self) -> Shape:
        return tuple(1 if axis is None else self.ranges[axis].size for axis in self.axes)

    def merged(self, following: ViewStep) -> ViewStep | None:
        if not isinstance(following, Selection):
            return None
        ranges = list(self.ranges)
        for axis, inner in zip(self.axes, following.ranges, strict=True):
            if axis is not None:
                ranges[axis] = inner.within(ranges[axis])
            elif is_symbolic(inner.size):
                return None  # A new axis, which may be cut to nothing.
        return Selection(tuple(ranges), tuple(None if i is None else self.axes[i] for i in following.axes))

    def read(self, whole: Value) -> Value:
        if not self._covers(whole):
            starts, steps, shifts = self._window(whole)
            with self._unasked(whole):
                whole = whole.slice(starts, (cut.size for cut in self.ranges), steps, shifts)
        return whole.transpose(self._permutation()).reshape(self.shape)

    def write(self, whole: Value, part: Value) -> Value:
        permutation = self._permutation()
        part = part.reshape(self.ranges[axis].size for axis in permutation)
        part = part.transpose(map(permutation.index, range(whole.ndim)))
        if self._covers(whole):
            return part
        window = self._window(whole)
        with self._unasked(whole):
            return whole.update(part, *window)

    def _unasked(self, whole: Value) -> AbstractContextManager[None]:
        return unasked(*whole.shape, *(size for cut in self.ranges for size in cut[:3]))

    def _covers(self, whole: Value) -> bool:
        pairs = zip(self.ranges, whole.shape, strict=True)
        return all(same_shape(cut[:2], (0, size)) and not is_from_data(cut.step) for cut, size in pairs)

    def _window(self, whole: Value) -> tuple[list[int], list[int], dict[int, Value]]:
        shifts = {axis: cut.shift for axis, cut in enumerate(self.ranges) if cut.shift is not None}
        starts = [cut.start for cut in self.ranges]
        if 0 in shifts and endless_axis(whole.shape) == 0:
            from tenfold.frontend.sizes import size_for

            # As a size, the shift tells how much of the axis needs memory.
            starts[0] += size_for(linear(shifts.pop(0)).maximum(0), LARGEST_SIZE)
        return starts, [cut.step for cut in self.ranges], shifts

    def _permutation(self) -> list[int]:
        """The kept axes in their new order, around the dropped ones, which stay in place."""
        kept = (axis for axis in self.axes if axis is not None)
        return [next(kept) if axis in self.axes else axis for axis in range(len(self.ranges))]


@dataclass(frozen=True)
class Reshape(ViewStep):
    shape: Shape

    def merged(self, following: ViewStep) -> ViewStep | None:
        return following if isinstance(following, Reshape) else None

    def read(self, whole: Value) -> Value:
        return reshaped(whole, self.shape)

    def write(self, whole: Value, part: Value) -> Value:
        return reshaped(part, whole.shape)


def reshaped(x: Value, shape: Shape) -> Value:
    """With sizes from data, it may be only a check that has found both shapes to hold as many elements."""
    if not is_from_data(x.size - (size := math.prod(shape))):
        return x.reshape(shape)
    with answered_by(None):
        return x.reshape((x.size,)).refine((size,)).reshape(shape)


@dataclass(frozen=True)
class Turn(ViewStep):
    """Reverses an axis if the size `backwards` is 1 and not 0."""

    axis: int
    backwards: int

    def read(self, whole: Value) -> Value:
        ranges = [Range(0, size) for size in whole.shape]
        ranges[self.axis] = Range(whole.shape[self.axis] - 1, whole.shape[self.axis], -1)
        reverse = Selection(tuple(ranges), tuple(range(whole.ndim))).read(whole)
        return whole.builder.constant(self.backwards).equal(1).select(reverse, whole)

    def write(self, whole: Value, part: Value) -> Value:
        return self.read(part)


@dataclass(frozen=True)
class Broadcast(ViewStep):
    shape: Shape

    def read(self, whole: Value) -> Value:
        return whole.broadcast(self.shape)

    def write(self, whole: Value, part: Value) -> Value:
        raise AssertionError("a broadcast view is read-only")


@dataclass(frozen=True)
class Lattice(ViewStep):
    """Element `i` of the result is element `starts + sum(i[k] * directions[k])` of the operand."""

    starts: Shape
    shape: Shape
    directions: tuple[Shape, ...]

    def read(self, whole: Value) -> Value:
        return whole.gather(*self.indices(whole))

    def write(self, whole: Value, part: Value) -> Value:
        return whole.scatter(part, *self.indices(whole))

    def repeats(self, extents: Shape) -> bool:
        """Whether some element of an operand of that shape appears twice."""
        steps = [int(np.dot(direction, dense_strides(extents))) for direction in self.directions]
        places = sum(np.ix_(*(np.arange(size) * step for size, step in zip(self.shape, steps, strict=True))))
        return np.unique(places).size < np.size(places)

    def indices(self, whole: Value) -> list[Value]:
        builder, indices = whole.builder, []
        for axis, start in enumerate(self.starts):
            terms = [builder.constant(start, INDEX)] if start else []
            for k, (size, direction) in enumerate(zip(self.shape, self.directions, strict=True)):
                if direction[axis] and possibly(size, ">", 1):
                    counter = builder.iota(size).broadcast(self.shape, (k,))
                    terms.append(counter if direction[axis] == 1 else counter * direction[axis])
            index = sum(terms[1:], terms[0]) if terms else builder.constant(0, INDEX)
            indices.append(index.broadcast(self.shape))
        return indices


@dataclass(frozen=True)
class ComplexPart(ViewStep):
    name: str

    def read(self, whole: Value) -> Value:
        return whole.apply(self.name)

    def write(self, whole: Value, part: Value) -> Value:
        if self.name == "real":
            return part.apply("complex", whole.apply("imag"))
        return whole.apply("real").apply("complex", part)


@dataclass(frozen=True)
class Reinterpret(ViewStep):
    """The same bytes as another dtype. If the item size changes, so does the last axis."""

    dtype: DType

    def read(self, whole: Value) -> Value:
        return _reinterpret(whole, self.dtype)

    def write(self, whole: Value, part: Value) -> Value:
        return _reinterpret(part, whole.dtype)


def _reinterpret(x: Value, dtype: DType) -> Value:
    shape = x.shape and (*x.shape[:-1], x.shape[-1] * x.dtype.itemsize // dtype.itemsize)
    if x.dtype.kind == "c":
        x = _interleaved([x.apply("real"), x.apply("imag")])
    elif x.dtype.kind == "b":
        x = x.cast(np.uint8)
    scalar = real_dtype(dtype)
    if x.dtype.itemsize != scalar.itemsize:
        x = _resized(x.bitcast(f"u{x.dtype.itemsize}"), np.dtype(f"u{scalar.itemsize}"))
    x = x.cast(scalar) if scalar.kind == "b" else x.bitcast(scalar)
    if dtype.kind == "c":
        real, imag = _dealt(x, 2)
        x = real.apply("complex", imag)
    return x.reshape(shape)


def _resized(words: Value, dtype: DType) -> Value:
    """Cut or join unsigned words. The least significant comes first in memory."""
    old, new = 8 * words.dtype.itemsize, 8 * dtype.itemsize
    if old > new:
        return _interleaved([(words >> bit).cast(dtype) for bit in range(0, old, new)])
    first, *rest = (piece.cast(dtype) << old * k for k, piece in enumerate(_dealt(words, new // old)))
    return sum(rest, first)


def _interleaved(pieces: list[Value]) -> Value:
    return pieces[0].builder.concatenate([x.reshape((*x.shape, 1)) for x in pieces], pieces[0].ndim)


def _dealt(x: Value, count: int) -> list[Value]:
    flat = x.reshape((x.size,))
    return [flat.slice((first,), (x.size // count,), (count,)) for first in range(count)]
