"""Fusion's first form: what to compute for each stored array, in terms of logical indices."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import SSAValue

from tenfold.dialects import ten
from tenfold.dialects.dtypes import DType
from tenfold.dialects.kernel import Index, Var
from tenfold.dialects.kernel.program import span
from tenfold.dialects.types import ArrayType, Shape
from tenfold.passes.fusion.handlers import Handler

Indices: TypeAlias = tuple[Index, ...]

FIRST_SYMBOL = 1000
"""Variables from this id on hold clamped data, such as a gather's index. The others are loop variables."""
_symbol_ids = count(FIRST_SYMBOL)


class Order(Enum):
    PARALLEL = auto()
    SEQUENTIAL = auto()
    REDUCED = auto()


class Axis(NamedTuple):
    var: Var
    order: Order


class Role(Enum):
    ARGUMENT = auto()
    RESULT = auto()
    CONSTANT = auto()
    TEMPORARY = auto()


@dataclass(eq=False)
class Buffer:
    """Memory for an array, and for the arrays that overwrite it in place."""

    type: ArrayType
    role: Role = Role.TEMPORARY
    strides: Shape | None = None
    """A temporary's layout stays open until the loops that write it are ordered."""
    contents: ten.Literal | None = None
    home_of: int | None = None
    """The position of the function's argument, if this is the memory of one that is written."""

    @property
    def size(self) -> int:
        return self.type.size if self.strides is None else span(self.type.shape, self.strides)[1]

    def offset(self, indices: Indices) -> Index:
        assert self.strides is not None
        return Index.dot(indices, self.strides, span(self.type.shape, self.strides)[0])


@dataclass(eq=False)
class Array:
    """A value that is kept in memory."""

    type: ArrayType
    buffer: Buffer
    reads: list[Element] = field(default_factory=list)
    last_use: float = -1

    @classmethod
    def temporary(cls, type: ArrayType) -> Array:
        return cls(type, Buffer(type))


@dataclass(eq=False)
class Element:
    """One element of a value, wanted by a sketch. Inlining settles how it is got, in one of four ways."""

    sketch: Sketch
    indices: Indices
    dtype: DType
    depth: int = 0
    """How many inlined operations lie between this and the sketch's root."""
    in_range: bool = False
    """Whether it is only wanted where a mask of the form `lo <= iota < hi` holds."""

    source: Array | None = None
    position: Index | None = None
    same_as: Element | None = None
    op: type[ten.Primitive] | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    operands: list[Element] = field(default_factory=list)
    location: LocationAttr | None = None

    def resolved(self) -> Element:
        element = self
        while element.same_as is not None:
            element = element.same_as
        return element

    def make_constant(self, scalar: NDArray[Any]) -> None:
        self.op, self.parameters = ten.ConstantOp, {"value": ten.Literal(scalar)}

    def read(self, array: Array) -> None:
        self.source = array
        array.reads.append(self)
        array.last_use = max(array.last_use, self.sketch.time)


@dataclass(eq=False)
class Sketch:
    """`target[indices] = root` for all values of the axes, combined over the reduced ones."""

    time: float
    target: Array
    axes: list[Axis]
    indices: Indices
    location: LocationAttr
    combine: str | None = None
    accumulate: str | None = None
    """The primitive that joins the root with what the target holds, where it does not just replace it."""
    root: Element = field(init=False)
    is_copy: bool = False
    """Whether the sketch disappears if its root turns out to be in memory already."""
    is_factor: bool = False
    """Whether it is such a copy, of an operand of a matrix product."""
    is_piece: bool = False
    """Whether it fills one part of a concatenation."""
    window: Sketch | None = None
    """For the copy that an update starts from: the sketch that then overwrites part of it."""
    factors: tuple[Sketch, Sketch] | None = None
    """For a matrix product, which has no root: the copies of its operands."""
    depth_shape: Shape = ()
    """For a matrix product: the axes that it sums over."""
    guard: int | None = None
    """For a matrix product: that of its `ten.contract`."""
    symbols: dict[Var, Element] = field(default_factory=dict)
    proved: set[Var] = field(default_factory=set)
    """The symbols that are in range without clamping."""
    wanted: dict[tuple[SSAValue, Indices], Element] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod(axis.var.extent for axis in self.axes)

    def symbol(self, element: Element, extent: int, *, proved: bool) -> Index:
        """The element, clamped into `0 .. extent - 1`."""
        for var, known in self.symbols.items():
            if known is element and var.extent == extent:
                return Index.of(var)
        var = Var(next(_symbol_ids), extent)
        self.symbols[var] = element
        if proved:
            self.proved.add(var)
        return Index.of(var)


@dataclass(eq=False)
class Call:
    """A step that is no kernel: a library call, a check, or control flow."""

    time: float
    op: ten.Primitive
    operands: list[Array]
    results: list[Array]
    seeds: list[Sketch] = field(default_factory=list)
    """The copies that fill those results which the step then changes in place, such as a loop's carries."""
    handler: Handler | None = None
    """What runs on failure. Its inputs are the last of the operands."""


def axes_over(shape: Shape, order: Order = Order.PARALLEL, first_id: int = 0) -> list[Axis]:
    return [Axis(Var(id, size), order) for id, size in enumerate(shape, first_id)]


def indices_of(axes: list[Axis]) -> Indices:
    return tuple(Index.of(axis.var) for axis in axes)


def copy_sketch(time: float, source: Array, target: Array, location: LocationAttr) -> Sketch:
    axes = axes_over(source.type.shape)
    sketch = Sketch(time, target, axes, indices_of(axes), location)
    sketch.root = Element(sketch, sketch.indices, source.type.dtype)
    sketch.root.read(source)
    return sketch
