"""The elements that consumers want of each value, and how an inlined op passes them on to its operands."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from xdsl.ir import SSAValue

from tenfold.dialects import loop, ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import provably
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.nests import (
    Indices,
)
from tenfold.dialects.types import type_of
from tenfold.passes.integer_analysis import IntegerAnalysis
from tenfold.passes.lower.producers.consumers import Consumer, Element
from tenfold.passes.lower.producers.views import aligned, as_index, viewed_indices


class Demands:
    def __init__(
        self, integers: IntegerAnalysis, arguments: Mapping[SSAValue, Buffer], symbol_ids: Iterator[int]
    ) -> None:
        self.integers, self.symbol_ids = integers, symbol_ids
        self.wanted: dict[SSAValue, list[Element]] = defaultdict(list)
        self.buffers = dict(arguments)
        """The values that are materialized."""

    def materialize(self, value: SSAValue) -> Buffer:
        if value not in self.buffers:
            if isinstance(op := value.owner, ten.ConstantOp):
                self.buffers[value] = loop.ConstantOp.holding(op.value)
            else:
                self.buffers[value] = loop.AllocOp.of(type_of(value))
        return self.buffers[value]

    def serve_from_memory(self, value: SSAValue) -> Buffer:
        buffer = self.materialize(value)
        for element in self.wanted.pop(value, ()):
            element.source = buffer
        return buffer

    def want(self, consumer: Consumer, value: SSAValue, indices: Indices, depth: int = 0) -> Element:
        element = consumer.wanted.get((value, indices))
        if element is None:
            element = consumer.wanted[value, indices] = Element(consumer, indices, type_of(value).dtype)
            self.wanted[value].append(element)
        element.depth = max(element.depth, depth)
        return element

    def clamped(
        self, consumer: Consumer, depth: int, value: SSAValue, extent: int, at: Indices = ()
    ) -> Index:
        """An element of `value` as an index below `extent`."""
        at = aligned(at, type_of(value).shape)
        if extent == 1:
            return Index()
        if (
            (known := as_index(value, at)) is not None
            and known.bounds.low >= 0
            and provably(known.high, "<", extent)
        ):
            return known
        element = self.want(consumer, value, at, depth + 1)
        for var, clamped in consumer.symbols.items():
            if clamped is element and var.extent == extent:
                return Index.of(var)
        consumer.symbols[var := Var(next(self.symbol_ids), extent)] = element
        if self.integers.lies_below(value, extent):
            consumer.proved.add(var)
        return Index.of(var)

    def constant(self, op: ten.ConstantOp) -> None:
        literal = op.value
        if literal.bits and literal.bits == literal.bits[: literal.array.itemsize] * literal.array.size:
            for element in self.wanted.pop(op.result, ()):
                element.make_constant(literal.array.flat[:1].reshape(()))
        else:
            self.serve_from_memory(op.result)

    def expand(self, op: ten.Primitive, element: Element) -> None:
        """Express an element of an inlinable op through elements of its operands."""
        consumer, at, depth = element.consumer, element.indices, element.depth
        element.location = op.location
        match op:
            case ten.IotaOp():
                element.position = at[0]
            case ten.SizeOp():
                element.position = Index.of(op.value)
            case ten.ViewOp():
                at = viewed_indices(op, at, partial(self.clamped, consumer, depth))
                element.same_as = self.want(consumer, op.operands[0], at, depth)
            case ten.GatherOp():
                at = self.addressed(consumer, depth, op.operands[0], op.operands[1:], at)
                element.same_as = self.want(consumer, op.operands[0], at, depth + 1)
            case _:
                element.op, element.parameters = type(op), op.parameters
                element.operands = [
                    self.want(consumer, x, aligned(at, type_of(x).shape), depth + 1) for x in op.operands
                ]

    def addressed(
        self, consumer: Consumer, depth: int, x: SSAValue, indices: Sequence[SSAValue], at: Indices
    ) -> Indices:
        """Where in `x` a gather or scatter finds its element `at`."""
        shape = type_of(x).shape
        cut = len(at) - (len(shape) - len(indices))
        leading = (
            self.clamped(consumer, depth, i, n, at[:cut]) for i, n in zip(indices, shape, strict=False)
        )
        return (*leading, *at[cut:])
