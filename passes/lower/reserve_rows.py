"""Lazy allocation: an endless buffer gets memory for the rows that a nest is about to touch.

    loop.generic (i0 < ?) { %new[i0] = %old[i0] }       loop.bind_size %old rows0 from_data
                                                        loop.reserve outs(%new) rows=rows0 keeps=false
                                                        loop.generic (i0 < rows0) { %new[i0] = %old[i0] }
    loop.generic (i0 < k) { %new[i0] = ... }            loop.reserve outs(%new) rows=k
                                                        loop.generic (i0 < k) { %new[i0] = ... }

Beyond the reserved rows all is zero. A nest over a whole endless axis is linear, so it may stop there.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import count

from xdsl.ir import Block, Operation

from tenfold.dialects import kernel, loop
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import (
    ENDLESS,
    ENDLESS_SYMBOL,
    Size,
    Symbol,
    endless_axis,
    greatest,
    is_exactly,
)
from tenfold.dialects.data_sizes import binders_in, map_sizes, replaced
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.nests import GenericNest
from tenfold.passes.lower.steps import BlockPass, steps_in

_HINT = 4096


@dataclass(frozen=True)
class ReserveRows(BlockPass):
    name = "reserve-rows"
    _numbers: Iterator[int] = field(default_factory=count, init=False, repr=False, compare=False)

    def rewrite(self, block: Block) -> list[Operation] | None:
        steps = steps_in(block)
        if not any(map(_touches_endless, steps)) or any(isinstance(op, loop.ReserveOp) for op in steps):
            return None
        rewritten: list[Operation] = []
        for op in steps:
            for each in self._reserving(op.nest, block) if _touches_endless(op) else [op]:
                each.location = op.location
                rewritten.append(each)
        return rewritten

    def _reserving(self, nest: GenericNest, block: Block) -> Iterator[Operation]:
        target, nest = nest.target, replace(nest, purpose=None if nest.target.is_endless else nest.purpose)
        read = [x for x in dict.fromkeys(nest.buffers[1:]) if x is not None and x.is_endless]
        fills_rows = target.is_endless and target not in read and _fills_rows(nest)
        is_whole = any(axis.var.extent == ENDLESS for axis in nest.axes)
        if is_whole:
            if not (measured := read if fills_rows else [*dict.fromkeys([target, *read])]):
                yield loop.ReserveOp.of((), [target], rows=0, keeps=False)
                return
            rows = self._new_size(block)
            yield loop.BindSizeOp.of(measured, size=rows)
            nest = map_sizes(nest, partial(replaced, atoms={ENDLESS_SYMBOL: Size.of(rows)}))
        for buffer in read:
            yield loop.ReserveOp.of((), [buffer], rows=_rows(nest, buffer))
        if target.is_endless and target not in read:
            first = _along(nest, 0).low if fills_rows else None
            keeps = not (is_whole and fills_rows)
            yield loop.ReserveOp.of((), [target], rows=_rows(nest, target), keeps=keeps, overwritten=first)
        yield loop.GenericOp.of(nest)

    def _new_size(self, block: Block) -> Symbol:
        taken = {op.size.name for op in binders_in(block.get_toplevel_object())}  # type: ignore[arg-type]
        name = next(name for n in self._numbers if (name := f"rows{n}") not in taken)
        return Symbol(name, high=ENDLESS_SYMBOL.high, hint=_HINT, is_from_data=True)


def _touches_endless(op: Operation) -> bool:
    return isinstance(op, loop.GenericOp) and any(x and x.is_endless for x in op.nest.buffers)


def _along(nest: GenericNest, slot: int) -> Index:
    """An access's index on the endless axis."""
    buffer = nest.buffers[slot]
    assert buffer is not None
    axis = endless_axis(buffer.type.shape)
    assert axis is not None
    return nest.indices[slot][axis]


def _rows(nest: GenericNest, buffer: Buffer) -> int:
    ends = (_along(nest, slot).high + 1 for slot, each in enumerate(nest.buffers) if each is buffer)
    return reduce(greatest, ends, 0)


def _fills_rows(nest: GenericNest) -> bool:
    """Whether it stores every element from its first row to its last."""
    axis = endless_axis(nest.target.type.shape)
    is_plain = not nest.accumulate and all(node.op is not kernel.ClampOp for node in nest.nodes)
    return is_plain and all(
        list(index.terms.values()) in ([], [1])
        and (n == axis or is_exactly(size - 1 - index.high + index.low, 0))
        for n, (index, size) in enumerate(zip(nest.indices[0], nest.target.type.shape, strict=True))
    )
