"""How each family of primitives is written as loop nests, where its result is materialized."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from xdsl.ir import Operation, SSAValue

from tenfold.dialects import kernel, loop, ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import greatest, least, provably
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.nests import (
    FIRST_SYMBOL,
    Axis,
    GenericNest,
    Indices,
    IteratorType,
    Node,
    axes_over,
    indices_of,
)
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import Shape, array_type, dense_strides, type_of
from tenfold.passes.contractions import fills_tiles, geometry
from tenfold.passes.lower.producers.consumers import Consumer, Element, OpaqueStep
from tenfold.passes.lower.producers.control import ties
from tenfold.passes.lower.producers.demands import Demands
from tenfold.passes.lower.producers.views import window_indices

Definition: TypeAlias = Consumer | GenericNest | OpaqueStep


class Definitions:
    def __init__(self, demands: Demands, times: dict[Operation, int]) -> None:
        self.demands, self.times = demands, times

    def control(self, op: ten.WhileOp | ten.CondOp) -> list[Definition]:
        """Only untied arguments are operands. The selector comes first: for a loop, among the results."""
        (selector, *arguments), tied = op.operands, ties(op)
        results = list(map(self.demands.serve_from_memory, op.results))
        starts = [(results[result], arguments[argument]) for result, argument in tied.items()]
        operands = [x for position, x in enumerate(arguments) if position not in tied.values()]
        if isinstance(op, ten.WhileOp):
            results.insert(0, flag := loop.AllocOp.of(type_of(selector)))
            starts.append((flag, selector))
        else:
            operands.insert(0, selector)
        seeds = [self.copy(op, value, target, "init") for target, value in starts if target.type.size]
        return [*seeds, OpaqueStep(op, list(map(self.demands.materialize, operands)), results)]

    def consumer(self, op: ten.Primitive, target: Buffer, axes: list[Axis]) -> Consumer:
        kept = [axis for axis in axes if axis.iterator is not IteratorType.REDUCTION]
        return Consumer(self.times[op], target, axes, indices_of(kept), op.location)

    def define(self, op: ten.Primitive, target: Buffer) -> Sequence[Definition]:
        match op:
            case ten.ReduceOp():
                return [self.reduction(op, target, op.axes, op.combine)]
            case ten.ArgReduceOp():
                (combine,) = (name for name, finds in ARG_COMBINES.items() if finds == op.combine)
                return [self.reduction(op, target, (op.axis,), combine)]
            case ten.ContractOp():
                return self.matmul(op, target) if fills_tiles(op) else [self.contraction(op, target)]
            case ten.CumulativeOp():
                return self.cumulative(op, target)
            case ten.ConcatenateOp():
                return self.concatenation(op, target)
            case ten.UpdateOp() | ten.ScatterOp():
                return self.overwrite(op, target)
        consumer = self.consumer(op, target, axes_over(target.type.shape))
        consumer.root = Element(consumer, consumer.indices, target.type.dtype)
        self.demands.expand(op, consumer.root)
        return [consumer]

    def copy(self, op: ten.Primitive, value: SSAValue, target: Buffer, purpose: str) -> Consumer:
        consumer = self.consumer(op, target, axes_over(target.type.shape))
        consumer.purpose = purpose
        consumer.is_copy, consumer.root = True, self.demands.want(consumer, value, consumer.indices)
        return consumer

    def filled(self, op: ten.Primitive, target: Buffer, combine: str) -> Consumer:
        """The result of reducing nothing."""
        consumer = self.consumer(op, target, axes_over(target.type.shape))
        consumer.root = Element(consumer, consumer.indices, target.type.dtype)
        consumer.root.make_constant(identity(combine, target.type.dtype))
        return consumer

    def reduction(self, op: ten.Primitive, target: Buffer, reduced: Shape, combine: str) -> Consumer:
        x = op.operands[0]
        if not type_of(x).size:
            return self.filled(op, target, combine)
        axes = [
            Axis(Var(axis, size), IteratorType.REDUCTION if axis in reduced else IteratorType.PARALLEL)
            for axis, size in enumerate(type_of(x).shape)
        ]
        consumer = self.consumer(op, target, axes)
        consumer.combine, consumer.root = combine, self.demands.want(consumer, x, indices_of(axes))
        return consumer

    def contraction(self, op: ten.ContractOp, target: Buffer) -> Consumer:
        sizes = geometry(op)
        if 0 in sizes.depth:
            return self.filled(op, target, "add")
        summed = axes_over(sizes.depth, IteratorType.REDUCTION, target.type.ndim)
        consumer = self.consumer(op, target, axes_over(target.type.shape) + summed)
        batch, free = consumer.indices[: len(sizes.batch)], consumer.indices[len(sizes.batch) :]
        factors = [
            self.demands.want(
                consumer, op.operands[side], _operand_indices(op, side, batch, own, indices_of(summed)), 1
            )
            for side, own in enumerate((free[: len(sizes.rows)], free[len(sizes.rows) :]))
        ]
        if op.guard is not None:
            factors[1 - op.guard] = _guarded(consumer, factors[1 - op.guard], factors[op.guard])
        consumer.combine, consumer.root = ADD_PRODUCTS, _combined(consumer, "multiply", factors)
        return consumer

    def matmul(self, op: ten.ContractOp, target: Buffer) -> list[Definition]:
        sizes = geometry(op)
        flat = axes_over(tuple(map(math.prod, sizes)))
        batch, rows, columns, depth = (Index.of(a.var).digits(n) for a, n in zip(flat, sizes, strict=True))

        def factor(side: int, axes: list[Axis], free: Indices) -> Consumer:
            dtype = type_of(op.operands[side]).dtype
            copy = loop.AllocOp.of(array_type([axis.var.extent for axis in axes], dtype))
            consumer = self.consumer(op, copy, axes)
            consumer.is_copy, consumer.purpose = True, "pack"
            consumer.root = self.demands.want(
                consumer, op.operands[side], _operand_indices(op, side, batch, free, depth)
            )
            return consumer

        left = factor(0, [flat[0], flat[1], flat[3]], rows)
        right = factor(1, [flat[0], flat[3], flat[2]], columns)
        product = GenericNest(
            tuple(flat[:3]),
            (Node(kernel.MatmulOp, target.type.dtype, op.location, (), {"guard": op.guard}),),
            0,
            (batch + rows + columns, left.indices, right.indices),
            (target, left.target, right.target),
            op.location,
            depth=flat[3].var.extent,
            depth_shape=sizes.depth,
        )
        return [left, right, product]

    def cumulative(self, op: ten.CumulativeOp, target: Buffer) -> list[Consumer]:
        """Copy the first slice, then combine each later one with the result before it."""
        axes = axes_over(target.type.shape)
        before, after, length = axes[: op.axis], axes[op.axis + 1 :], target.type.shape[op.axis]
        first = self.consumer(
            op, target, [*before, Axis(Var(op.axis, least(1, length)), IteratorType.PARALLEL), *after]
        )
        first.root = self.demands.want(first, op.operands[0], first.indices)
        if provably(length, "<=", 1):
            return [first]
        rest = self.consumer(
            op,
            target,
            [*before, Axis(Var(op.axis, greatest(0, length - 1)), IteratorType.SEQUENTIAL), *after],
        )
        previous = Element(rest, rest.indices, target.type.dtype, source=target)
        rest.indices = _shifted(rest.indices, op.axis, 1)
        rest.root = _combined(
            rest, op.combine, [previous, self.demands.want(rest, op.operands[0], rest.indices, 1)]
        )
        return [first, rest]

    def concatenation(self, op: ten.ConcatenateOp, target: Buffer) -> list[Consumer]:
        consumers, start = [], 0
        for piece in op.operands:
            if type_of(piece).size:
                consumers.append(consumer := self.consumer(op, target, axes_over(type_of(piece).shape)))
                consumer.is_piece, consumer.root = True, self.demands.want(consumer, piece, consumer.indices)
                consumer.indices = _shifted(consumer.indices, op.axis, start)
                start += type_of(piece).shape[op.axis]
        return consumers

    def overwrite(self, op: ten.UpdateOp | ten.ScatterOp, target: Buffer) -> list[Consumer]:
        """Copy the whole, then write the part. Bufferization removes the copy where it can."""
        whole, new, *indices = op.operands
        copy = self.copy(op, whole, target, "init")
        if not type_of(new).size:
            return [copy]
        part = self.consumer(op, target, axes_over(type_of(new).shape))
        part.root = self.demands.want(part, new, part.indices)
        if isinstance(op, ten.UpdateOp):
            clamp = partial(self.demands.clamped, part, 0)
            part.indices = window_indices(op, type_of(new).shape, part.indices, clamp)
        else:
            part.indices = self.demands.addressed(part, 0, whole, indices, part.indices)
            part.accumulate = op.combine
            # Steps may collide, except along an axis that by itself decides one of the target's indices.
            lone = (at.terms.items() for at in part.indices if at.is_linear and len(at.terms) == 1)
            apart = {var for ((var, step),) in lone if provably(step, "!=", 0)}
            # Nor do they where the indices only spell out a window of the reshaped target.
            offset = Index.dot(part.indices, dense_strides(target.type.shape))
            if all(var.id < FIRST_SYMBOL for var in offset.variables) and offset.is_one_to_one():
                apart |= offset.variables
            part.axes = [
                a if Index.of(a.var).variables <= apart else Axis(a.var, IteratorType.SEQUENTIAL)
                for a in part.axes
            ]
        return [copy, part]


def _combined(consumer: Consumer, function: str, operands: list[Element]) -> Element:
    return Element(consumer, (), operands[0].dtype, op=ten.ELEMENTWISE[function], operands=operands)


def _guarded(consumer: Consumer, factor: Element, guard: Element) -> Element:
    """`factor`, or zero where `guard` is. The product stays a product, and so a fused multiply-add."""
    zero = Element(consumer, (), factor.dtype)
    zero.make_constant(np.zeros((), factor.dtype))
    counts = Element(consumer, (), np.dtype(bool), op=ten.ELEMENTWISE["not_equal"], operands=[guard, zero])
    return Element(consumer, (), factor.dtype, op=ten.SelectOp, operands=[counts, factor, zero])


def _shifted(indices: Indices, axis: int, by: int) -> Indices:
    return (*indices[:axis], indices[axis] + by, *indices[axis + 1 :])


def _operand_indices(op: ten.ContractOp, side: int, batch: Indices, free: Indices, depth: Indices) -> Indices:
    ndim = type_of(op.operands[side]).ndim
    axes = [pair[side] for pair in op.batch + op.over] + list(op.free_axes(ndim, side, op.batch + op.over))
    placed = dict(zip(axes, batch + depth + free, strict=True))
    return tuple(placed[axis] for axis in range(ndim))
