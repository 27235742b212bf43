"""Shapes one stage's loops to suit the memory that it touches."""

import math
from collections.abc import Sequence

from tenfold.dialects.kernel import Index, Var
from tenfold.passes.fusion.sketches import FIRST_SYMBOL, Axis, Order
from tenfold.passes.fusion.stages import Stage

_STORE_VOTES = 3
_FEW_STEPS = 8
_BAND_WIDTH = 1024


def normalized(stage: Stage) -> Stage:
    """Split loops until no offset divides, order them by stride, and merge those that run on contiguously."""
    stage = stage.over(stage.axes)
    while (split := _split_at_a_division(stage)) is not None:
        stage = split
    # A strided load can go through a transposed copy, which a strided store cannot: the store has more votes.
    votes = [stage.store] * (_STORE_VOTES if stage.is_elementwise else 1) + stage.loads
    return _merged(stage.over(ordered(stage.axes, [access.offset for access in votes])))


def tiled(stage: Stage) -> list[Stage]:
    """Bring a transposed operand's own axis next to the innermost loop, and keep that loop short.

    The two loops then cover a band that stays in cache.
    """
    if not stage.is_elementwise or len(stage.axes) < 2:
        return [stage]
    *outer, inner = stage.axes
    transposed = [x.offset for x in stage.loads if abs(x.offset.coefficient(inner.var)) >= _FEW_STEPS]
    own = (a for a in outer for x in transposed if x.coefficient(a.var) == 1 and a.var.extent >= _FEW_STEPS)
    if (along := next(own, None)) is None:
        return [stage]
    stage = stage.over([*(axis for axis in outer if axis != along), along, inner])
    var = stage.axes[-1].var
    if var.extent <= 2 * _BAND_WIDTH:
        return [stage]
    bands, leftover = divmod(var.extent, _BAND_WIDTH)
    whole = stage.restricted({var: range(bands * _BAND_WIDTH)}).split(var.id, bands)
    *others, along, band, inner = whole.axes
    rest = [stage.restricted({var: range(var.extent - leftover, var.extent)})] if leftover else []
    return [whole.over([*others, band, along, inner]), *rest]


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

    is_gathered = any(var.id >= FIRST_SYMBOL for offset in offsets for var in offset.variables)

    def belongs_outside(a: Axis, b: Axis) -> bool:
        if Order.REDUCED in (a.order, b.order) and a.order is not b.order:
            return b.order is Order.REDUCED
        if a.order is b.order is Order.SEQUENTIAL:
            return False
        if a.order is not b.order and not is_gathered:
            # A few running sums side by side stay in registers, if their own loop is the outer one.
            beside = a if a.order is Order.PARALLEL else b
            if beside.var.extent <= _FEW_STEPS:
                return beside is a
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


def _merged(stage: Stage) -> Stage:
    """Make one loop of each run of loops that every expression walks contiguously."""
    expressions = [*stage.indices, *(d.numerator for index in stage.indices for d in index.divisions())]

    def continues(outer: Axis, inner: Axis) -> bool:
        return outer.order is inner.order and all(
            e.coefficient(outer.var) == e.coefficient(inner.var) * inner.var.extent for e in expressions
        )

    runs: list[list[Axis]] = []
    for axis in stage.axes:
        if not (runs and continues(runs[-1][-1], axis)):
            runs.append([])
        runs[-1].append(axis)
    if len(runs) == len(stage.axes):
        return stage
    axes: list[Axis] = []
    replacements: dict[Var, Index] = {}
    for *outer, inner in runs:
        whole = Var(-1 - len(axes), math.prod(axis.var.extent for axis in (*outer, inner)))
        axes.append(Axis(whole, inner.order))
        replacements |= {axis.var: Index() for axis in outer} | {inner.var: Index.of(whole)}
    return stage.over(axes, replacements)
