"""Walks a function backwards, asking each value for the elements that later sketches want of it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray
from xdsl.ir import Block, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from tenfold.dialects import ten
from tenfold.dialects.kernel import Index, Var
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.ten.regions import returned
from tenfold.dialects.types import Shape, array_type, dense_strides, type_of
from tenfold.passes.fusion.control import ties
from tenfold.passes.fusion.products import fills_tiles, geometry, operand_indices
from tenfold.passes.fusion.ranges import selects_a_range
from tenfold.passes.fusion.recomputation import INLINABLE, Recomputation
from tenfold.passes.fusion.sketches import (
    Array,
    Axis,
    Buffer,
    Call,
    Element,
    Indices,
    Order,
    Role,
    Sketch,
    axes_over,
    indices_of,
)
from tenfold.passes.fusion.views import aligned, as_index, viewed_indices, window_indices
from tenfold.passes.integer_analysis import IntegerAnalysis


@dataclass
class Inlined:
    arrays: dict[SSAValue, Array]
    steps: list[Sketch | Call]


def inline(block: Block, integers: IntegerAnalysis) -> Inlined:
    return _Inliner(block, integers).run()


class _Inliner:
    def __init__(self, block: Block, integers: IntegerAnalysis) -> None:
        self.block, self.integers = block, integers
        self.times = {op: time for time, op in enumerate(block.ops)}
        self.recomputation = Recomputation(block, self.times)
        self.wanted: dict[SSAValue, list[Element]] = defaultdict(list)
        self.arrays: dict[SSAValue, Array] = {}

    def run(self) -> Inlined:
        for result in returned(self.block):
            self.stored(result, until=math.inf)
        steps: list[Sketch | Call] = []
        for op in reversed(self.block.ops):
            if isinstance(op, ten.Primitive):
                steps += reversed(self.visit(op))
        for argument in self.block.args:
            self.serve_from_memory(argument)
        return Inlined(self.arrays, steps[::-1])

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

    def visit(self, op: ten.Primitive) -> list[Sketch | Call]:
        """Settle the elements wanted of `op`, and give the steps that store its results, if any."""
        if not op.has_effect and not any(r in self.arrays or r in self.wanted for r in op.results):
            return []
        if isinstance(op, ten.LibraryOp | ten.CheckOp):
            operands = [self.stored(operand, until=self.times[op]) for operand in op.operands]
            return [Call(self.times[op], op, operands, list(map(self.serve_from_memory, op.results)))]
        if isinstance(op, ten.WhileOp | ten.CondOp):
            return [self.control(op)]
        if isinstance(op, ten.RegionOp):
            raise DiagnosticException(f"{op.name} must be expanded or legalized before fusion")
        if isinstance(op, ten.ConstantOp):
            self.constant(op)
            return []
        inlinable = isinstance(op, INLINABLE) and op.result not in self.arrays
        if inlinable and not self.recomputation.should_store(op, self.wanted[op.result]):
            for element in self.wanted.pop(op.result):
                self.expand(op, element)
            return []
        target = self.serve_from_memory(op.result)
        return list(self.sketches(op, target)) if target.type.size else []

    def control(self, op: ten.WhileOp | ten.CondOp) -> Call:
        """Only untied arguments are operands. The selector comes first: for a loop, among the results."""
        (selector, *arguments), tied, time = op.operands, ties(op), self.times[op]
        results = list(map(self.serve_from_memory, op.results))
        starts = [(results[result], arguments[argument]) for result, argument in tied.items()]
        operands = [x for position, x in enumerate(arguments) if position not in tied.values()]
        if isinstance(op, ten.WhileOp):
            results.insert(0, flag := Array.temporary(type_of(selector)))
            starts.append((flag, selector))
        else:
            operands.insert(0, selector)
        seeds = [self.copy(op, value, target) for target, value in starts if target.type.size]
        return Call(time, op, [self.stored(x, until=time) for x in operands], results, seeds)

    def constant(self, op: ten.ConstantOp) -> None:
        literal = op.value
        if literal.bits and literal.bits == literal.bits[: literal.array.itemsize] * literal.array.size:
            for element in self.wanted.pop(op.result, ()):
                _make_constant(element, literal.array.flat[:1].reshape(()))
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

    # The sketches of stored values

    def sketch(self, op: ten.Primitive, target: Array, axes: list[Axis]) -> Sketch:
        kept = [axis for axis in axes if axis.order is not Order.REDUCED]
        return Sketch(self.times[op], target, axes, indices_of(kept), op.location)

    def sketches(self, op: ten.Primitive, target: Array) -> list[Sketch]:
        match op:
            case ten.ReduceOp():
                return [self.reduction(op, target, op.axes, op.combine)]
            case ten.ArgReduceOp():
                (combine,) = (name for name, finds in ARG_COMBINES.items() if finds == op.combine)
                return [self.reduction(op, target, (op.axis,), combine)]
            case ten.ContractOp():
                return self.matrix_product(op, target) if fills_tiles(op) else [self.contraction(op, target)]
            case ten.CumulativeOp():
                return self.cumulative(op, target)
            case ten.ConcatenateOp():
                return self.concatenation(op, target)
            case ten.UpdateOp() | ten.ScatterOp():
                return self.overwrite(op, target)
        sketch = self.sketch(op, target, axes_over(target.type.shape))
        sketch.root = Element(sketch, sketch.indices, target.type.dtype)
        self.expand(op, sketch.root)
        return [sketch]

    def copy(self, op: ten.Primitive, value: SSAValue, target: Array) -> Sketch:
        sketch = self.sketch(op, target, axes_over(target.type.shape))
        sketch.is_copy, sketch.root = True, self.want(sketch, value, sketch.indices)
        return sketch

    def filled(self, op: ten.Primitive, target: Array, combine: str) -> Sketch:
        """The result of reducing nothing."""
        sketch = self.sketch(op, target, axes_over(target.type.shape))
        sketch.root = Element(sketch, sketch.indices, target.type.dtype)
        _make_constant(sketch.root, identity(combine, target.type.dtype))
        return sketch

    def reduction(self, op: ten.Primitive, target: Array, reduced: Shape, combine: str) -> Sketch:
        x = op.operands[0]
        if not type_of(x).size:
            return self.filled(op, target, combine)
        axes = [
            Axis(Var(axis, size), Order.REDUCED if axis in reduced else Order.PARALLEL)
            for axis, size in enumerate(type_of(x).shape)
        ]
        sketch = self.sketch(op, target, axes)
        sketch.combine, sketch.root = combine, self.want(sketch, x, indices_of(axes))
        return sketch

    def contraction(self, op: ten.ContractOp, target: Array) -> Sketch:
        sizes = geometry(op)
        if 0 in sizes.depth:
            return self.filled(op, target, "add")
        summed = axes_over(sizes.depth, Order.REDUCED, target.type.ndim)
        sketch = self.sketch(op, target, axes_over(target.type.shape) + summed)
        batch, free = sketch.indices[: len(sizes.batch)], sketch.indices[len(sizes.batch) :]
        factors = [
            self.want(sketch, op.operands[side], operand_indices(op, side, batch, own, indices_of(summed)), 1)
            for side, own in enumerate((free[: len(sizes.rows)], free[len(sizes.rows) :]))
        ]
        sketch.combine, sketch.root = ADD_PRODUCTS, _combined(sketch, "multiply", factors)
        return sketch

    def matrix_product(self, op: ten.ContractOp, target: Array) -> list[Sketch]:
        sizes = geometry(op)
        flat = axes_over(tuple(map(math.prod, sizes)))
        batch, rows, columns, depth = (Index.of(a.var).digits(n) for a, n in zip(flat, sizes, strict=True))

        def factor(side: int, axes: list[Axis], free: Indices) -> Sketch:
            dtype = type_of(op.operands[side]).dtype
            copy = Array.temporary(array_type([axis.var.extent for axis in axes], dtype))
            sketch = self.sketch(op, copy, axes)
            sketch.is_copy = True
            sketch.root = self.want(sketch, op.operands[side], operand_indices(op, side, batch, free, depth))
            return sketch

        product = Sketch(self.times[op], target, flat[:3], batch + rows + columns, op.location)
        product.factors = (
            factor(0, [flat[0], flat[1], flat[3]], rows),
            factor(1, [flat[0], flat[3], flat[2]], columns),
        )
        return [product]

    def cumulative(self, op: ten.CumulativeOp, target: Array) -> list[Sketch]:
        """Copy the first slice, then combine each later one with the result before it."""
        axes = axes_over(target.type.shape)
        before, after, length = axes[: op.axis], axes[op.axis + 1 :], target.type.shape[op.axis]
        first = self.sketch(op, target, [*before, Axis(Var(op.axis, 1), Order.PARALLEL), *after])
        first.root = self.want(first, op.operands[0], first.indices)
        if length == 1:
            return [first]
        rest = self.sketch(op, target, [*before, Axis(Var(op.axis, length - 1), Order.SEQUENTIAL), *after])
        previous = Element(rest, rest.indices, target.type.dtype, source=target)
        rest.indices = _shifted(rest.indices, op.axis, 1)
        rest.root = _combined(rest, op.combine, [previous, self.want(rest, op.operands[0], rest.indices, 1)])
        return [first, rest]

    def concatenation(self, op: ten.ConcatenateOp, target: Array) -> list[Sketch]:
        sketches, start = [], 0
        for piece in op.operands:
            if type_of(piece).size:
                sketches.append(sketch := self.sketch(op, target, axes_over(type_of(piece).shape)))
                sketch.root = self.want(sketch, piece, sketch.indices)
                sketch.indices = _shifted(sketch.indices, op.axis, start)
                start += type_of(piece).shape[op.axis]
        return sketches

    def overwrite(self, op: ten.UpdateOp | ten.ScatterOp, target: Array) -> list[Sketch]:
        """Copy the whole, then write the part. Placement removes the copy where it can."""
        whole, new, *indices = op.operands
        copy = self.copy(op, whole, target)
        if not type_of(new).size:
            return [copy]
        axes = axes_over(type_of(new).shape)
        if isinstance(op, ten.ScatterOp):
            cut = len(axes) - (target.type.ndim - len(indices))
            axes[:cut] = (Axis(axis.var, Order.SEQUENTIAL) for axis in axes[:cut])
        copy.window = part = self.sketch(op, target, axes)
        part.root = self.want(part, new, part.indices)
        if isinstance(op, ten.UpdateOp):
            clamp = partial(self.clamped, part, 0)
            part.indices = window_indices(op, type_of(new).shape, part.indices, clamp)
        else:
            part.indices = self.addressed(part, 0, whole, indices, part.indices)
            part.accumulate = op.combine
        return [copy]


def _make_constant(element: Element, scalar: NDArray[Any]) -> None:
    element.op, element.parameters = ten.ConstantOp, {"value": ten.Literal(scalar)}


def _combined(sketch: Sketch, function: str, operands: list[Element]) -> Element:
    return Element(sketch, (), operands[0].dtype, op=ten.ELEMENTWISE[function], operands=operands)


def _shifted(indices: Indices, axis: int, by: int) -> Indices:
    return (*indices[:axis], indices[axis] + by, *indices[axis + 1 :])
