"""The sketches that compute a stored value, for each family of primitives."""

import math
from functools import partial

import numpy as np
from xdsl.ir import Operation, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.kernel import Index, Var
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import Shape, array_type, dense_strides, type_of
from tenfold.passes.fusion.control import ties
from tenfold.passes.fusion.demands import Demands
from tenfold.passes.fusion.products import fills_tiles, geometry, operand_indices
from tenfold.passes.fusion.sketches import (
    FIRST_SYMBOL,
    Array,
    Axis,
    Call,
    Element,
    Indices,
    Order,
    Sketch,
    axes_over,
    indices_of,
)
from tenfold.passes.fusion.views import window_indices


class Sketcher:
    def __init__(self, demands: Demands, times: dict[Operation, int]) -> None:
        self.demands, self.times = demands, times

    def control(self, op: ten.WhileOp | ten.CondOp) -> Call:
        """Only untied arguments are operands. The selector comes first: for a loop, among the results."""
        (selector, *arguments), tied, time = op.operands, ties(op), self.times[op]
        results = list(map(self.demands.serve_from_memory, op.results))
        starts = [(results[result], arguments[argument]) for result, argument in tied.items()]
        operands = [x for position, x in enumerate(arguments) if position not in tied.values()]
        if isinstance(op, ten.WhileOp):
            results.insert(0, flag := Array.temporary(type_of(selector)))
            starts.append((flag, selector))
        else:
            operands.insert(0, selector)
        seeds = [self.copy(op, value, target) for target, value in starts if target.type.size]
        return Call(time, op, [self.demands.stored(x, until=time) for x in operands], results, seeds)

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
        self.demands.expand(op, sketch.root)
        return [sketch]

    def copy(self, op: ten.Primitive, value: SSAValue, target: Array) -> Sketch:
        sketch = self.sketch(op, target, axes_over(target.type.shape))
        sketch.is_copy, sketch.root = True, self.demands.want(sketch, value, sketch.indices)
        return sketch

    def filled(self, op: ten.Primitive, target: Array, combine: str) -> Sketch:
        """The result of reducing nothing."""
        sketch = self.sketch(op, target, axes_over(target.type.shape))
        sketch.root = Element(sketch, sketch.indices, target.type.dtype)
        sketch.root.make_constant(identity(combine, target.type.dtype))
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
        sketch.combine, sketch.root = combine, self.demands.want(sketch, x, indices_of(axes))
        return sketch

    def contraction(self, op: ten.ContractOp, target: Array) -> Sketch:
        sizes = geometry(op)
        if 0 in sizes.depth:
            return self.filled(op, target, "add")
        summed = axes_over(sizes.depth, Order.REDUCED, target.type.ndim)
        sketch = self.sketch(op, target, axes_over(target.type.shape) + summed)
        batch, free = sketch.indices[: len(sizes.batch)], sketch.indices[len(sizes.batch) :]
        factors = [
            self.demands.want(
                sketch, op.operands[side], operand_indices(op, side, batch, own, indices_of(summed)), 1
            )
            for side, own in enumerate((free[: len(sizes.rows)], free[len(sizes.rows) :]))
        ]
        if op.guard is not None:
            factors[1 - op.guard] = _guarded(sketch, factors[1 - op.guard], factors[op.guard])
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
            sketch.is_copy = sketch.is_factor = True
            sketch.root = self.demands.want(
                sketch, op.operands[side], operand_indices(op, side, batch, free, depth)
            )
            return sketch

        product = Sketch(self.times[op], target, flat[:3], batch + rows + columns, op.location)
        product.depth_shape, product.guard = sizes.depth, op.guard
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
        first.root = self.demands.want(first, op.operands[0], first.indices)
        if length == 1:
            return [first]
        rest = self.sketch(op, target, [*before, Axis(Var(op.axis, length - 1), Order.SEQUENTIAL), *after])
        previous = Element(rest, rest.indices, target.type.dtype, source=target)
        rest.indices = _shifted(rest.indices, op.axis, 1)
        rest.root = _combined(
            rest, op.combine, [previous, self.demands.want(rest, op.operands[0], rest.indices, 1)]
        )
        return [first, rest]

    def concatenation(self, op: ten.ConcatenateOp, target: Array) -> list[Sketch]:
        sketches, start = [], 0
        for piece in op.operands:
            if type_of(piece).size:
                sketches.append(sketch := self.sketch(op, target, axes_over(type_of(piece).shape)))
                sketch.is_piece, sketch.root = True, self.demands.want(sketch, piece, sketch.indices)
                sketch.indices = _shifted(sketch.indices, op.axis, start)
                start += type_of(piece).shape[op.axis]
        return sketches

    def overwrite(self, op: ten.UpdateOp | ten.ScatterOp, target: Array) -> list[Sketch]:
        """Copy the whole, then write the part. Placement removes the copy where it can."""
        whole, new, *indices = op.operands
        copy = self.copy(op, whole, target)
        if not type_of(new).size:
            return [copy]
        copy.window = part = self.sketch(op, target, axes_over(type_of(new).shape))
        part.root = self.demands.want(part, new, part.indices)
        if isinstance(op, ten.UpdateOp):
            clamp = partial(self.demands.clamped, part, 0)
            part.indices = window_indices(op, type_of(new).shape, part.indices, clamp)
        else:
            part.indices = self.demands.addressed(part, 0, whole, indices, part.indices)
            part.accumulate = op.combine
            # Steps may collide, except along an axis that by itself decides one of the target's indices.
            apart = {var for at in part.indices if at.is_linear and len(at.terms) == 1 for var in at.terms}
            # Nor do they where the indices only spell out a window of the reshaped target.
            offset = Index.dot(part.indices, dense_strides(target.type.shape))
            if all(var.id < FIRST_SYMBOL for var in offset.variables) and offset.is_one_to_one():
                apart |= offset.variables
            part.axes = [
                a if Index.of(a.var).variables <= apart else Axis(a.var, Order.SEQUENTIAL) for a in part.axes
            ]
        return [copy]


def _combined(sketch: Sketch, function: str, operands: list[Element]) -> Element:
    return Element(sketch, (), operands[0].dtype, op=ten.ELEMENTWISE[function], operands=operands)


def _guarded(sketch: Sketch, factor: Element, guard: Element) -> Element:
    """`factor`, or zero where `guard` is. The product stays a product, and so a fused multiply-add."""
    zero = Element(sketch, (), factor.dtype)
    zero.make_constant(np.zeros((), factor.dtype))
    counts = Element(sketch, (), np.dtype(bool), op=ten.ELEMENTWISE["not_equal"], operands=[guard, zero])
    return Element(sketch, (), factor.dtype, op=ten.SelectOp, operands=[counts, factor, zero])


def _shifted(indices: Indices, axis: int, by: int) -> Indices:
    return (*indices[:axis], indices[axis] + by, *indices[axis + 1 :])
