"""The elements that sketches want of each value, and how an inlined op passes them on to its operands."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from xdsl.ir import SSAValue

from tenfold.dialects import ten
from tenfold.dialects.kernel import Index
from tenfold.dialects.types import dense_strides, type_of
from tenfold.passes.fusion.sketches import (
    Array,
    Buffer,
    Element,
    Indices,
    Role,
    Sketch,
)
from tenfold.passes.fusion.views import aligned, as_index, viewed_indices
from tenfold.passes.integer_analysis import IntegerAnalysis
from tenfold.passes.masks import selects_a_range


class Demands:
    def __init__(self, integers: IntegerAnalysis) -> None:
        self.integers = integers
        self.wanted: dict[SSAValue, list[Element]] = defaultdict(list)
        self.arrays: dict[SSAValue, Array] = {}
        """The values that are in memory."""

    def stored(self, value: SSAValue, until: float = -1) -> Array:
        if value not in self.arrays:
            self.arrays[value] = Array.temporary(type_of(value))
        self.arrays[value].last_use = max(self.arrays[value].last_use, until)
        return self.arrays[value]

    def serve_from_memory(self, value: SSAValue) -> Array:
        array = self.stored(value)
        for element in self.wanted.pop(value, ()):
            element.read(array)
        return array

    def want(
        self, sketch: Sketch, value: SSAValue, indices: Indices, depth: int = 0, in_range: bool = False
    ) -> Element:
        element = sketch.wanted.get((value, indices))
        if element is None:
            element = sketch.wanted[value, indices] = Element(sketch, indices, type_of(value).dtype)
            element.in_range = True
            self.wanted[value].append(element)
        element.depth, element.in_range = max(element.depth, depth), element.in_range and in_range
        return element

    def clamped(self, sketch: Sketch, depth: int, value: SSAValue, extent: int, at: Indices = ()) -> Index:
        """An element of `value` as an index below `extent`."""
        at = aligned(at, type_of(value).shape)
        if extent == 1:
            return Index()
        if (known := as_index(value, at)) is not None and known.low >= 0 and known.high < extent:
            return known
        element = self.want(sketch, value, at, depth + 1)
        return sketch.symbol(element, extent, proved=self.integers.lies_below(value, extent))

    def constant(self, op: ten.ConstantOp) -> None:
        literal = op.value
        if literal.bits and literal.bits == literal.bits[: literal.array.itemsize] * literal.array.size:
            for element in self.wanted.pop(op.result, ()):
                element.make_constant(literal.array.flat[:1].reshape(()))
        buffer = Buffer(literal.type, Role.CONSTANT, dense_strides(literal.type.shape), literal)
        self.serve_from_memory(op.result).buffer = buffer

    def expand(self, op: ten.Primitive, element: Element) -> None:
        """Express an element of an inlinable op through elements of its operands."""
        sketch, at, depth = element.sketch, element.indices, element.depth
        element.location, in_range = op.location, element.in_range or selects_a_range(op)
        match op:
            case ten.IotaOp():
                element.position = at[0]
            case ten.ViewOp():
                at = viewed_indices(op, at, partial(self.clamped, sketch, depth))
                element.same_as = self.want(sketch, op.operands[0], at, depth, in_range)
            case ten.GatherOp():
                at = self.addressed(sketch, depth, op.operands[0], op.operands[1:], at)
                element.same_as = self.want(sketch, op.operands[0], at, depth + 1, in_range)
            case _:
                element.op, element.parameters = type(op), op.parameters
                element.operands = [
                    self.want(sketch, x, aligned(at, type_of(x).shape), depth + 1, in_range)
                    for x in op.operands
                ]

    def addressed(
        self, sketch: Sketch, depth: int, x: SSAValue, indices: Sequence[SSAValue], at: Indices
    ) -> Indices:
        """Where in `x` a gather or scatter finds its element `at`."""
        shape = type_of(x).shape
        cut = len(at) - (len(shape) - len(indices))
        leading = (self.clamped(sketch, depth, i, n, at[:cut]) for i, n in zip(indices, shape, strict=False))
        return (*leading, *at[cut:])
