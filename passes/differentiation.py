"""Writes out `ten.jvp` and `ten.vjp` as ordinary primitives."""

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.passes.autodiff.kinks import join_sides
from tenfold.passes.autodiff.modes import differentiate
from tenfold.passes.autodiff.poles import Poles
from tenfold.passes.autodiff.roots import expand_at_roots
from tenfold.passes.autodiff.squares import smooth_squares
from tenfold.passes.autodiff.tape import Tape
from tenfold.passes.autodiff.ties import differentiate_at_ties, factorisations
from tenfold.passes.inline import will_be_differentiated


def expand(builder: IRBuilder, op: ten.JvpOp | ten.VjpOp, operands: list[Value]) -> list[Value]:
    """Emit what replaces an op whose block holds no other transform, and no call."""
    (block,), writer = op.blocks, Tape(builder.block, builder.before)
    writer.location = op.location
    poles = Poles(block, op.wrt)
    join_sides(block)
    smooth_squares(block)
    expand_at_roots(block, is_last=not will_be_differentiated(op))
    poles.expose()
    operands = [writer.wrap(x.handle) for x in operands]
    if factorisations(block):
        return differentiate_at_ties(writer, op, operands)
    is_forward = isinstance(op, ten.JvpOp)
    return differentiate(writer, block, operands, op.wrt, op.of, is_forward=is_forward, outlines=True)
