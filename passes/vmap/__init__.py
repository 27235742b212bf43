"""Batching: writes out `ten.vmap` as ordinary primitives on arrays with one more axis.

`batch` walks a block, and leaves alone whatever all the elements share. The rules are in `arrays`, `control`
and `calls`. Where the elements disagree on a size from data, or reach outside the program in
turn, the batch is a loop instead.
"""

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import possibly
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.host import reaches_outside
from tenfold.dialects.ten.regions import build_block, primitives, splice, types_of
from tenfold.passes.eliminate_sizes import eliminate_sizes
from tenfold.passes.outline import outline
from tenfold.passes.vmap import arrays, calls, control, windows  # noqa: F401
from tenfold.passes.vmap.batch import Batch, Batched, RaggedError, rule_for

__all__ = ["expand", "rule_for"]


def expand(builder: IRBuilder, op: ten.VmapOp, operands: list[Value]) -> list[Value]:
    """Emit the results of `op`, whose block holds no further transform."""

    def nothing(inner: IRBuilder, _: list[Value]) -> list[Value]:
        """Not even a check that the elements would share."""
        return [inner.full(x.shape, 0, x.dtype) for x in types_of(op.results)]

    if not op.size:
        return nothing(builder, operands)
    if reaches_outside(op):
        return op.one_by_one(builder, operands)
    eliminate_sizes(op.blocks[0], at_any_cost=True)
    outline(op.blocks[0])

    def body(inner: IRBuilder, arguments: list[Value]) -> list[Value]:
        batch = Batch(inner, op.size)
        elements = [
            Batched(x, False) if axis is None else Batched(x.move_axis(axis, 0), True)
            for x, axis in zip(arguments, op.axes, strict=True)
        ]
        return [batch.rows(result) for result in batch.run(op.blocks[0], elements)]

    # In a block of its own, a rule that asks how a mapped value was made finds only what other rules made.
    try:
        batched = build_block(types_of(op.operands), body, op.location)
    except RaggedError:
        return op.one_by_one(builder, operands)
    if possibly(op.size, "==", 0) and any(x.has_effect or x.regions for x in primitives(batched)):
        arms = [build_block(types_of(op.operands), nothing, op.location), batched]
        return ten.CondOp.emit(builder, [builder.constant(op.size), *operands], arms)
    return splice(builder, batched, operands)
