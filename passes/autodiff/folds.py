"""Primitives that apply a nonlinear function one element after another are differentiated as scans."""

import math

from xdsl.ir import Block

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import possibly, provably
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Primitive, Value
from tenfold.dialects.ten.regions import types_of
from tenfold.passes.autodiff.arrays import EXTREMES
from tenfold.passes.autodiff.transposition import part
from tenfold.passes.autodiff.writer import Writer


def as_scan(writer: Writer, op: Primitive) -> Block | None:
    """A block that computes what such an op does. None for any other op."""
    types = types_of(op.operands)
    if isinstance(op, ten.CumulativeOp) and op.combine != "add":
        return writer.block_of(types, lambda operands: [_cumulative(writer, op, *operands)])
    if isinstance(op, ten.ScatterOp) and op.combine not in (None, "add", "subtract", *EXTREMES):
        return writer.block_of(types, lambda operands: [_scatter(writer, op, *operands)])
    return None


def _cumulative(writer: Writer, op: ten.CumulativeOp, x: Value) -> Value:
    length = x.shape[op.axis]
    if provably(length, "<", 2):
        return x
    if possibly(length, "==", 0):
        longer = writer.concatenate(
            [x, x.like(0).broadcast((*x.shape[: op.axis], 1, *x.shape[op.axis + 1 :]))], op.axis
        )
        return part(_cumulative(writer, op, longer), op.axis, 0, length)
    order = [op.axis, *(axis for axis in range(x.ndim) if axis != op.axis)]
    rows = x.transpose(order)
    first, rest = part(rows, 0, 0, 1), part(rows, 0, 1, length - 1)

    def step(state: list[Value]) -> list[Value]:
        held, ties, row = state
        combined = held.apply(op.combine, row)
        if op.combine in EXTREMES:
            # The mean of equal elements is each of them, and gives them equal shares of the derivative.
            tied = held.equal(row) & row.apply("isfinite")
            ties = tied.select(ties + 1, combined.equal(held).select(ties, 1))
            combined = tied.select(held - (held - row) / ties.cast(row.dtype), combined)
        return [combined, ties, combined]

    start = [first.reshape(rows.shape[1:]), writer.full(rows.shape[1:], 1, INDEX)]
    *_, later = writer.scan(length - 1, start, [rest], step, reverse=False)
    return writer.concatenate([first, later], 0).transpose(map(order.index, range(x.ndim)))


def _scatter(writer: Writer, op: ten.ScatterOp, x: Value, new: Value, *indices: Value) -> Value:
    if not new.size:
        return x
    row_shape = x.shape[len(indices) :]
    shape = new.shape[: new.ndim - len(row_shape)]
    count = math.prod(shape)

    def step(state: list[Value]) -> list[Value]:
        held, row, *place = state
        assert op.combine is not None
        return [held.scatter(held.gather(*place).apply(op.combine, row), *place)]

    sequences = [new.reshape((count, *row_shape)), *(i.broadcast(shape).reshape([count]) for i in indices)]
    return writer.scan(count, [x], sequences, step, reverse=False)[0]
