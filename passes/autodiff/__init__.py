"""Writes out `ten.jvp` and `ten.vjp` as ordinary primitives."""

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.passes.autodiff import (  # noqa: F401
    arrays,
    branches,
    custom,
    elementwise,
    loops,
    routines,
    scans,
    watches,
    windows,
)
from tenfold.passes.autodiff.forward import push_forward
from tenfold.passes.autodiff.reverse import linearize
from tenfold.passes.autodiff.squares import smooth_squares
from tenfold.passes.autodiff.tape import Tape, Total
from tenfold.passes.autodiff.writer import split

__all__ = ["expand"]


def expand(builder: IRBuilder, op: ten.JvpOp | ten.VjpOp, operands: list[Value]) -> list[Value]:
    """Emit what replaces an op whose block holds no other transform."""
    (block,), writer = op.blocks, Tape(builder.block, builder.before)
    writer.location = op.location
    smooth_squares(block)
    arguments, seeds = split((writer.wrap(x.handle) for x in operands), len(block.args))
    if isinstance(op, ten.JvpOp):
        given = dict(zip(op.wrt, seeds, strict=True))
        results, tangents = push_forward(writer, block, arguments, given, op.of)
        return [*results, *tangents.values()]
    loops.bound_short_loops(block)
    results, pullback = linearize(writer, block, arguments, op.wrt, op.of)
    totals = {position: Total(writer, arguments[position].type) for position in op.wrt}
    pullback(dict(zip(op.of, seeds, strict=True)), totals)
    return [*results, *(total.take_array() for total in totals.values())]
