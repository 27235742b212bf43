"""Loop ordering: linearizes each nest's accesses, and then interchanges and coalesces its loops to suit them.

    %x = loop.argument strides=[1, 4] : f32[4, 8]
    loop.generic (i0 < 4, i1 < 8) {                 loop.nest (i0 < 32) {
      v0 = load %x[i0][i1] : f32                      v0 = load %x[i0] : f32
      store v0, %t[i0][i1]                            store v0, %t[i0]
    }                                               }

Loops are split until no offset divides, ordered by stride, and coalesced where memory is contiguous. A nest
that transposes is tiled. Two kinds of copy shrink, now that the strides are known: a matmul reads a strided
operand where it lies, and the copy under a large update keeps only its border.
"""

import math
from collections.abc import Sequence

from xdsl.ir import Block, Operation
from xdsl.utils.exceptions import PassFailedException

from tenfold.dialects import loop
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import divides, hint, lowest
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.nests import (
    FIRST_SYMBOL,
    Axis,
    GenericNest,
    IteratorType,
    Nest,
)
from tenfold.passes.lower.linearization import linearized, linearized_matmul, without_window
from tenfold.passes.lower.steps import (
    BlockPass,
    has,
    steps_in,
    temporaries,
)

_STORE_VOTES = 3
_FEW_STEPS = 8
_TILE_WIDTH = 1024


class OrderLoops(BlockPass):
    name = "order-loops"

    def rewrite(self, block: Block) -> list[Operation | Nest] | None:
        if not has(block, loop.GenericOp):
            return None
        if any(op.strides is None for op in temporaries(block)):
            raise PassFailedException(
                f"{self.name} cannot take a buffer without strides: run assign-layouts first"
            )
        steps: list[Operation | Nest] = []
        packs: dict[Buffer, GenericNest] = {}
        for op in steps_in(block):
            if not isinstance(op, loop.GenericOp):
                steps.append(op)
            elif (generic := op.nest).purpose == "pack":
                packs[generic.target] = generic
            elif generic.depth:
                if not all(buffer in packs for buffer in generic.buffers[1:]):
                    raise PassFailedException(f'{self.name} needs a "pack" nest for each operand of a matmul')
                copies, matmul = linearized_matmul(generic, packs)
                steps += [*map(normalized, copies), matmul]
            else:
                parts = [linearized(generic)]
                if generic.purpose == "init" and (window := _window(op)):
                    parts = list(without_window(parts[0], window))
                steps += (each for part in parts for each in _tiled(normalized(part)))
        return steps


def _window(copy: loop.GenericOp) -> GenericNest | None:
    """The nest that overwrites part of what the copy wrote."""
    op = copy.next_op
    return op.nest if isinstance(op, loop.GenericOp) and op.operands[0] is copy.operands[0] else None


def normalized(nest: Nest) -> Nest:
    """Split loops until no offset divides, order them by stride, and coalesce the contiguous ones."""
    nest = nest.over(nest.axes)
    while (split := _split_at_a_division(nest)) is not None:
        nest = split
    # A strided load can go through a transposed copy, which a strided store cannot: the store has more votes.
    votes = [nest.store] * (_STORE_VOTES if nest.is_elementwise else 1) + nest.loads
    return _coalesced(nest.over(ordered(nest.axes, [access.offset for access in votes])))


def _tiled(nest: Nest) -> list[Nest]:
    """Bring a transposed operand's own axis next to the innermost loop, and keep that loop short.

    The two loops then cover a tile that stays in cache.
    """
    if not nest.is_elementwise or len(nest.axes) < 2:
        return [nest]
    *outer, inner = nest.axes
    transposed = [x.offset for x in nest.loads if abs(hint(x.offset.coefficient(inner.var))) >= _FEW_STEPS]
    own = (
        a for a in outer for x in transposed if x.coefficient(a.var) == 1 and hint(a.var.extent) >= _FEW_STEPS
    )
    if (along := next(own, None)) is None:
        return [nest]
    nest = nest.over([*(axis for axis in outer if axis != along), along, inner])
    var = nest.axes[-1].var
    if hint(var.extent) <= 2 * _TILE_WIDTH:
        return [nest]
    tiles, leftover = divmod(var.extent, _TILE_WIDTH)
    whole = nest.restricted({var: (0, tiles * _TILE_WIDTH)}).split(var.id, tiles)
    *others, along, tile, inner = whole.axes
    rest = [nest.restricted({var: (var.extent - leftover, var.extent)})] if leftover else []
    return [whole.over([*others, tile, along, inner]), *rest]


def _split_at_a_division(nest: Nest) -> Nest | None:
    for index in nest.indices:
        for division in index.divisions():
            for depth, (var, _) in enumerate(nest.axes):
                coefficient = division.numerator.coefficient(var)
                coefficient = -coefficient if hint(coefficient) < 0 else coefficient
                if not coefficient or not divides(coefficient, division.divisor) or not nest.can_split(depth):
                    continue
                inner = division.divisor // coefficient
                if inner not in (1, var.extent) and lowest(inner) >= 0 and divides(inner, var.extent):
                    return nest.split(depth, var.extent // inner)
    return None


def ordered(axes: Sequence[Axis], offsets: Sequence[Index]) -> list[Axis]:
    """Long strides outside and reduced axes inside. Each access votes, by how much memory it touches."""
    votes = [
        (
            {axis.var: abs(offset.stride(axis.var)) for axis in axes},
            math.prod(hint(v.extent) for v in offset.variables),
        )
        for offset in offsets
    ]

    is_gathered = any(var.id >= FIRST_SYMBOL for offset in offsets for var in offset.variables)

    def belongs_outside(a: Axis, b: Axis) -> bool:
        if IteratorType.REDUCTION in (a.iterator, b.iterator) and a.iterator is not b.iterator:
            return b.iterator is IteratorType.REDUCTION
        if a.iterator is b.iterator is IteratorType.SEQUENTIAL:
            return False
        if a.iterator is not b.iterator and not is_gathered:
            # A few running sums side by side stay in registers, if their own loop is the outer one.
            beside = a if a.iterator is IteratorType.PARALLEL else b
            if hint(beside.var.extent) <= _FEW_STEPS:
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


def _coalesced(nest: Nest) -> Nest:
    """Make one loop of each run of loops that every expression walks contiguously."""
    expressions = [*nest.indices, *(d.numerator for index in nest.indices for d in index.divisions())]

    def continues(outer: Axis, inner: Axis) -> bool:
        return outer.iterator is inner.iterator and all(
            e.coefficient(outer.var) == e.coefficient(inner.var) * inner.var.extent for e in expressions
        )

    runs: list[list[Axis]] = []
    for axis in nest.axes:
        if not (runs and continues(runs[-1][-1], axis)):
            runs.append([])
        runs[-1].append(axis)
    if len(runs) == len(nest.axes):
        return nest
    axes: list[Axis] = []
    replacements: dict[Var, Index] = {}
    for *outer, inner in runs:
        whole = Var(-1 - len(axes), math.prod(axis.var.extent for axis in (*outer, inner)))
        axes.append(Axis(whole, inner.iterator))
        replacements |= {axis.var: Index() for axis in outer} | {inner.var: Index.of(whole)}
    return nest.over(axes, replacements)
