"""A `loop.generic` under construction, into which producers are still being fused."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import SSAValue

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.dtypes import INDEX, DType
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.nests import (
    Axis,
    GenericNest,
    Indices,
    Node,
    symbols_in,
)
from tenfold.passes.lower.producers.handlers import Handler


@dataclass(eq=False)
class Element:
    """One element of a value, demanded by a consumer. It ends as a load, a position, an alias or an op."""

    consumer: Consumer
    indices: Indices
    dtype: DType
    depth: int = 0
    """How many fused operations lie between this and the consumer's root."""

    source: Buffer | None = None
    position: Index | None = None
    same_as: Element | None = None
    op: type[ten.Primitive] | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    operands: list[Element] = field(default_factory=list)
    location: LocationAttr | None = None

    def make_constant(self, scalar: NDArray[Any]) -> None:
        self.op, self.parameters = ten.ConstantOp, {"value": ten.Literal(scalar)}


@dataclass(eq=False)
class Consumer:
    """`target[indices] = root` for all values of the axes. The fields that it shares are `GenericNest`'s."""

    time: int
    target: Buffer
    axes: list[Axis]
    indices: Indices
    location: LocationAttr
    combine: str | None = None
    accumulate: str | None = None
    purpose: str | None = None
    root: Element = field(init=False)
    is_copy: bool = False
    """Whether a later pass may remove it, if its root turns out to be in memory already."""
    is_piece: bool = False
    """Whether it fills one part of a concatenation."""
    symbols: dict[Var, Element] = field(default_factory=dict)
    proved: set[Var] = field(default_factory=set)
    """The symbols that are in range without clamping."""
    wanted: dict[tuple[SSAValue, Indices], Element] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """With symbolic sizes at their hints."""
        return hint(math.prod(axis.var.extent for axis in self.axes))

    def nest(self) -> GenericNest:
        """The finished nest, once each element is settled."""
        nodes: list[Node] = []
        slots: list[tuple[Buffer | None, Indices]] = [(self.target, self.indices)]
        numbers: dict[Element | Var, int] = {}

        def define(symbol: Var) -> None:
            if symbol not in numbers:
                value, proved = number(self.symbols[symbol]), {"proved": symbol in self.proved}
                numbers[symbol] = len(nodes)
                nodes.append(Node(kernel.ClampOp, INDEX, self.location, (value,), proved, symbol=symbol))

        def access(buffer: Buffer | None, indices: Indices, dtype: DType) -> Node:
            for symbol in symbols_in(indices) if self.symbols else ():
                define(symbol)
            slots.append((buffer, indices))
            op = kernel.PositionOp if buffer is None else kernel.LoadOp
            return Node(op, dtype, self.location, slot=len(slots) - 1)

        def number(element: Element) -> int:
            while element.same_as is not None:
                element = element.same_as
            if element not in numbers:
                if element.source is not None:
                    node = access(element.source, element.indices, element.dtype)
                elif element.position is not None:
                    node = access(None, (element.position,), INDEX)
                else:
                    assert element.op is not None
                    operands, location = (
                        tuple(map(number, element.operands)),
                        element.location or self.location,
                    )
                    node = Node(element.op, element.dtype, location, operands, element.parameters)
                numbers[element] = len(nodes)
                nodes.append(node)
            return numbers[element]

        for symbol in self.symbols:
            define(symbol)
        root = number(self.root)
        buffers, indices = zip(*slots, strict=True)
        return GenericNest(
            tuple(self.axes), tuple(nodes), root, indices, buffers, self.location, self.combine,
            accumulate=self.accumulate, purpose=self.purpose,
        )  # fmt: skip


@dataclass(eq=False)
class OpaqueStep:
    """An op that nothing fuses into: a library call, a check, or control flow."""

    op: ten.Primitive
    ins: list[Buffer]
    outs: list[Buffer]
    handler: Handler | None = None
    """What runs on failure. Its inputs are the last of the `ins`."""
