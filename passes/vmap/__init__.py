"""Batching: writes out `ten.vmap` as ordinary primitives on arrays with one more axis.

`batch` walks a block, and leaves alone whatever all the elements share. The rules are in `arrays`, `control`
and `calls`.
"""

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.regions import build_block, splice, types_of
from tenfold.passes.outline import outline
from tenfold.passes.vmap import arrays, calls, control, windows  # noqa: F401
from tenfold.passes.vmap.batch import Batch, Batched, rule_for

__all__ = ["expand", "rule_for"]


def expand(builder: IRBuilder, op: ten.VmapOp, operands: list[Value]) -> list[Value]:
    """Emit the results of `op`, whose block holds no further transform."""
    if not op.size:
        # Nothing runs, not even a check that the elements would share.
        return [builder.full(x.shape, 0, x.dtype) for x in types_of(op.results)]
    outline(op.blocks[0])

    def body(inner: IRBuilder, arguments: list[Value]) -> list[Value]:
        batch = Batch(inner, op.size)
        elements = [
            Batched(x, False) if axis is None else Batched(x.move_axis(axis, 0), True)
            for x, axis in zip(arguments, op.axes, strict=True)
        ]
        return [batch.rows(result) for result in batch.run(op.blocks[0], elements)]

    # In a block of its own, a rule that asks how a mapped value was made finds only what other rules made.
    return splice(builder, build_block(types_of(op.operands), body, op.location), operands)
