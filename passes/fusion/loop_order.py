"""Shapes one stage's loops to suit the memory that it touches."""

import math
from collections.abc import Sequence

from tenfold.dialects.kernel import Index, Var
from tenfold.passes.fusion.sketches import Axis, Order
from tenfold.passes.fusion.stages import Stage


def normalized(stage: Stage) -> Stage:
    """Split loops until no offset divides, order them by stride, and merge those that run on contiguously."""
    stage = stage.over(stage.axes)
    while (split := _split_at_a_division(stage)) is not None:
        stage = split
    stage = stage.over(ordered(stage.axes, [access.offset for access in stage.accesses]))
    for depth in reversed(range(len(stage.axes) - 1)):
        stage = _merged(stage, depth)
    return stage


def _split_at_a_division(stage: Stage) -> Stage | None:
    for index in stage.indices:
        for division in index.divisions():
            for depth, (var, _) in enumerate(stage.axes):
                coefficient = abs(division.numerator.coefficient(var))
                if not coefficient or division.divisor % coefficient or not stage.can_split(depth):
                    continue
                inner = division.divisor // coefficient
                if 1 < inner < var.extent and var.extent % inner == 0:
                    return stage.split(depth, var.extent // inner)
    return None


def ordered(axes: Sequence[Axis], offsets: Sequence[Index]) -> list[Axis]:
    """Long strides outside and reduced axes inside. Each access votes, by how much memory it touches."""
    votes = [
        (
            {axis.var: abs(offset.stride(axis.var)) for axis in axes},
            math.prod(v.extent for v in offset.variables),
        )
        for offset in offsets
    ]

    def belongs_outside(a: Axis, b: Axis) -> bool:
        if Order.REDUCED in (a.order, b.order) and a.order is not b.order:
            return b.order is Order.REDUCED
        if a.order is b.order is Order.SEQUENTIAL:
            return False
        both = [
            (strides[a.var] - strides[b.var], weight)
            for strides, weight in votes
            if strides[a.var] * strides[b.var]
        ]
        return sum(weight * ((gap > 0) - (gap < 0)) for gap, weight in both) > 0

    result: list[Axis] = []
    for axis in axes:
        position = len(result)
        while position and belongs_outside(axis, result[position - 1]):
            position -= 1
        result.insert(position, axis)
    return result


def _merged(stage: Stage, depth: int) -> Stage:
    outer, inner = stage.axes[depth : depth + 2]
    expressions = [*stage.indices, *(d.numerator for index in stage.indices for d in index.divisions())]
    contiguous = all(
        e.coefficient(outer.var) == e.coefficient(inner.var) * inner.var.extent for e in expressions
    )
    if outer.order is not inner.order or not contiguous:
        return stage
    both = Var(-1, outer.var.extent * inner.var.extent)
    axes = (*stage.axes[:depth], Axis(both, outer.order), *stage.axes[depth + 2 :])
    return stage.over(axes, {outer.var: Index(), inner.var: Index.of(both)})
