"""Fusion's second form: a loop nest with one store, over flat offsets into buffers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from xdsl.dialects.builtin import LocationAttr

from tenfold.dialects.base import Op
from tenfold.dialects.dtypes import DType
from tenfold.dialects.kernel import Index, Var
from tenfold.dialects.kernel.loops import ARG_COMBINES
from tenfold.passes.fusion.sketches import Axis, Buffer, Order


class Access(NamedTuple):
    buffer: Buffer
    offset: Index


class Node(NamedTuple):
    """One scalar operation: a `ten` primitive, a load, a position, a clamp, or a matrix product's sum."""

    op: type[Op]
    dtype: DType
    location: LocationAttr
    operands: tuple[int, ...] = ()
    """Positions of earlier nodes."""
    parameters: Mapping[str, Any] = {}
    slot: int = -1
    """Which of the stage's indices a load or a position uses."""
    symbol: Var | None = None
    """The variable that a clamp defines."""

    def moved(self, nodes: int, slots: int) -> Node:
        """The node in a stage that has so many more nodes and slots before its own."""
        operands = tuple(operand + nodes for operand in self.operands)
        return self._replace(operands=operands, slot=self.slot + slots if self.slot >= 0 else -1)


@dataclass(frozen=True, eq=False)
class Stage:
    """Stores the node `root`. The variable of the loop at depth `d` has the id `d`, in every stage.

    Expressions stand apart from the nodes, so that reshaping the loops leaves the nodes alone.
    """

    axes: tuple[Axis, ...]
    nodes: tuple[Node, ...]
    root: int
    indices: tuple[Index, ...]
    buffers: tuple[Buffer | None, ...]
    """What each index points into. Slot 0 is the store; a matrix product's operands are slots 1 and 2."""
    location: LocationAttr
    combine: str | None = None
    depth: int = 0
    """How many terms each sum has, if this is a matrix product."""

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

    @property
    def size(self) -> int:
        return math.prod(axis.var.extent for axis in self.axes)

    @property
    def store_depth(self) -> int:
        """How many loops enclose the store: the reduced ones end before it."""
        return sum(axis.order is not Order.REDUCED for axis in self.axes)

    @property
    def is_elementwise(self) -> bool:
        return not self.depth and all(axis.order is Order.PARALLEL for axis in self.axes)

    def over(self, axes: Iterable[Axis], replacements: Mapping[Var, Index] = {}) -> Stage:
        """The same stage under other loops, given each old variable that changes in terms of the new."""
        axes = [axis for axis in axes if axis.var.extent > 1]
        renamed = tuple(Axis(Var(depth, axis.var.extent), axis.order) for depth, axis in enumerate(axes))
        names = {old.var: Index.of(new.var) for old, new in zip(axes, renamed, strict=True) if old != new}
        changes = names | {var: index.substitute(names) for var, index in replacements.items()}
        return replace(self, axes=renamed, indices=tuple(index.substitute(changes) for index in self.indices))

    def can_split(self, depth: int) -> bool:
        # The position that argmax finds is its loop's variable.
        return not (self.combine in ARG_COMBINES and self.axes[depth].order is Order.REDUCED)

    def split(self, depth: int, outer: int) -> Stage:
        """Turn the loop at `depth` into a loop of `outer` steps around the rest."""
        var, order = self.axes[depth]
        high, low = Var(-1, outer), Var(-2, var.extent // outer)
        axes = (*self.axes[:depth], Axis(high, order), Axis(low, order), *self.axes[depth + 1 :])
        return self.over(axes, {var: Index.of(high) * low.extent + Index.of(low)})

    def restricted(self, box: Mapping[Var, range]) -> Stage:
        """The part of the stage where the given variables stay within their ranges."""
        narrow = {var: Var(-1 - var.id, len(values)) for var, values in box.items()}
        axes = (Axis(narrow.get(axis.var, axis.var), axis.order) for axis in self.axes)
        return self.over(axes, {var: Index.of(narrow[var]) + values.start for var, values in box.items()})
