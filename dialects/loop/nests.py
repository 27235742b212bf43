"""A loop nest with one store, as an immutable value: what `loop.generic` and `loop.nest` hold.

The body is a tuple of scalar nodes and not a region of ops, and the index expressions stand apart from it.
A pass can thus reshape the loops at a cost that does not depend on the size of the body.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from xdsl.dialects.builtin import LocationAttr

from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import hint, is_exactly, pieces
from tenfold.dialects.base import Op
from tenfold.dialects.dtypes import DType
from tenfold.dialects.kernel.loops import ARG_COMBINES
from tenfold.dialects.loop.buffers import Buffer
from tenfold.dialects.types import Shape

Indices: TypeAlias = tuple[Index, ...]
IndexT = TypeVar("IndexT")

FIRST_SYMBOL = 1000
"""Variables from this id on hold clamped data, such as a gather's index. The others are loop variables."""


class IteratorType(Enum):
    PARALLEL = "parallel"
    SEQUENTIAL = "sequential"
    REDUCTION = "reduction"


class Axis(NamedTuple):
    var: Var
    iterator: IteratorType


class Chunk(NamedTuple):
    """In iteration `p` of the loop around it, `var` takes only the `size` values from `p * size` on."""

    var: Var
    size: int

    @property
    def counter(self) -> Var:
        return Var(self.var.id - 1, pieces(self.var.extent, self.size))


def axes_over(shape: Shape, iterator: IteratorType = IteratorType.PARALLEL, first_id: int = 0) -> list[Axis]:
    return [Axis(Var(id, size), iterator) for id, size in enumerate(shape, first_id)]


def indices_of(axes: Iterable[Axis]) -> Indices:
    return tuple(Index.of(axis.var) for axis in axes)


def symbols_in(indices: Iterable[Index]) -> list[Var]:
    return sorted({var for index in indices for var in index.variables if var.id >= FIRST_SYMBOL})


class Access(NamedTuple):
    buffer: Buffer
    offset: Index


class Node(NamedTuple):
    """One scalar operation: a `ten` primitive, a load, a position, a clamp, or a matmul's sum."""

    op: type[Op]
    dtype: DType
    location: LocationAttr
    operands: tuple[int, ...] = ()
    """Positions of earlier nodes."""
    parameters: Mapping[str, Any] = {}
    slot: int = -1
    """Which of the nest's indices a load or a position uses."""
    symbol: Var | None = None
    """The variable that a clamp defines."""

    def moved(self, nodes: int, slots: int) -> Node:
        """The node in a nest that has so many more nodes and slots before its own."""
        operands = tuple(operand + nodes for operand in self.operands)
        return self._replace(operands=operands, slot=self.slot + slots if self.slot >= 0 else -1)


@dataclass(frozen=True, eq=False)
class BaseNest(Generic[IndexT]):
    """Stores the node `root` for all values of the axes, combined over the reduction axes."""

    axes: tuple[Axis, ...]
    nodes: tuple[Node, ...]
    root: int
    indices: tuple[IndexT, ...]
    buffers: tuple[Buffer | None, ...]
    """What each slot points into. Slot 0 is the store; a matmul's operands are slots 1 and 2."""
    location: LocationAttr
    combine: str | None = None
    depth: int = 0
    """How many terms each sum has, if this is a matmul: its K."""
    chunk: Chunk | None = None

    def length(self, var: Var) -> int:
        """How many iterations one run of a loop has, at most."""
        return self.chunk.size if self.chunk and self.chunk.var == var else var.extent

    @property
    def target(self) -> Buffer:
        assert self.buffers[0] is not None
        return self.buffers[0]

    @property
    def depth_variable(self) -> Var:
        return Var(len(self.axes), self.depth)

    @property
    def size(self) -> int:
        counter = self.chunk and self.chunk.counter
        return math.prod(axis.var.extent for axis in self.axes if axis.var != counter)

    @property
    def size_hint(self) -> int:
        return hint(self.size)

    @property
    def store_depth(self) -> int:
        """How many loops enclose the store: the reduced ones end before it."""
        return sum(axis.iterator is not IteratorType.REDUCTION for axis in self.axes)

    @property
    def is_elementwise(self) -> bool:
        return not self.depth and all(axis.iterator is IteratorType.PARALLEL for axis in self.axes)


@dataclass(frozen=True, eq=False)
class GenericNest(BaseNest[Indices]):
    """Each slot has an index map: an index for each axis of its buffer. The loops are in no order yet."""

    accumulate: str | None = None
    """The primitive that joins the root with what the target holds, where it does not just replace it."""
    purpose: str | None = None
    """`init`: the next step changes the target in place. `pack`: it is an operand of the next matmul."""
    depth_shape: Shape = ()
    """For a matmul: the axes that its depth runs through."""


@dataclass(frozen=True, eq=False)
class Nest(BaseNest[Index]):
    """Each slot has a flat offset. The loop at depth `d` has the variable `d`, and reductions are inside."""

    @cached_property
    def accesses(self) -> list[Access]:
        return [
            Access(b, index) for b, index in zip(self.buffers, self.indices, strict=True) if b is not None
        ]

    @property
    def store(self) -> Access:
        return self.accesses[0]

    @property
    def loads(self) -> list[Access]:
        return self.accesses[1:]

    def over(self, axes: Iterable[Axis], replacements: Mapping[Var, Index] = {}) -> Nest:
        """The same nest under other loops, given each old variable that changes in terms of the new."""
        assert self.chunk is None, "a chunk is tied to the loop around it"
        axes = [axis for axis in axes if not is_exactly(axis.var.extent, 1)]
        renamed = tuple(Axis(Var(depth, axis.var.extent), axis.iterator) for depth, axis in enumerate(axes))
        names = {old.var: Index.of(new.var) for old, new in zip(axes, renamed, strict=True) if old != new}
        changes = names | {var: index.substitute(names) for var, index in replacements.items()}
        return replace(self, axes=renamed, indices=tuple(index.substitute(changes) for index in self.indices))

    def can_split(self, depth: int) -> bool:
        # The position that argmax finds is its loop's variable.
        return not (self.combine in ARG_COMBINES and self.axes[depth].iterator is IteratorType.REDUCTION)

    def split(self, depth: int, outer: int) -> Nest:
        """Turn the loop at `depth` into a loop of `outer` steps around the rest."""
        var, iterator = self.axes[depth]
        high, low = Var(-1, outer), Var(-2, var.extent // outer)
        axes = (*self.axes[:depth], Axis(high, iterator), Axis(low, iterator), *self.axes[depth + 1 :])
        return self.over(axes, {var: Index.of(high) * low.extent + Index.of(low)})

    def restricted(self, box: Mapping[Var, tuple[int, int]]) -> Nest:
        """The part of the nest where the given variables go from a start up to a stop."""
        narrow = {var: Var(-1 - var.id, stop - start) for var, (start, stop) in box.items()}
        axes = (Axis(narrow.get(axis.var, axis.var), axis.iterator) for axis in self.axes)
        return self.over(axes, {var: Index.of(narrow[var]) + start for var, (start, _) in box.items()})
